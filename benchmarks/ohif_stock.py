"""The baseline for benchmarks/ohif.py: MONAI Label's OHIF as it comes, with what it needs around it.

It reads only DICOMweb, so the volumes are served as a PACS would, from memory. Its other calls go on to nextslice.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from monailabel.endpoints import ohif
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage

from nextslice.benchmark.client import Client
from nextslice.benchmark.local_server import free_port
from nextslice.images.formats.files import read_file, split_suffix

FRAME_TYPE = f"application/octet-stream; transfer-syntax={ExplicitVRLittleEndian}"


class Series:
    """A volume's last axis as DICOM instances. One UID serves as the study's, the series' and the frame's."""

    def __init__(self, path: Path, number: int) -> None:
        image = read_file(path)
        self.name, self.uid = split_suffix(path.name)[0], f"2.25.{number + 1}"
        self.frames = np.ascontiguousarray(image.voxels[0].T, "<i2")
        lps = np.diag([-1, -1, 1, 1]) @ image.layout.grid.matrix
        spacing, (low, high) = image.layout.grid.spacing_mm, np.percentile(self.frames, (0.5, 99.5))
        self.instances: list[dict[str, Any]] = []
        for index, frame in enumerate(self.frames):
            tags = Dataset()
            tags.StudyInstanceUID = tags.SeriesInstanceUID = tags.FrameOfReferenceUID = self.uid
            tags.SOPClassUID, tags.SOPInstanceUID = MRImageStorage, f"{self.uid}.{index}"
            tags.Modality, tags.PatientID, tags.PatientName = "MR", self.name, self.name
            tags.SeriesNumber, tags.InstanceNumber = 1, index + 1
            tags.ImagePositionPatient = (lps @ [0, 0, index, 1])[:3].round(5).tolist()
            tags.ImageOrientationPatient = (lps[:3, :2] / spacing[:2]).T.ravel().round(8).tolist()
            tags.PixelSpacing, tags.SliceThickness = spacing[1::-1].round(6).tolist(), round(spacing[2], 6)
            tags.Rows, tags.Columns = frame.shape
            tags.SamplesPerPixel, tags.PhotometricInterpretation = 1, "MONOCHROME2"
            tags.BitsAllocated, tags.BitsStored, tags.HighBit, tags.PixelRepresentation = 16, 16, 15, 1
            tags.WindowCenter, tags.WindowWidth = round((low + high) / 2), round(high - low)
            self.instances.append(tags.to_json_dict())


def application(images: Path, nextslice: Client) -> FastAPI:
    pool = [Series(path, number) for number, path in enumerate(sorted(images.iterdir()))]
    by_uid, by_name = {series.uid: series for series in pool}, {series.name: series for series in pool}
    app = FastAPI()
    app.include_router(ohif.router)

    @app.get("/proxy/dicom/qido/studies")
    def studies(request: Request) -> Response:
        """Search by UID or by patient, which are the two searches that the viewer makes."""
        asked = {value.strip("*") for value in request.query_params.values()}
        return JSONResponse([series.instances[0] for series in pool if asked & {series.uid, series.name}])

    @app.get("/proxy/dicom/wado/studies/{uid}/metadata")
    def metadata(uid: str) -> Response:
        return JSONResponse(by_uid[uid].instances)

    @app.get("/proxy/dicom/wado/studies/{uid}/series/{series}/instances/{instance}/frames/1")
    def frame(uid: str, instance: str) -> Response:
        pixels = by_uid[uid].frames[int(instance.rpartition(".")[2])].tobytes()
        body = f"--frame\r\nContent-Type: {FRAME_TYPE}\r\n\r\n".encode() + pixels + b"\r\n--frame--"
        return Response(body, media_type='multipart/related; type="application/octet-stream"; boundary=frame')

    @app.post("/activelearning/{strategy}")
    def next_sample(strategy: str) -> dict[str, str]:
        sample = nextslice.next_request(strategy)
        assert sample, "the pool has run out"
        return {"StudyInstanceUID": by_name[sample.volume].uid}

    @app.get("/info/")
    @app.get("/train/")
    @app.post("/infer/segmentation")
    async def forward(request: Request) -> Response:
        query = {key: by_uid[value].name if key == "image" else value for key, value in request.query_params.items()}
        headers = {"content-type": request.headers.get("content-type", "")}
        outgoing = nextslice.http.build_request(
            request.method, request.url.path, params=query, headers=headers, content=await request.body()
        )
        reply = await run_in_threadpool(nextslice.http.send, outgoing)
        return Response(reply.content, reply.status_code, media_type=reply.headers["content-type"])

    return app


@contextmanager
def serving(images: Path, nextslice: Client) -> Iterator[str]:
    """Serve the stock viewer and its DICOMweb, and yield the address."""
    config = uvicorn.Config(application(images, nextslice), host="127.0.0.1", port=free_port(), log_level="warning")
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.05)
    try:
        yield f"http://127.0.0.1:{config.port}"
    finally:
        server.should_exit = True
        thread.join()
