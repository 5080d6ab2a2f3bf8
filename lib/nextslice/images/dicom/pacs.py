"""A client for a DICOMweb server. Credentials come from the environment, since command lines end up in logs."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from dicomweb_client.api import DICOMwebClient
from pydicom import Dataset, dcmread
from pydicom.errors import InvalidDicomError
from requests.adapters import HTTPAdapter, Retry

from nextslice.errors import TooLargeError, UserError
from nextslice.images.dicom.pacs_query import Query

Row = dict[str, Any]

PAGE = 200
MAX_SERIES = 20_000
ROUND_NUMBER = 50
CHUNK_BYTES = 10**6
BUSY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
RETRIES, MAX_SECONDS_BEFORE_RETRY = 4, 15
SECONDS_TO_CONNECT, SECONDS_TO_ANSWER = 10, 120
STUDY_UID, SERIES_UID, INSTANCE_UID, INSTANCES = "0020000D", "0020000E", "00080018", "00201209"
FAILED_INSTANCES, FAILURE_REASON = "00081198", "00081197"
DUPLICATE_REASONS = (0x0111, 0xB00E)
"""The standard's code for an instance that is already stored, and Azure's."""
MORE_RESULTS = re.compile(r"(?i)299\b.*(additional results|exceeded)")
"""The Warning header of a reply that was cut short."""
CHECK_LOGIN = " Check MONAI_LABEL_DICOMWEB_USERNAME and _PASSWORD."
HINTS = {401: CHECK_LOGIN, 403: CHECK_LOGIN, 404: " Is that its DICOMweb root?"}

logging.getLogger("dicomweb_client").setLevel(logging.ERROR)  # it logs each query, with what was searched for


class PacsError(UserError):
    """The server could not be reached, or refused. `status` is the HTTP status of a refusal."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Series:
    """A series as a search lists it, with the number of its instances."""

    study: str
    uid: str
    modality: str
    instances: int


@dataclass(frozen=True)
class SearchResult:
    """The series that a query finds. `cap` is a message for the user if the server may have left some out."""

    series: list[Series]
    cap: str | None


def is_address(studies: object) -> bool:
    return isinstance(studies, str) and studies.lower().startswith(("http://", "https://"))


def without_query(studies: str) -> str:
    """Return what may be logged of a folder or an address. A query or a login may hold a token or a patient's name."""
    if not is_address(studies):
        return studies
    parts = urlsplit(studies)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl().rstrip("/")


class _Retry(Retry):
    """Retry a busy server, but never wait so long that a start or a stop seems to hang."""

    def parse_retry_after(self, retry_after: str) -> float:
        return min(super().parse_retry_after(retry_after), MAX_SECONDS_BEFORE_RETRY)


