"""Tiny images, and a study that is driven without a server."""

import itertools
import time
from unittest.mock import patch

import nibabel as nib
import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff

from nextslice.images.slicing import planes
from nextslice.labels.assignments import Holder
from nextslice.labels.deciding import Annotation, SliceAnswer
from nextslice.labels.masks.layers import shown_mask
from nextslice.labels.service import Sender
from nextslice.labels.uploads.volumes import UploadOptions
from nextslice.methods import parse_settings
from nextslice.study import Study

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

    def open(self, studies=None, *, reads_in_background=False, inline=False, **conf):
        self.close()
        settings = parse_settings({"state_dir": self.state, "device": "cpu", **conf})
        self.study = Study(studies or self.images, settings, reads_in_background=reads_in_background, inline=inline)
        self.store, self.scheduler, self.setup = self.study._store, self.study._scheduler, self.study._setup
        return self

    def close(self):
        if self.study:
            self.study.close()
        self.study = None

    def ask(self, strategy="random", *, holder=None, tab=None, **options):
        return self.study.assignments.next_sample(strategy, holder=Holder(holder, tab), **options)

    def submit(self, image_id, mask, *, author="a", names=None, answer_id=None, **options):
        """Upload a whole volume, as a viewer or a script does."""
        ref = self.store.find(image_id)
        path = save(self.folder / "upload.nii.gz", mask, ref.volume.layout.grid.matrix)
        return self.study.labels.submit(ref, path, Sender(author, answer_id), UploadOptions(**options), names=names)

    def answer(self, image_id, index, plane, *, author="a", answer_id=None, classes=None, **answer):
        """Answer for one slice, as a page does."""
        classes = classes or self.study.classes.current.ids
        annotation = Annotation({index: plane}, classes, classes, {index: SliceAnswer(**answer)})
        return self.study.labels.answer(self.store.find(image_id), annotation, Sender(author, answer_id))

    def show(self, image_id, prediction=None, client=None):
        """Serve a whole volume, as if the model had predicted this."""
        ref, labels = self.store.find(image_id), self.store.labels.now()

        def predict(run):
            return None if prediction is None else planes(prediction.copy(), ref.volume.axis)

        layered = shown_mask(labels, ref.volume, lambda: ref.case.read().voxels, predict)
        return self.study.masks._sent(ref, layered, labels, client, has_labels=True)

    def sign(self, name, author="a"):
        """Sign a case as it is shown."""
        ref = self.store.find(name)
        view = self.study.cases.view(ref)
        return self.study.cases.sign(ref, Sender(author), hashes=view.hashes, round_number=view.round)

    def uncarried(self, name):
        """The mask that is shown, less what labels carry to other slices, as earlier releases gave it to viewers."""
        with patch("nextslice.labels.masks.layers.QUICK_SLICES", 0):
            return self.study.masks.of_volume(self.store.find(name)).mask

    def final(self, name):
        return self.store.labels.now().final(self.store.find(name).volume)

    def labels(self, name):
        return self.store.labels.index.of(self.store.find(name).volume.key)

    def known(self, name, index):
        """The numbers of the classes that a slice's label knows everywhere."""
        return self.store.labels.now().coverage(self.labels(name).confirmed[index], index).whole

    def skipped(self):
        return {skipped.file: skipped.reason for skipped in self.study.images.skipped}
