"""The small studies that a walk runs on, and what the walk asks of their server directly."""

import nibabel as nib
import numpy as np
import PIL.Image

from nextslice.dataset.screen import stack
from nextslice.labels.classes import FIRST_COLOURS
from nextslice.labels.event_files import EventFiles
from tests.servers import QUICK, Server
from tests.web.walk.planes import COVERED

COLOURS = (*FIRST_COLOURS, "#ff2020", "#2040ff")
"""Each class that a study ever has gets its own. The walk knows a class by that place, from 1, as its code."""
CONF = QUICK | {"labels": "organ,lesion,duct", "auto_train": False, "steps": 30, "batch_size": 2}
AFFINE = np.diag([1.0, 1.0, 3.0, 1.0])
API = "/nextslice/api"


def with_islands(mask):
    """A proposal with false parts on every slice, so that there is something to remove."""
    proposal = mask.copy()
    for index in range(mask.shape[2]):
        left = 4 * (index % 2)
        proposal[24 + left : 27 + left, 14:23, index] = 1 + index % 2
        proposal[3 * index : 3 * index + 2, :2, index] = 1
    return proposal


def write_volumes(folder, rng):
    """Returns the first labels, as the arguments of `Server.put`."""
    x, y, z = np.indices((32, 24, 8))
    labels = []
    for number in range(4):
        mask = (np.hypot(x - 11 - number, y - 12) + 1.5 * abs(z - 2.5) < 9).astype(np.uint8)
        mask[23:28, 4 + number : 9 + number, :5] = 2
        voxels = rng.integers(0, 300, mask.shape) + np.array([0, 600, 1100])[mask]
        nib.save(nib.Nifti1Image(voxels.astype(np.int16), AFFINE), folder / f"v{number}.nii.gz")
        if number % 2 == 0:
            nib.save(nib.Nifti1Image(with_islands(mask), AFFINE), folder.parent / "proposals" / f"v{number}.nii.gz")
        if number < 2:
            slices = [1, 3 + number]
            mask *= np.isin(z, slices)
            labels.append({"image_id": f"v{number}", "mask": mask, "affine": AFFINE, "slices": slices})
    return labels


def write_frames(folder, rng):
    """Frames so crowded that only a box of each is asked for."""
    rows, columns = np.indices((40, 48))
    cells = ((rows % 4 < 2) & (columns % 4 < 2)).astype(np.uint8)
    for number in range(10):
        shades = cells * 150 + rng.integers(0, 100, cells.shape, np.uint8)
        PIL.Image.fromarray(shades).save(folder / f"f{number}.png")
    PIL.Image.fromarray(cells).save(folder.parent / "cells.png")
    return [{"image_id": "f0", "mask": (folder.parent / "cells.png").read_bytes(), "name": "f0.png", "slices": [0]}]


class Study:
    """A served study."""

    def __init__(self, folder, seed, *, is_crowded):
        (folder / "images").mkdir()
        (folder / "proposals").mkdir()
        write = write_frames if is_crowded else write_volumes
        self._first_labels = write(folder / "images", np.random.default_rng(seed))
        self.names = sorted(path.name.partition(".")[0] for path in (folder / "images").iterdir())
        self.server = Server(folder, CONF | {"proposals": folder / "proposals"}, fork=True)
        self.files = EventFiles(folder / "state" / "labels")
        self.codes = {}
        self._tables = {}
        self._kin = np.arange(256)

    def __enter__(self):
        self.server.start()
        for label in self._first_labels:
            self.server.put(**label, client_id="script").raise_for_status()
        self._note_classes(self.get("classes").json())
        self._shades = {}
        for name in self.names:
            sample = self.get("sample", image=name).json()
            columns, rows, self.depth = sample["size"]
            for index in range(self.depth):
                content = self.get("slice", key=sample["key"], index=index).content
                values = np.frombuffer(content, sample["encoding"].replace("rgb", "uint8"))
                self._shades[name, index] = values.reshape(rows, columns, -1)[:2, :, 0].ravel()
        self.shape = (rows, columns)
        return self

    def __exit__(self, *error):
        self.server.__exit__(*error)

    def get(self, route, **query):
        return self.server.http.get(f"{API}/{route}", params=query).raise_for_status()

    def place_of(self, shades):
        """Tell a slice by the noise in its first rows."""
        likeness = {place: np.corrcoef(shades, own)[0, 1] for place, own in self._shades.items()}
        place = max(likeness, key=likeness.get)
        assert likeness[place] > 0.9, "The picture on screen is none of the study's slices."
        return place

    def planes_of(self, content, ids):
        """Turn bytes that stand for these classes into planes."""
        table = np.array([0, *(self.codes[each] for each in ids)], np.uint8)
        return table[np.frombuffer(content, np.uint8)].reshape(-1, *self.shape)

    def planes_in(self, content, revision):
        return self.planes_of(content, self._tables[int(revision)])

    def numbered(self, plane):
        """Return a plane with the numbers that its classes have now, as a page holds it after a merge."""
        table = np.zeros(256, np.uint8)
        for number, each in enumerate(self.classes, 1):
            table[[self.codes[key] for key in (each["id"], *each["merged"])]] = number
        return table[plane]

    def stored_planes(self, event):
        stored = self.files.read(event)
        pictures = {index: stack.as_pictures(event.volume, plane[None]) for index, plane in stored.items()}
        blank = {index: np.zeros(self.shape, np.uint8) for index in range(self.depth)}
        return blank | {index: self.planes_of(each.tobytes(), event.classes)[0] for index, each in pictures.items()}

    def is_same(self, first, second, *, but=False):
        """Whether two planes agree wherever both are known, `but` for some pixels.

        Classes that were ever merged count as one, as each page and the server learn of that at another time.
        """
        is_known = (first < COVERED) & (second < COVERED) & ~np.asarray(but)
        return np.array_equal(self._kin[first][is_known], self._kin[second][is_known])

    def change_classes(self, change):
        """Returns the server's refusal, if it refuses."""
        body = {"author": "admin", "revision": self.revision, "change": change}
        reply = self.server.http.post(f"{API}/classes", json=body)
        if reply.is_client_error:
            return reply.json()["detail"]
        self._note_classes(reply.raise_for_status().json())
        return None

    def _note_classes(self, listed):
        self.revision = listed["revision"]
        self.classes = listed["classes"]
        self._tables[self.revision] = [each["id"] for each in self.classes]
        for each in self.classes:
            code = self.codes.setdefault(each["id"], COLOURS.index(each["colour"]) + 1)
            for merged in each["merged"]:
                self._kin[self._kin == self._kin[self.codes[merged]]] = self._kin[code]
