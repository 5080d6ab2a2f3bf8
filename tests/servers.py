"""A real server for tests."""

import io
import json
import shutil
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import PIL.Image

from benchmarks.forking import ForkedServer
from nextslice.benchmark.local_server import LocalServer
from nextslice.dataset.catalog import STILL_ARRIVING
from nextslice.images.formats.files import read_file
from tests.helpers import eventually

CHECKOUT = Path(__file__).parents[1]
QUICK = {
    "labels": "organ,lesion",
    "batch_size": 4,
    "steps": 20,
    "width": 4,
    "threads": 1,
    "sam": False,
    "questions": "exact",
}


def preview(server, card, kind):
    query = {"key": card["key"], "index": card["slice"], "kind": kind}
    reply = server.client.call("GET", "/nextslice/api/preview", params=query)
    return np.asarray(PIL.Image.open(io.BytesIO(reply.content)))


class Server(ForkedServer):
    """Started by MONAI Label's own command, on the checkout. With `fork`, it is a quicker `nextslice serve`."""

    def __init__(self, folder, conf, studies=None, *, fork=False):
        self.folder, self.studies = folder, studies or folder / "images"
        super().__init__(self.studies, {"state_dir": folder / "state", **conf}, log=folder / "log")
        self._fork = fork
        self.http = self.client.http

    def launch(self):
        return super().launch() if self._fork else LocalServer.launch(self)

    def command(self):
        start = [sys.executable, "-m", "monailabel.main", "start_server", "--app", str(CHECKOUT)]
        return [*start, "--host", "127.0.0.1", "--port", str(self.port), "--studies", *self._arguments]

    def replace_images(self, write):
        """Empty the pool, and fill it with what `write(folder)` makes."""
        shutil.rmtree(self.studies / "current", ignore_errors=True)
        (staging := self.folder / "staging").mkdir()
        write(staging)
        staging.rename(self.studies / "current")
        self.http.get("/datastore/image/info?image=none")  # an unknown id makes it look at the folder at once
        eventually(lambda: STILL_ARRIVING not in self.http.get("/nextslice/status").text)

    def truth(self, name):
        file = nib.load(self.folder / "labels" / f"{name}.nii.gz")
        return np.asarray(file.dataobj), file.affine

    def put(self, image_id, mask, affine=None, *, name="mask.nii", tag="final", **params):
        content = mask if isinstance(mask, bytes) else nib.Nifti1Image(mask, affine).to_bytes()
        query, form = {"image": image_id, "tag": tag}, {"params": json.dumps(params)}
        return self.http.put("/datastore/label", params=query, data=form, files={"label": (name, content)})

    def answer(self, sample):
        mask, affine = self.truth(sample.volume)
        reply = self.put(sample.id, mask * np.isin(np.arange(mask.shape[2]), sample.slices), affine)
        assert reply.status_code == 200, reply.text

    def final(self, name, **more):
        return self._download("/datastore/label", label=name, **more).voxels[0]

    def image(self, image_id):
        return self._download("/datastore/image", image=image_id)

    def _download(self, path, **query):
        reply = self.client.call("GET", path, params=query)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, reply.headers["content-disposition"].split('"')[1])
            file.write_bytes(reply.content)
            return read_file(file)
