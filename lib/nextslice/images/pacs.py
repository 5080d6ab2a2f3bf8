"""A DICOMweb server. Credentials come from the environment, since command lines end up in logs."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import requests
from dicomweb_client.api import DICOMwebClient
from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.errors import InvalidDicomError

from nextslice.errors import TooLargeError, UserError

MODALITIES = ("MR", "CT")
PAGE = 200
MAX_SERIES = 20_000
SECONDS_TO_CONNECT, SECONDS_TO_ANSWER = 10, 120
STUDY_UID, SERIES_UID, INSTANCE_UID, INSTANCES = "0020000D", "0020000E", "00080018", "00201209"

logging.getLogger("dicomweb_client").setLevel(logging.ERROR)  # it logs each query, with what was searched for


class PacsError(UserError):
    """The server could not be reached, or refused."""


@dataclass(frozen=True)
class Series:
    study: str
    uid: str
    modality: str
    instances: int


def is_address(studies: object) -> bool:
    return isinstance(studies, str) and studies.lower().startswith(("http://", "https://"))


class Pacs:
    def __init__(self, address: str) -> None:
        """A query in `address`, such as `?Modality=MR&StudyDate=2024-`, narrows the search."""
        parts = urlsplit(address)
        if parts.username or parts.password:
            raise UserError("Give the PACS's login in MONAI_LABEL_DICOMWEB_USERNAME and _PASSWORD, not in its address.")
        self.url = parts._replace(query="", fragment="").geturl().rstrip("/")
        self.filters = dict(parse_qsl(parts.query))
        if unknown := [key for key in self.filters if tag_for_keyword(key) is None]:
            raise UserError(f"{unknown[0]}, in the address of {self.url}, is no DICOM keyword.")

        session: Any = requests.Session()
        session.request = partial(session.request, timeout=(SECONDS_TO_CONNECT, SECONDS_TO_ANSWER))
        if user := _setting("DICOMWEB_USERNAME", "DATASTORE_USERNAME"):
            session.auth = (user.encode(), (_setting("DICOMWEB_PASSWORD", "DATASTORE_PASSWORD") or "").encode())
        if token := _setting("DATASTORE_API_KEY"):
            session.headers["Authorization"] = f"Bearer {token}"
        prefixes = [_setting(f"{service}_PREFIX") for service in ("QIDO", "WADO", "STOW")]
        self._client = DICOMwebClient(self.url, session, *prefixes)
        self._client.set_http_retry_params(retry=False)

    def series(self, *, segmentations: bool) -> list[Series]:
        own = self.filters["Modality"].upper().split(",") if "Modality" in self.filters else MODALITIES
        searches = [self.filters | {"Modality": modality} for modality in own] + [{"Modality": "SEG"}] * segmentations
        found, studies = [], set()
        with self._asking():
            for filters in searches:
                fields = ["StudyInstanceUID", "NumberOfSeriesRelatedInstances"]
                search = partial(self._client.search_for_series, search_filters=filters, fields=fields)
                for row in _all_pages(search, SERIES_UID, MAX_SERIES):
                    study, uid = _value(row, STUDY_UID), _value(row, SERIES_UID)
                    if filters["Modality"] != "SEG":
                        studies.add(study)
                    elif study not in studies:
                        continue
                    count = _value(row, INSTANCES) or len(self._instances(study, uid))
                    found.append(Series(study, uid, filters["Modality"], int(count)))
        return found

    def retrieve(self, series: Series) -> Iterator[Dataset]:
        with self._asking():
            # As they are stored, so that no server changes pixels by compressing them.
            yield from self._client.iter_series(series.study, series.uid, media_types=(("application/dicom", "*"),))

    def store(self, datasets: Sequence[Dataset]) -> None:
        with self._asking():
            reply = self._client.store_instances(datasets)
        if reply.get("FailedSOPSequence"):
            raise PacsError(f"The PACS at {self.url} did not accept the SEG.")

    def _instances(self, study: str, uid: str) -> list[dict[str, Any]]:
        return _all_pages(partial(self._client.search_for_instances, study, uid), INSTANCE_UID, None)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """The library's own messages hold the whole query, and so perhaps a patient's name."""
        try:
            yield
        except requests.HTTPError as error:
            code = error.response.status_code if error.response is not None else 0
            hint = " Check MONAI_LABEL_DICOMWEB_USERNAME and _PASSWORD." * (code in (401, 403))
            hint += " Is that its DICOMweb root?" * (code == 404)
            raise PacsError(f"The PACS at {self.url} answered with HTTP {code}.{hint}") from None
        except requests.exceptions.SSLError:
            raise PacsError(
                f"The certificate of {self.url} is not trusted. Name its CA in REQUESTS_CA_BUNDLE."
            ) from None
        except (ValueError, TypeError, AttributeError, InvalidDicomError):
            raise PacsError(f"The reply from {self.url} is not DICOMweb. Is that its DICOMweb root?") from None
        except requests.RequestException as error:
            raise PacsError(f"The PACS at {self.url} does not answer ({type(error).__name__}).") from None


def _all_pages(search: Callable[..., list[dict[str, Any]]], uid_tag: str, limit: int | None) -> list[dict[str, Any]]:
    """A server may send fewer rows than asked for, or ignore the offset. So only a page with nothing new ends it."""
    rows: dict[str, dict[str, Any]] = {}
    offset = 0
    while page := search(limit=PAGE, offset=offset):
        before, offset = len(rows), offset + len(page)
        rows |= {_value(row, uid_tag): row for row in page}
        if limit and len(rows) > limit:
            raise TooLargeError(
                f"The PACS has more than {limit:,} such series. Narrow its address, as with ?StudyDate=20240101-"
            )
        if len(rows) == before:
            break
    return list(rows.values())


def _value(row: dict[str, Any], tag: str) -> Any:
    return (row.get(tag, {}).get("Value") or [None])[0]


def _setting(*names: str) -> str | None:
    return next(filter(None, (os.environ.get(f"MONAI_LABEL_{name}") for name in names)), None)
