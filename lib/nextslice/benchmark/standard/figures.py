"""What the report draws for a run, gathered while its study is open."""

import numpy as np

from nextslice.arrays import Array
from nextslice.benchmark.evaluation import Evaluator
from nextslice.benchmark.interface import StudyClient
from nextslice.images.formats.files import read_file
from nextslice.images.slicing import Slicing
from nextslice.images.summary import intensities

EMBEDDED_SLICES = 400
CONTOURED_CASES = 4


def embedding(client: StudyClient, evaluator: Evaluator, picks: set[tuple[str, int]]) -> dict[str, Array]:
    """Fetch the round's map with its clusters and picks, and where held-out slices fall on it."""
    scores = client.scores("umap").scores
    held_out: list[list[float]] = []
    for file in evaluator.files.values():
        if len(held_out) < EMBEDDED_SLICES:
            held_out += client.embed(file)
    return {
        "points": np.array([score["embedding"] for score in scores], np.float32),
        "clusters": np.array([score["cluster"] for score in scores], np.int16),
        "picked": np.array([(score["volume"], score["slice"]) in picks for score in scores]),
        "held_out": np.array(held_out, np.float32),
    }


def contours(evaluator: Evaluator) -> dict[str, Array]:
    """Return image, truth and prediction of the first held-out cases with foreground, at their fullest slices."""
    arrays: dict[str, Array] = {}
    names: list[str] = []
    for case in [case for case in evaluator.cases if any(case.present[i] for i in case.slices)][:CONTOURED_CASES]:
        image, slicing = read_file(evaluator.files[case.name]), Slicing.of(case.served_layout.grid, case.axis)
        truth = slicing.stack(case.truth())
        index = int(np.count_nonzero(truth, axis=(1, 2)).argmax())
        channels, scales = slicing.stack(image.voxels)[index], intensities(image)
        is_colour = image.layout.format == "picture" and len(channels) == 3
        shown = np.moveaxis(channels, 0, -1) if is_colour else scales[0].normalise(channels[0]).astype(np.float16)
        layers = {"image": shown, "truth": truth[index], "predicted": slicing.stack(evaluator.predict(case))[index]}
        # Rows run towards the patient's right; turned like this, slices and pictures appear as viewers show them.
        arrays |= {f"{name}_{len(names)}": layer.swapaxes(0, 1)[::-1, ::-1] for name, layer in layers.items()}
        arrays[f"aspect_{len(names)}"] = np.array(slicing.spacing_mm[1] / slicing.spacing_mm[0])
        names.append(f"{case.name}, slice {case.slices[index]}")
    return arrays | {"titles": np.array(names)}
