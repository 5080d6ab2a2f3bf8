"""Join the files that are the channels of one image: nnU-Net's numbered ones, and one file a modality."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from nextslice.images.formats.dataset_json import DatasetJson
from nextslice.images.formats.files import format_of, split_suffix
from nextslice.images.grid import Grid, place
from nextslice.images.image import MAX_CHANNEL_FILES
from nextslice.images.names import CHANNEL_STEM, MODALITY_STEM
from nextslice.images.source import Skipped, Source


def join_numbered(sources: Iterable[Source], skipped: list[Skipped]) -> list[Source]:
    """Join `case_0000`, `case_0001` into `case`, where something says that they are channels and not patients."""
    by_name = {source.name: source for source in sources}
    numbered: dict[str, dict[int, Source]] = defaultdict(dict)
    for name, source in by_name.items():
        if (found := CHANNEL_STEM.fullmatch(name)) and found[1] not in by_name and not found[1].endswith("/"):
            numbered[found[1]][int(found[2])] = source
    runs = {
        case: [run[number] for number in range(len(run))] for case, run in numbered.items() if max(run) == len(run) - 1
    }
    folders = {run[0].paths[0].parent for run in runs.values()}
    described = {folder: DatasetJson.above(folder) for folder in folders}
    lengths = Counter((run[0].paths[0].parent, len(run)) for run in runs.values())

    for case, run in runs.items():
        first = run[0].paths[0]
        description, is_short = described[first.parent], len(run) <= MAX_CHANNEL_FILES
        if description:
            are_channels = len(run) <= (description.channels or MAX_CHANNEL_FILES)
        elif format_of(first.name) == "picture" or not is_short:  # video frames are numbered in the same way
            continue
        else:
            has_case_number = bool(re.search(r"\d\d$", case)) or lengths[first.parent, len(run)] > 1
            are_channels = len(run) == 1 or has_case_number or first.parent.name in ("imagesTr", "imagesTs")
        if are_channels:
            by_name[case] = _joined(case, [by_name.pop(source.name) for source in run])
        elif is_short:
            siblings = tuple(source.paths[0] for source in run)
            by_name[run[0].name] = Source(run[0].name, (first,), data=run[0].data, siblings=siblings)
            if not description:
                reason = (
                    f"it and the next {len(run) - 1} file(s) are used as separate images; "
                    "if they are the channels of one, put them in a folder named imagesTr"
                )
                skipped.append(Skipped(_file(run[0]), reason, is_note=True))
    return list(by_name.values())


def join_modalities(
    sources: Iterable[Source], skipped: list[Skipped], grid_of: Callable[[Source], Grid | None]
) -> list[Source]:
    """Join `case_t1`, `case_t2` into `case`, if they lie on one grid. Every case gets the same channels, by name."""
    by_name = {source.name: source for source in sources}
    cases: dict[str, dict[str, Source]] = defaultdict(dict)
    for name, source in by_name.items():
        folder, _, stem = name.rpartition("/")
        if len(source.paths) == 1 and (found := MODALITY_STEM.fullmatch(stem)):
            cases[str(PurePosixPath(folder, found[1] or ""))][found[2].lower()] = source

    def on_one_grid(files: list[Source]) -> bool:
        first = grid_of(files[0])
        return bool(first) and all(first and (grid := grid_of(each)) and place(grid, first) for each in files[1:])

    if not cases:
        return list(by_name.values())
    # Beside a t0 or a t3, t1 and t2 are time points.
    timed = {
        str(PurePosixPath(found[1]))
        for name in by_name
        if (found := re.fullmatch(r"(?i)(.*?)(?:^|[ _./-]+)t[03]", name))
    }
    cases = {case: files for case, files in cases.items() if case not in by_name and case not in timed}
    aligned = {case for case, files in cases.items() if len(files) > 1 and on_one_grid(list(files.values()))}
    votes = Counter(tuple(sorted(files)) if case in aligned else () for case, files in cases.items())
    if not (wanted := max(votes, key=lambda names: (votes[names], len(names)), default=())):
        return list(by_name.values())
    for case, files in cases.items():
        if not (files.keys() >= set(wanted) and on_one_grid([files[name] for name in wanted])):
            if len(files) > 1:
                reason = f"most cases have {', '.join(wanted)} on one grid, and its case does not"
                skipped += [Skipped(_file(by_name.pop(source.name)), reason) for source in files.values()]
            continue
        for name in files.keys() - wanted:
            skipped.append(Skipped(_file(by_name.pop(files[name].name)), f"most cases have only {', '.join(wanted)}"))
        name = "case" if case == "." else case
        by_name[name] = _joined(name, [by_name.pop(files[modality].name) for modality in wanted])
    return list(by_name.values())


def _joined(name: str, files: list[Source]) -> Source:
    return Source(
        name, tuple(each.paths[0] for each in files), data=tuple(path for each in files for path in each.data)
    )


def _file(source: Source) -> str:
    path = source.paths[0]
    return source.name + path.name[len(split_suffix(path.name)[0]) :]
