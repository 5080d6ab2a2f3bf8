"""Join a patient's scans, such as T2 with ADC or PET with CT, into one case with a named channel for each."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

import numpy as np

from nextslice.images.channels import file_name, with_files
from nextslice.images.dicom.sequences import SeriesFacts
from nextslice.images.grid import Grid, place
from nextslice.images.names import MODALITY_STEM
from nextslice.images.resample import parallel_axis, share_inside
from nextslice.images.source import Skipped, Source

APART = ("none",)
MIN_SHARED = 0.5
"""Of two scans, one must lie at least this much within the other."""
NUCLEAR = ("pet", "pt", "suv")
LEADING = ("ct", "t2", "t2w", "t1", "t1w")
"""Of equally fine scans, these give the case its grid and its id. People mostly outline on them."""
ADVICE = "To join them, name them as in --conf channels t2,adc. To keep them apart, add --conf channels none"


@dataclass(frozen=True)
class Joining:
    """What decides which scans are joined.

    Args:
        channels: The channels that each case is to have, or `APART`. With None, what the scans agree on.
        labelled: The axis along which each image that has labels is sliced, by its name.
        may_resample: False inside an archive, where only the files on one grid are joined.
    """

    channels: tuple[str, ...] | None = None
    labelled: Mapping[str, int] = field(default_factory=dict)
    may_resample: bool = True


@dataclass(frozen=True)
class Scan:
    """A file or a series that may be one channel of a case."""

    source: Source
    kind: str | None
    description: str
    grid: Grid | None
    space: str = ""


@dataclass(frozen=True)
class Group:
    """The scans of one patient at one time."""

    name: str | None
    """The case's id. That of a group of series is the finest one's."""
    scans: list[Scan]


def file_groups(
    sources: Sequence[Source], channels: Sequence[str], grid_of: Callable[[Source], Grid | None]
) -> list[Group]:
    """Group the files whose names differ only in a modality at their end, or in one of `channels`."""
    names = {source.name for source in sources}
    chosen = re.compile(rf"(?i)(?:(.*?)[ _.-]+)?({'|'.join(map(re.escape, channels)) or '(?!)'})")
    cases: dict[str, list[tuple[Source, str]]] = defaultdict(list)
    for source in sources:
        folder, _, stem = source.name.rpartition("/")
        if (
            len(source.paths) == 1
            and not source.part
            and (found := chosen.fullmatch(stem) or MODALITY_STEM.fullmatch(stem))
        ):
            cases[str(PurePosixPath(folder, found[1] or ""))].append((source, found[2].lower()))
    # Beside a t0 or a t3, t1 and t2 are time points.
    times = (re.fullmatch(r"(?i)(.*?)(?:^|[ _./-]+)t[03]", name) for name in (names if cases else ()))
    timed = {str(PurePosixPath(found[1])) for found in times if found}
    return [
        Group(
            "case" if case == "." else case,
            [Scan(source, kind, kind, grid_of(source) if len(files) > 1 else None) for source, kind in files],
        )
        for case, files in cases.items()
        if case not in names and case not in timed
    ]


def series_groups(series: Sequence[tuple[Source, SeriesFacts]]) -> list[Group]:
    """Group series by their study and frame of reference. Those that are alone in theirs go by their study."""
    counts = Counter((facts.study, facts.space) for _, facts in series)
    groups: dict[tuple[str, str | None], list[Scan]] = defaultdict(list)
    for source, facts in series:
        space = facts.space if counts[facts.study, facts.space] > 1 else None
        groups[facts.study, space].append(Scan(source, facts.kind, facts.description, facts.grid, facts.space))
    return [Group(None, scans) for scans in groups.values()]


def onto_one_grid(source: Source, grid_of: Callable[[Source], Grid | None]) -> Source:
    """Have the files that a `dataset.json` names as channels resampled, if they overlap on different grids."""
    if len(source.channel_names) < 2 or source.data:
        return source
    files = [Source(f"{source.name}_{number:04d}", (path,)) for number, path in enumerate(source.paths)]
    scans = [Scan(file, kind, kind, grid_of(file)) for file, kind in zip(files, source.channel_names, strict=True)]
    if _on_one_grid(scans) or not _overlap(scans):
        return source
    return replace(source, paths=_finest(scans).source.paths, members=tuple(files))


def join_scans(
    groups: Sequence[Group], others: Sequence[Source], joining: Joining, skipped: list[Skipped]
) -> list[Source]:
    """Return the cases that these groups make. Every case gets the same channels, in alphabetical order.

    Args:
        others: The pool's other images, which would have to leave it if they had fewer channels than the rest.
    """
    apart = [scan.source for group in groups for scan in group.scans]
    if joining.channels == APART:
        return apart
    wanted = tuple(sorted(joining.channels or ()))
    if wanted and not any(_chosen(group, wanted, joining) for group in groups):
        if groups:
            reason = f"no case has one scan for each of the channels {', '.join(wanted)}"
            skipped.append(Skipped(".", reason, is_note=True, needs_choice=True))
        wanted = ()
    wanted = wanted or _agreed_on_one_grid(groups) or _agreed(groups, others, joining)
    if not wanted:
        skipped += _notes_on_unclear(groups, joining)
        return apart
    return [source for group in groups for source in _as_case(group, wanted, joining, skipped)]


def _agreed_on_one_grid(groups: Sequence[Group]) -> tuple[str, ...]:
    """Return the modalities that most cases have as files on one grid."""
    votes = Counter(_kinds(group.scans) if _on_one_grid(group.scans) else () for group in groups if group.name)
    return max(votes, key=lambda kinds: (votes[kinds], len(kinds)), default=())


def _agreed(groups: Sequence[Group], others: Sequence[Source], joining: Joining) -> tuple[str, ...]:
    """Return the scans that more than half of the cases have, unless joining them would cost a label its image."""
    votes = Counter(_kinds(group.scans) for group in groups if _clearly_one_case(group.scans))
    wanted, count = max(votes.items(), key=lambda vote: (vote[1], vote[0]), default=((), 0))
    if not joining.may_resample or 2 * count <= len(groups) + len(others):
        return ()
    if any(source.name in joining.labelled for source in others):
        return ()
    return wanted if all(_labels_can_follow(group, wanted, joining) for group in groups) else ()


def _labels_can_follow(group: Group, wanted: tuple[str, ...], joining: Joining) -> bool:
    labelled = [scan for scan in group.scans if scan.source.name in joining.labelled]
    chosen = _chosen(group, wanted, joining)
    if not labelled or not chosen:
        return not labelled
    finest = _finest(chosen).grid
    axes = {
        parallel_axis(scan.grid, joining.labelled[scan.source.name], finest)
        if scan in chosen and scan.grid and finest
        else None
        for scan in labelled
    }
    return len(axes) == 1 and None not in axes


def _clearly_one_case(scans: Sequence[Scan]) -> bool:
    if not (kinds := _kinds(scans)) or not _overlap(scans):
        return False
    if _on_one_grid(scans):
        return True
    if scans[0].source.is_dicom:
        return len({scan.space for scan in scans}) == 1 and bool(scans[0].space)
    # Files name no frame of reference. CT and MR come from two scanners, and a spacing of 1 is often none at all.
    has_ct_and_mr = "ct" in kinds and not set(kinds) <= {"ct", *NUCLEAR}
    without_spacing = sum(bool(scan.grid and np.allclose(scan.grid.spacing_mm, 1)) for scan in scans)
    at_origin = all(scan.grid and not scan.grid.matrix[:3, 3].any() for scan in scans)
    return not has_ct_and_mr and not (without_spacing == len(scans) and at_origin)


def _kinds(scans: Sequence[Scan]) -> tuple[str, ...]:
    """Return the kinds of several scans, if each is known and of its own kind."""
    kinds = {scan.kind for scan in scans if scan.kind}
    return tuple(sorted(kinds)) if len(kinds) == len(scans) > 1 else ()


def _on_one_grid(scans: Sequence[Scan]) -> bool:
    first = scans[0].grid
    return all(first and scan.grid and place(scan.grid, first) for scan in scans[1:])


def _overlap(scans: Sequence[Scan]) -> bool:
    finest = _finest(scans).grid
    return all(
        finest and scan.grid and max(share_inside(scan.grid, finest), share_inside(finest, scan.grid)) >= MIN_SHARED
        for scan in scans
    )


def _finest(scans: Sequence[Scan]) -> Scan:
    sizes = [float(scan.grid.spacing_mm.prod()) if scan.grid else np.inf for scan in scans]
    finest = [scan for scan, size in zip(scans, sizes, strict=True) if size <= 1.01 * min(sizes)]
    return min(finest, key=lambda scan: LEADING.index(scan.kind) if scan.kind in LEADING else len(LEADING))


def _matching(group: Group, channel: str) -> list[Scan]:
    """Return the scans of this kind, or else those whose description has all of these words."""
    of_kind = [scan for scan in group.scans if scan.kind == channel]
    return of_kind or [scan for scan in group.scans if _tokens(channel) <= _tokens(scan.description)]


def _tokens(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+\d*|\d+", text.lower()))


def _chosen(group: Group, wanted: tuple[str, ...], joining: Joining) -> list[Scan]:
    """Return the scan for each channel, or nothing unless there is just one for each, and they lie together."""
    matches = [_matching(group, channel) for channel in wanted]
    if any(len(scans) != 1 for scans in matches):
        return []
    chosen = [scans[0] for scans in matches]
    if len({scan.source for scan in chosen}) < len(chosen):
        return []
    if group.name and _on_one_grid(chosen):
        return chosen
    return chosen if joining.may_resample and _overlap(chosen) else []


def _as_case(group: Group, wanted: tuple[str, ...], joining: Joining, skipped: list[Skipped]) -> list[Source]:
    chosen = _chosen(group, wanted, joining)
    listed = ", ".join(wanted)
    if not chosen and len(group.scans) == 1 and len(wanted) > 1:
        return [group.scans[0].source]  # the pool's channel count decides on it
    if chosen:
        reason = f"the cases have only {listed}"
    else:
        reason = f"the cases have one scan each of {listed} in one place, and its case does not"
    skipped += [Skipped(_shown(scan), reason, is_note=bool(chosen)) for scan in group.scans if scan not in chosen]
    if len(chosen) < 2:
        return [replace(scan.source, channel_names=wanted) for scan in chosen]
    sources = [scan.source for scan in chosen]
    if group.name and _on_one_grid(chosen) and all(map(MODALITY_STEM.fullmatch, wanted)):
        return [with_files(group.name, sources, wanted)]
    lead = _finest(chosen).source
    return [replace(lead, name=group.name or lead.name, members=tuple(sources), channel_names=wanted)]


def _shown(scan: Scan) -> str:
    return scan.source.name if scan.source.is_dicom else file_name(scan.source)


def _notes_on_unclear(groups: Sequence[Group], joining: Joining) -> list[Skipped]:
    """Say that some cases' scans are labelled apart, with the first such case as an example."""
    unclear = [group for group in groups if len({(scan.kind, scan.description) for scan in group.scans}) > 1]
    unclear = [group for group in unclear if all(scan.grid for scan in group.scans)]
    if not unclear:
        return []
    scans = unclear[0].scans
    if not joining.may_resample:
        cause = "they are in an archive"
    elif not _kinds(scans):
        cause = "it is not clear which belong together"
    elif not _clearly_one_case(scans):
        cause = "they do not seem to lie in one frame of reference"
    else:
        cause = "not all cases have the same ones, or their labels could not follow"
    advice = ADVICE if joining.may_resample else "Unpack it"
    reason = (
        f"{len(unclear)} patient(s) have several scans, which are labelled apart and not as the channels of one case, "
        f"since {cause}. {advice}"
    )
    is_dicom = scans[0].source.is_dicom
    examples = ", ".join(dict.fromkeys(scan.description if is_dicom else _shown(scan) for scan in scans))
    return [Skipped(examples, reason, is_private=is_dicom, is_note=True, needs_choice=True)]
