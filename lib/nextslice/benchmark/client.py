"""A client for the HTTP calls that a viewer makes."""

import json
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
from pydantic import BaseModel

from nextslice.arrays import Mask
from nextslice.benchmark.outcome import Row
from nextslice.errors import UserError
from nextslice.images.formats.files import read_file, write_mask
from nextslice.images.image import Layout

SECONDS_BETWEEN_POLLS = 0.25
SECONDS_FOR_WORKER = 600


class ServerError(UserError):
    """The server refused a call, or failed at it."""


class ServerGoneError(ServerError):
    """The server did not answer at all."""


class Sample(BaseModel, frozen=True):
    id: str
    volume: str
    axis: int
    slices: tuple[int, ...]
    round: int
    strategy_used: str
    reason: str


class ClassAdvice(BaseModel, frozen=True):
    name: str
    checked: int
    estimated_dice: float | None
    low: float | None
    high: float | None

    @property
    def row(self) -> Row:
        return _row(self, "name")


class Advice(BaseModel, frozen=True):
    estimated_dice: float | None
    low: float | None
    high: float | None
    expected_gain: float | None
    stop: bool
    verdict: str
    message: str
    classes: list[ClassAdvice]

    @property
    def row(self) -> Row:
        return _row(self, "classes", "message")


class Status(BaseModel, frozen=True):
    confirmed_slices: int
    draft_slices: int
    total_slices: int
    unread_images: int = 0
    round: int
    busy: bool
    worker_ready: bool
    pid: int
    strategy: str
    activity: str
    error: str | None
    advice: Advice
    skipped: list[dict[str, str]]


class Client:
    """Calls the server at `url`. A refusal raises `ServerError`."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._connections = httpx.HTTPTransport(trust_env=False, limits=httpx.Limits(keepalive_expiry=2))
        # A proxy from the environment must never see patients' images on their way to loopback.
        self.http = httpx.Client(base_url=url, timeout=None, trust_env=False, transport=self._connections)

    def hang_up(self) -> None:
        """Close the connections that are kept open. A later call makes a new one."""
        self._connections.close()

    def call(self, method: str, path: str, **request: Any) -> httpx.Response:
        try:
            try:
                response = self.http.request(method, path, **request)
            except (httpx.ReadError, httpx.RemoteProtocolError):
                # A server may close a kept connection just as it is used again. A GET is safe to repeat.
                if method != "GET":
                    raise
                response = self.http.request(method, path, **request)
        except httpx.TransportError as error:
            raise ServerGoneError(f"The server at {self.url} did not answer {method} {path}: {error}") from error
        if response.is_error:
            raise ServerError(f"{method} {path} gave {response.status_code}: {response.text}")
        return response

    def status(self) -> Status:
        return Status.model_validate_json(self.call("GET", "/nextslice/status").content)

    def next_sample(self, strategy: str = "default") -> Sample | None:
        reply = self.call("POST", f"/activelearning/{strategy}").json()
        return Sample.model_validate(reply) if "id" in reply else None

    def infer(self, image: str | Path, model: str = "segmentation") -> Mask:
        """Fetch the predicted mask for a request's or volume's id, or for a file that is not in the pool."""
        form = {"params": json.dumps({"result_extension": ".nii.gz"})}
        if isinstance(image, Path):
            query, files = {}, {"file": (image.name, image.read_bytes())}
        else:
            query, files = {"image": image}, None
        reply = self.call("POST", f"/infer/{model}", params=query | {"output": "image"}, data=form, files=files)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "mask.nii.gz")
            path.write_bytes(reply.content)
            return read_file(path).voxels[0]

    def embed(self, image: Path) -> list[list[float]]:
        """Fetch the place of each slice of a file that is not in the pool on the round's map."""
        upload = {"data": {"params": json.dumps({"embed": True})}, "files": {"file": (image.name, image.read_bytes())}}
        return list(self.call("POST", "/infer/segmentation?output=json", **upload).json()["embedding"])

    def submit(self, image_id: str, mask: Mask, layout: Layout, *, slices: list[int] | None = None) -> list[int]:
        """Upload a mask, and return the slices that were confirmed."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "mask.nii.gz")
            write_mask(path, mask, layout)
            files = {"label": (path.name, path.read_bytes())}
        form = {"params": json.dumps({"client_id": "simulated annotator", "slices": slices})}
        reply = self.call("PUT", "/datastore/label", params={"image": image_id}, data=form, files=files)
        return list(reply.json()["confirmed"])

    def await_worker(self) -> None:
        deadline = time.monotonic() + SECONDS_FOR_WORKER
        while not self.status().worker_ready:
            if time.monotonic() > deadline:
                raise ServerError("The server's worker did not start.")
            time.sleep(SECONDS_BETWEEN_POLLS)

    def wait(self, watch: Callable[[Status], None] = lambda status: None) -> Status:
        """Wait until the worker is idle, passing each status to `watch`. A failed round is an error."""
        while (status := self.status()).busy:
            watch(status)
            time.sleep(SECONDS_BETWEEN_POLLS)
        if status.error:
            raise ServerError(status.error)
        return status


def _row(reply: BaseModel, *left_out: str) -> Row:
    """A reply's fields as the columns of a table."""
    return {name: math.nan if value is None else value for name, value in reply if name not in left_out}
