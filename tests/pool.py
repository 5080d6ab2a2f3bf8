"""The shared server's images. Each test replaces them, so it knows which volume comes next."""

import io
import itertools

import nibabel as nib
import numpy as np
import PIL.Image

from tests.helpers import AFFINE, save

SHAPE = (40, 32, 5)
_numbers = itertools.count()


def dim_noise(shape=SHAPE):
    """Never the same twice: labels stay with their voxels, whatever the file is called."""
    return np.random.default_rng(next(_numbers)).integers(100, 300, shape).astype(np.int16)


class Pool:
    def __init__(self, server):
        self.server = server

    def holds(self, voxels=None, affine=AFFINE, *, name=None, suffix=".nii.gz"):
        self.name, self.affine = name or f"scan-{next(_numbers)}", affine
        path = self.server.folder / f"{self.name}{suffix}"
        if suffix == ".png":
            PIL.Image.fromarray(voxels).save(path)
        else:
            save(path, dim_noise() if voxels is None else voxels, affine)
        for old in self.server.studies.iterdir():
            old.unlink()
        path.rename(self.server.studies / path.name)
        self.server.client.call("GET", "/datastore/image/info", params={"image": self.name})  # an unknown id rescans

    def labels(self):
        return self.server.client.call("GET", "/datastore/label/info", params={"label": self.name}).json()

    def history(self, index):
        """A slice's versions, newest first."""
        query = {"image": self.name, "index": index}
        return self.server.client.call("GET", "/nextslice/api/history", params=query).json()["versions"]

    def final(self):
        return self.server.final(self.name)

    def final_picture(self):
        reply = self.server.client.call("GET", "/datastore/label", params={"label": self.name})
        return np.asarray(PIL.Image.open(io.BytesIO(reply.content)))

    def facing_ras(self, voxels):
        """As nibabel turns it."""
        return np.asarray(nib.as_closest_canonical(nib.Nifti1Image(voxels, self.affine)).dataobj)