class Pacs:
    """A DICOMweb server, and the query that selects a study's series on it.

    Args:
        address: The DICOMweb root, with any query, such as `https://host/dicom-web?Modality=MR&StudyDate=2024-`.
    """

    def __init__(self, address: str) -> None:
        if not is_address(address):
            raise UserError("A PACS's address starts with https:// or http://.")
        parts = urlsplit(address)
        if parts.username or parts.password:
            raise UserError("Give the PACS's login in MONAI_LABEL_DICOMWEB_USERNAME and _PASSWORD, not in its address.")
        self.url = without_query(address)
        self.query = Query.parse(parts.query)
        self._last_reply = requests.Response()

        session: Any = requests.Session()
        session.request = partial(session.request, timeout=(SECONDS_TO_CONNECT, SECONDS_TO_ANSWER))
        session.hooks["response"].append(self._keep_reply)
        # dicomweb-client's own retries ignore Retry-After.
        retry = _Retry(
            connect=0,
            read=False,
            other=0,
            status=RETRIES,
            status_forcelist=BUSY,
            allowed_methods=None,
            backoff_factor=0.5,
            raise_on_status=False,
        )
        session.mount(f"{parts.scheme}://", HTTPAdapter(max_retries=retry))
        if user := _setting("DICOMWEB_USERNAME", "DATASTORE_USERNAME"):
            session.auth = (user.encode(), (_setting("DICOMWEB_PASSWORD", "DATASTORE_PASSWORD") or "").encode())
        if token := _setting("DATASTORE_API_KEY"):
            session.headers["Authorization"] = f"Bearer {token}"
        prefixes = [_setting(f"{service}_PREFIX") for service in ("QIDO", "WADO", "STOW")]
        self._client = DICOMwebClient(self.url, session, *prefixes)
        self._client.set_http_retry_params(retry=False)

    def search(self, *, segmentations: bool) -> SearchResult:
        """List the series that the query finds and, with `segmentations`, the SEGs in the same DICOM studies."""
        searches = [self.query.keys | {"Modality": modality} for modality in self.query.modalities]
        found = []
        studies = set()
        cap = None
        with self._asking():
            for filters in searches + ([{"Modality": "SEG"}] if segmentations else []):
                fields = ["StudyInstanceUID", "NumberOfSeriesRelatedInstances"]
                search = partial(self._client.search_for_series, search_filters=filters, fields=fields)
                rows, is_complete = self._all_pages(search, SERIES_UID, MAX_SERIES)
                # Some servers stop at a configured limit with no sign of it, and such limits are round numbers.
                if rows and not (is_complete and len(rows) % ROUND_NUMBER):
                    cap = (
                        f"The PACS at {self.url} lists {len(rows):,} {filters['Modality']} series, and may be "
                        "capping its replies. If it has more, raise its limit or narrow the query."
                    )
                for row in rows:
                    study = _value(row, STUDY_UID)
                    uid = _value(row, SERIES_UID)
                    if filters["Modality"] != "SEG":
                        studies.add(study)
                    elif study not in studies:
                        continue
                    count = _value(row, INSTANCES) or len(self._instances(study, uid))
                    found.append(Series(study, uid, filters["Modality"], int(count)))
        return SearchResult(found, cap)

    def retrieve(self, series: Series) -> Iterator[Dataset]:
        """Download a series' instances as they are stored, so that no server changes pixels by compressing them."""
        with self._asking():
            yield from self._client.iter_series(series.study, series.uid, media_types=(("application/dicom", "*"),))

    def store(self, path: Path) -> None:
        """Upload a DICOM file, unless the server says that it has this one already.

        Raises:
            PacsError: The server cannot be used at all.
            UserError: It refused this file, and may still take others.
        """
        dataset = dcmread(path)  # only what was read from a file is sent with a file's header
        self._client.set_chunk_size(sys.maxsize)  # a body that is sent in chunks cannot be sent again
        try:
            with self._asking():
                is_stored = not self._client.store_instances([dataset]).get("FailedSOPSequence")
        except PacsError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            is_stored = False
        finally:
            self._client.set_chunk_size(CHUNK_BYTES)
        if not (is_stored or _is_reported_as_duplicate(self._last_reply) or self._has(dataset)):
            raise UserError(f"The PACS at {self.url} did not accept the {dataset.Modality}.")

    def _has(self, dataset: Dataset) -> bool:
        with suppress(PacsError), self._asking():  # a login may be allowed to store and not to search
            rows = self._instances(dataset.StudyInstanceUID, dataset.SeriesInstanceUID)
            return any(_value(row, INSTANCE_UID) == dataset.SOPInstanceUID for row in rows)
        return False

    def _instances(self, study: str, uid: str) -> list[Row]:
        return self._all_pages(partial(self._client.search_for_instances, study, uid), INSTANCE_UID, None)[0]

    def _all_pages(self, search: Callable[..., list[Row]], uid_tag: str, limit: int | None) -> tuple[list[Row], bool]:
        """Return the rows of a search, and whether the server let us reach their end.

        A server may send fewer rows than asked for, or ignore the offset. So only a page with nothing new ends it.
        """
        rows: dict[str, Row] = {}
        offset = 0
        has_more = False
        while page := search(limit=PAGE, offset=offset):
            before = len(rows)
            offset += len(page)
            rows |= {_value(row, uid_tag): row for row in page}
            if limit and len(rows) > limit:
                raise TooLargeError(
                    f"The PACS has more than {limit:,} such series. Narrow its address, as with ?StudyDate=20240101-"
                )
            if len(rows) == before:
                if len(page) == PAGE:  # the limit that cut it short may be our own
                    rows |= {_value(row, uid_tag): row for row in search(limit=limit)}
                return list(rows.values()), False
            has_more = bool(MORE_RESULTS.search(self._last_reply.headers.get("Warning", "")))
        return list(rows.values()), not has_more

    def _keep_reply(self, reply: requests.Response, **_: object) -> None:
        """dicomweb-client passes on neither a reply's headers nor the body of a refusal."""
        self._last_reply = reply

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """Turn failures into `PacsError`. The library's messages are dropped, as they may hold a patient's name."""
        try:
            yield
        except requests.HTTPError as error:
            code = error.response.status_code if error.response is not None else 0
            hint = HINTS.get(code, "")
            raise PacsError(f"The PACS at {self.url} answered with HTTP {code}.{hint}", code) from None
        except requests.exceptions.SSLError:
            raise PacsError(
                f"The certificate of {self.url} is not trusted. Name its CA in REQUESTS_CA_BUNDLE."
            ) from None
        except (ValueError, TypeError, AttributeError, InvalidDicomError):
            raise PacsError(f"The reply from {self.url} is not DICOMweb. Is that its DICOMweb root?") from None
        except requests.RequestException as error:
            raise PacsError(f"The PACS at {self.url} does not answer ({type(error).__name__}).") from None


def _is_reported_as_duplicate(reply: requests.Response) -> bool:
    try:
        failures = reply.json()[FAILED_INSTANCES]["Value"]
        return all(_value(failure, FAILURE_REASON) in DUPLICATE_REASONS for failure in failures) and bool(failures)
    except (ValueError, KeyError, TypeError):
        return False


def _value(row: Row, tag: str) -> Any:
    return (row.get(tag, {}).get("Value") or [None])[0]


def _setting(*names: str) -> str | None:
    return next(filter(None, (os.environ.get(f"MONAI_LABEL_{name}") for name in names)), None)
