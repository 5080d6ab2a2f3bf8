"""Which series of a PACS belong to a study."""

import json
import os
import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qsl

from pydicom.datadict import keyword_for_tag, tag_for_keyword

from nextslice.errors import UserError

FILTER_VARIABLE = "MONAI_LABEL_DICOMWEB_SEARCH_FILTER"
DEFAULT_MODALITIES = ("CT", "MR")


@dataclass(frozen=True)
class Query:
    """The search keys that the user gave.

    Args:
        keys: DICOM keywords and the values to match, apart from the modality.
        modalities: Each is searched for separately, as few servers take a list.
        is_given: False if the user named nothing, not even a modality.
    """

    keys: dict[str, str]
    modalities: tuple[str, ...]
    is_given: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        """Combine MONAI Label's search filter with the query of an address, whose keys take precedence."""
        pairs = [(_keyword(key, FILTER_VARIABLE), value) for key, value in _search_filter().items()]
        pairs += [(_keyword(key, "the PACS's address"), value) for key, value in parse_qsl(text)]
        keys = {key: value for key, value in dict(pairs).items() if value.strip("* ")}
        modalities = sorted(set(re.findall(r"\w+", keys.pop("Modality", "").upper())))
        return cls(keys, tuple(modalities or DEFAULT_MODALITIES), bool(keys or modalities))

    @property
    def canonical(self) -> str:
        """Text that is the same however the query was written."""
        return json.dumps([self.keys, self.modalities], sort_keys=True)


def _search_filter() -> dict[str, str]:
    try:
        found = json.loads(os.environ.get(FILTER_VARIABLE) or "{}")
        lists = {
            key: value if isinstance(value, list) else [value] for key, value in found.items() if value is not None
        }
    except (ValueError, AttributeError):
        raise UserError(f'{FILTER_VARIABLE} must be a JSON object, such as {{"Modality": "MR"}}.') from None
    return {key: ",".join(map(str, values)) for key, values in lists.items()}


def _keyword(key: str, source: str) -> str:
    keyword = keyword_for_tag(int(key, 16)) if re.fullmatch(r"[0-9A-Fa-f]{8}", key) else key
    if not keyword or tag_for_keyword(keyword) is None:
        # What is no plain word may be a token, and messages are logged.
        called = key if re.fullmatch(r"[A-Za-z_]{1,24}", key) else "A key"
        raise UserError(f"{called}, in {source}, is no DICOM keyword. A token goes in MONAI_LABEL_DATASTORE_API_KEY.")
    return keyword
