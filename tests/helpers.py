"""Tiny images, and a study that is driven without a server."""

import itertools
import time

import nibabel as nib
import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff

from nextslice.settings import Settings
from nextslice.study.study import Study

SHAPE = (12, 10, 6)
AFFINE = np.array([[1.25, 0, 0, -7], [0, 1.25, 0, 3], [0, 0, 4, 11], [0, 0, 0, 1]])
ORIENTATIONS = [
    np.array(list(zip(order, signs, strict=True)))
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


def save(path, voxels, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(voxels, affine), path)
    return path


def noise(seed, shape=SHAPE):
    return np.random.default_rng(seed).integers(0, 1000, shape).astype(np.int16)


def drawn(*slices, value=1, shape=SHAPE):
    """A mask with an asymmetric patch on each of the slices."""
    mask = np.zeros(shape, np.uint8)
    mask[2:5, 1:3, list(slices)] = value
    return mask


def reoriented(voxels, affine, orientation):
    """The same image in the world, stored with other axes."""
    return apply_orientation(voxels, orientation), affine @ inv_ornt_aff(orientation, voxels.shape)


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


class Bench:
    """A study in a temporary folder. Its worker is not started."""

    def __init__(self, folder):
        self.folder, self.images, self.state = folder, folder / "images", folder / "state"
        self.images.mkdir()
        self.study = None

    def add(self, *names, shape=SHAPE):
        for name in names:
            save(self.images / f"{name}.nii.gz", noise(list(name.encode()), shape))
        return self

    def open(self, **conf):
        self.close()
        self.study = Study(self.images, Settings.parse({"state_dir": self.state, "device": "cpu", **conf}))
        self.store = self.study.store
        return self

    def close(self):
        if self.study:
            self.study.close()
        self.study = None

    def ask(self, strategy="random", **options):
        return self.study.next_sample(strategy, **options)

    def submit(self, image_id, mask, *, author="a", **options):
        ref = self.store.find(image_id)
        path = save(self.folder / "upload.nii.gz", mask, ref.volume.layout.grid.matrix)
        return self.study.submit(ref, path, author=author, **options)

    def show(self, name, prediction=None):
        return self.study.annotations.show(self.store.find(name).volume, prediction)

    def final(self, name):
        return self.study.annotations.final(self.store.find(name).volume)

    def labels(self, name):
        return self.store.labels.label_index.of(self.store.find(name).volume.key)

    def skipped(self):
        return {skipped.file: skipped.reason for skipped in self.study.skipped}
