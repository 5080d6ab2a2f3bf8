"""A survey in words."""

import shlex
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from nextslice.cli.inspection.survey import Found, Survey
from nextslice.images.slicing import PLANES

LISTED_CASES, LISTED_FILES, LISTED_CLASSES = 30, 3, 6
HEADINGS = ("Case", "Size", "Spacing (mm)", "Channels", "Slices", "Mask", "Voxels of each class")


def report(survey: Survey, *, lists_all: bool) -> str:
    """List the cases, the classes, and what is left out."""
    found, legend = survey.found, survey.legend
    lines = [f"{len(found)} case(s) with {sum(each.case.volume.slices for each in found):,} slices."]
    if survey.unread:
        lines.append(f"{len(survey.unread)} more were found but not read; --all reads them too.")
    listed = found if lists_all else found[:LISTED_CASES]
    columns = len(HEADINGS) if survey.masks_in else HEADINGS.index("Mask")
    lines += ["", *_table([row[:columns] for row in (HEADINGS, *map(_row, listed))])] if found else []
    lines += [f"and {len(found) - len(listed)} more; --all lists them."] if len(listed) < len(found) else []
    if with_mask := sum(bool(each.masks) for each in found):
        has_own_values = legend.has_chosen_values or legend.values != tuple(range(1, len(legend.names) + 1))
        names = [f"{n}={v}" if has_own_values else n for n, v in zip(legend.names, legend.values, strict=True)]
        conf = f"--conf labels {shlex.quote(','.join(names))} --conf import_labels {shlex.quote(str(survey.masks_in))}"
        lines += ["", f"{with_mask} case(s) have a mask. To import them: {conf}"]

    by_reason = defaultdict(list)
    for skipped in survey.skipped:
        by_reason[skipped.reason].append(skipped.file)
    lines += ["", "Left out, or worth a look:" if by_reason else "Nothing is left out."]
    lines += [
        f"  {_some(files, len(files) if lists_all else LISTED_FILES)}: {why}." for why, files in by_reason.items()
    ]
    return "\n".join(lines)


def _row(found: Found) -> tuple[str, ...]:
    source, volume = found.case.source, found.case.volume
    grid, axes = volume.layout.grid, 2 if volume.layout.grid.shape[2] == 1 else 3
    plane = PLANES[int(np.abs(grid.directions[:, volume.axis]).argmax())] if volume.layout.is_placed else ""
    modalities = source.channel_names
    return (
        found.case.display.title,
        " × ".join(map(str, grid.shape[:axes])),
        " × ".join(f"{step:.3g}" for step in grid.spacing_mm[:axes]),
        f"{volume.channels}" + (f" ({', '.join(modalities)})" if len(modalities) > 1 else ""),
        f"{volume.slices} {plane}",
        _some(found.masks, 1) or "none",
        _some([f"{name} {count:,}" for name, count in found.voxels.items()], LISTED_CLASSES),
    )


def _some(items: Sequence[str], most: int) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
