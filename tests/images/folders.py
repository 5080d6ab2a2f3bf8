"""Folders of pictures and masks, opened as a study."""

import json

import numpy as np
import PIL.Image

from tests.helpers import noise

SIZE = (40, 30)


def picture(path, pixels=None, palette=None, **options):
    """Save (width, height) pixels, by default noise of its own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = noise(list(str(path)[-20:].encode()), SIZE).astype(np.uint8) if pixels is None else pixels
    image = PIL.Image.fromarray(np.ascontiguousarray(pixels.swapaxes(0, 1)))
    if palette is not None:
        image.putpalette(np.ravel(palette).tolist())
    image.save(path, **options)


def write(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding)


def block(left, top, right, bottom, value=1):
    plane = np.zeros(SIZE, np.uint8)
    plane[left:right, top:bottom] = value
    return plane


def imported(bench, labels="polyp,tool", folder=".", **conf):
    """Return each case's label, without the third axis of a picture."""
    bench.open(labels=labels, import_labels=bench.images / folder, **conf)
    return {case.name: np.squeeze(bench.final(case.name)) for case in bench.store.dataset.cases}


def said(bench):
    return " ".join(f"{each.file}: {each.reason}" for each in bench.study.images.skipped)
