"""A study behind a server: the HTTP calls that the pages and the viewers make."""

import io
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import PIL.Image

from nextslice.arrays import Array, Mask
from nextslice.benchmark.interface import SECONDS_BETWEEN_POLLS, SEGMENTER, Request, ServerError, StudyClient
from nextslice.images.formats.files import read_file, write_mask
from nextslice.images.image import Layout
from nextslice.server.page_params import AnswerParams, Box
from nextslice.server.replies import Inferred, NextSample, Scored, Trained
from nextslice.server.routes.clicks import Changed, Click, Prepare
from nextslice.server.routes.pictures import Sample
from nextslice.server.routes.presence import JudgedSheet
from nextslice.study.presence import PresenceSheet
from nextslice.study.progress import TaskStatus
from nextslice.study.scores import MethodScores, RoundView
from nextslice.study.status import Status

SECONDS_FOR_WORKER = 600


class ServerGoneError(ServerError):
    """The server did not answer at all."""


class Client(StudyClient):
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

    def next_sample(self, strategy: str = "default") -> NextSample | None:
        """Press a viewer's Next Sample."""
        sample = NextSample.model_validate_json(self.call("POST", f"/activelearning/{strategy}").content)
        return sample if sample.id else None

    def next_request(self, strategy: str = "default") -> Request | None:
        if (sample := self.next_sample(strategy)) is None:
            return None
        fields = sample.model_dump(include={"id", "volume", "axis", "slices", "round", "reason"})
        return Request(**fields, strategy=str(sample.strategy_used))

    def requested_parts(self, image: str) -> dict[int, Box]:
        return self._sample(image).regions

    def boxed_classes(self, image: str) -> set[int]:
        sample = self._sample(image)
        return {number for number, each in enumerate(sample.classes, 1) if each.id in sample.boxes}

    def presence_sheet(self, image: str) -> PresenceSheet:
        reply = self.call("POST", "/nextslice/api/presence-sheet", json={"image": image})
        return PresenceSheet.model_validate_json(reply.content)

    def judge(self, body: JudgedSheet) -> None:
        self.call("POST", "/nextslice/api/presence", json=body.model_dump())

    def _sample(self, image: str) -> Sample:
        return Sample.model_validate_json(self.call("GET", "/nextslice/api/sample", params={"image": image}).content)

    def shown(self, image: str, index: int) -> bytes:
        query = {"image": image, "first": index, "stop": index + 1}
        return self.call("GET", "/nextslice/api/mask", params=query).content

    def answer(self, params: AnswerParams, pictures: Mask) -> list[int]:
        upload = {"data": {"params": params.model_dump_json()}, "files": {"pixels": ("pixels", pictures.tobytes())}}
        return list(self.call("POST", "/nextslice/api/answer", **upload).json()["confirmed"])

    def prepare_clicks(self, body: Prepare) -> None:
        self.call("POST", "/nextslice/api/prepare-clicks", json=body.model_dump())

    def click(self, body: Click) -> Changed:
        return Changed.model_validate_json(self.call("POST", "/nextslice/api/click", json=body.model_dump()).content)

    def infer(self, image: str | Path, model: str = SEGMENTER) -> Mask:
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
        upload = {"data": {"params": json.dumps({"embed": True})}, "files": {"file": (image.name, image.read_bytes())}}
        reply = self.call("POST", f"/infer/{SEGMENTER}?output=json", **upload)
        return Inferred.model_validate_json(reply.content).embedding or []

    def train(self, *, score: bool = True, steps: int | None = None) -> TaskStatus:
        reply = self.call("POST", f"/train/{SEGMENTER}?run_sync=true", json={"score": score, "steps": steps})
        return Trained.model_validate_json(reply.content)

    def score(self, method: str) -> TaskStatus:
        return Scored.model_validate_json(self.call("POST", f"/scoring/{method}?run_sync=true").content)

    def scores(self, method: str) -> MethodScores:
        return MethodScores.model_validate_json(self.call("GET", f"/scoring/{method}").content)

    def round(self, number: int) -> RoundView:
        return RoundView.model_validate_json(self.call("GET", f"/nextslice/rounds/{number}").content)

    def overlay(self, kind: str, image: str) -> Array:
        reply = self.call("GET", f"/nextslice/maps/{kind}", params={"image": image})
        return np.asarray(PIL.Image.open(io.BytesIO(reply.content)))

    def submit(self, image_id: str, mask: Mask, layout: Layout, *, slices: list[int] | None = None) -> list[int]:
        """Upload a whole volume's mask as a viewer does, and return the slices that were confirmed."""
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
