"""Join nnU-Net's numbered files, which are the channels of one image."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from nextslice.images.formats.dataset_json import DatasetJson
from nextslice.images.formats.files import format_of, split_suffix
from nextslice.images.image import MAX_CHANNEL_FILES
from nextslice.images.names import CHANNEL_STEM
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
            names = description.channel_names if description and description.channels == len(run) else ()
            by_name[case] = with_files(case, [by_name.pop(source.name) for source in run], names)
        elif is_short:
            siblings = tuple(source.paths[0] for source in run)
            by_name[run[0].name] = Source(run[0].name, (first,), data=run[0].data, siblings=siblings)
            if not description:
                reason = (
                    f"it and the next {len(run) - 1} file(s) are used as separate images; "
                    "if they are the channels of one, put them in a folder named imagesTr"
                )
                skipped.append(Skipped(file_name(run[0]), reason, is_note=True))
    return list(by_name.values())


def with_files(name: str, files: Sequence[Source], channel_names: tuple[str, ...]) -> Source:
    """Return the image whose channels are these files, which lie on one grid."""
    data = tuple(path for each in files for path in each.data)
    return Source(name, tuple(each.paths[0] for each in files), data=data, channel_names=channel_names)


def file_name(source: Source) -> str:
    """Return the path of an image's only file, below the folder of images."""
    path = source.paths[0]
    return source.name + path.name[len(split_suffix(path.name)[0]) :]
