"""Whether a scan is one that a model can be trusted on. What can be put right is; the rest is refused or warned of."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations

import numpy as np

from nextslice.arrays import Array
from nextslice.errors import UserError
from nextslice.images.intensity import Intensity
from nextslice.model.inference.likeness import Likeness, Traits, described_slices, traits_of
from nextslice.model.inference.plan import AIR_HU, Plan, is_ct
from nextslice.model.inference.prediction import Scan

STRANGE = 2.2
"""A scan is warned of if it is this many times as far from the study's scans as they usually are from each other."""
CLEARLY_CLOSER = 0.6
"""Another order of the channels is pointed out if it shrinks that distance to this share."""
MAX_REORDERED_CHANNELS = 8
BIT_DEPTHS = (10, 12, 14, 16)
CT_OFFSETS = (1024, 1000)
KEY_DIGITS = 12
DIFFERENCES = {
    "size": "size",
    "values": "intensities",
    "texture": "texture",
    "layout": "layout",
    "colour": "balance of channels",
}


@dataclass(frozen=True)
class Experience:
    """What a model has learnt from, and what the scans of its study look like."""

    channel_names: tuple[str, ...]
    """Empty if the study's files do not name their channels."""
    cases: tuple[str, ...]
    """The sorted first digits of the keys of all that it or a forerunner was trained, taught or validated on."""
    labelled_cases: int
    labelled_slices: int
    scans: tuple[Traits, ...]
    air_share: float
    """The share of the study's scans whose darkest values are those of air in a CT."""

    def has_learnt_from(self, key: str) -> bool:
        place = bisect_left(self.cases, key[:KEY_DIGITS])
        return self.cases[place : place + 1] == (key[:KEY_DIGITS],)


@dataclass(frozen=True)
class Fitted:
    """A scan as the model should be given it."""

    scan: Scan
    measured: Array
    """Its channels in the model's order, with their values as the file has them."""
    warnings: tuple[str, ...] = ()
    """Sentences that say why its mask should not be trusted unseen."""
    changes: tuple[str, ...] = ()
    """Sentences that say what was put right."""
    strangeness: float = 0


class Limits:
    """Checks scans against what a model knows. Without an `experience`, only the bit depth can be checked."""

    def __init__(self, plan: Plan, experience: Experience | None) -> None:
        self._plan = plan
        self._names = experience.channel_names if experience else ()
        self._air_share = experience.air_share if experience else None
        self._likeness = Likeness.of(experience.scans) if experience and experience.scans else None

    def fit(self, scan: Scan, channel_names: Sequence[str] = (), *, is_placed: bool) -> Fitted:
        """Put a scan's channels and scale right, and judge it. Raises `UserError` if it is surely the wrong input.

        Args:
            is_placed: Whether it has a place in space. Only a grey frame, which has none, can stand in for colour.
        """
        fitted = self._by_name(scan, list(channel_names))
        scan = _measured(fitted.scan)
        is_grey_for_colour = not is_placed and (len(scan.voxels), self._plan.channels) == (1, 3)
        if len(scan.voxels) != self._plan.channels and not is_grey_for_colour:
            raise UserError(f"it has {len(scan.voxels)} channel(s), and the model takes {self._plan.channels}")
        fitted = self._in_scale(replace(fitted, scan=scan))
        if self._likeness is None:
            return fitted
        parts = self._strangeness(fitted.scan)
        strangeness = math.hypot(*parts.values())
        warnings = list(fitted.warnings)
        if order := self._better_order(fitted.scan, strangeness):
            listed = ", ".join(str(channel + 1) for channel in order)
            warnings.append(f"Its channels may be swapped: it is more like the study's scans in the order {listed}.")
        elif strangeness > STRANGE:
            most = [DIFFERENCES[name] for name, part in parts.items() if part >= 0.7 * max(parts.values())]
            warnings.append(f"It is unlike the study's scans, most of all in its {' and '.join(most)}.")
        return replace(fitted, warnings=tuple(warnings), strangeness=strangeness)

    def _by_name(self, scan: Scan, names: list[str]) -> Fitted:
        wanted = list(self._names)
        if not (names and wanted) or names == wanted:
            return Fitted(scan, scan.voxels)
        if set(wanted) <= set(names):
            chosen = _with_channels(scan, [names.index(name) for name in wanted])
            return Fitted(chosen, chosen.voxels, changes=(f"Its channels were taken by name: {', '.join(wanted)}.",))
        if len(names) == len(wanted) == 1:  # people call one kind of scan by many names, such as mri and t2
            return Fitted(
                scan, scan.voxels, warnings=(f"It is named {names[0]}, and the model learnt from {wanted[0]}.",)
            )
        raise UserError(f"its channels are {', '.join(names)}, and the model takes {', '.join(wanted)}")

    def _in_scale(self, fitted: Fitted) -> Fitted:
        """A model with no scale of its own normalises each scan by itself, so that any bit depth suits it."""
        if self._plan.intensity is None:
            if self._air_share == 0 and is_ct([_ranges(fitted.scan)]):
                warning = "Its values are those of a CT, and the model learnt from no CT."
                return replace(fitted, warnings=(*fitted.warnings, warning))
            return fitted
        return self._in_hounsfield_units(fitted) if self._plan.channels == 1 else self._in_8_bits(fitted)

    def _in_8_bits(self, fitted: Fitted) -> Fitted:
        scan = fitted.scan
        high = max(each.high for each in _ranges(scan))
        if high <= 1 and scan.voxels.dtype.kind == "f":
            whites = [1]
        elif high > 255:
            whites = [2**bits - 1 for bits in BIT_DEPTHS if high < 2**bits]
        else:
            return fitted
        if not whites:
            raise UserError(f"its values reach {high:g}, and the model takes colours of at most 16 bits")
        sample = _sample(scan)
        white = min(whites, key=lambda each: self._distance(_rescaled(sample, factor=255 / each)))
        change = f"Its values were brought from 0 to {white} to the model's 0 to 255."
        return replace(fitted, scan=_rescaled(scan, factor=255 / white), changes=(*fitted.changes, change))

    def _in_hounsfield_units(self, fitted: Fitted) -> Fitted:
        scan = fitted.scan
        [own] = _ranges(scan)
        if own.low < 0 or self._air_share != 1:
            return fitted
        sample = _sample(scan)
        shifted = {offset: _rescaled(sample, offset=offset) for offset in CT_OFFSETS}
        offset = min(CT_OFFSETS, key=lambda each: self._distance(shifted[each]))
        if own.high - offset <= AIR_HU[1] or self._distance(shifted[offset]) > STRANGE:
            raise UserError(
                f"its values run from {own.low:g} to {own.high:g}, and the model takes a CT in Hounsfield units, "
                "in which air is near -1000"
            )
        warning = f"It is not in Hounsfield units. It was taken for a CT whose values are {offset} too high."
        return replace(fitted, scan=_rescaled(scan, offset=offset), warnings=(*fitted.warnings, warning))

    def _better_order(self, scan: Scan, strangeness: float) -> Sequence[int] | None:
        count = len(scan.voxels)
        if strangeness <= 1 or not 1 < count <= MAX_REORDERED_CHANNELS:
            return None
        sample = _sample(scan)
        distances = {order: self._distance(_with_channels(sample, order)) for order in _other_orders(count)}
        best = min(distances, key=distances.__getitem__)
        return best if distances[best] < min(STRANGE, CLEARLY_CLOSER * strangeness) else None

    def _distance(self, scan: Scan) -> float:
        return math.hypot(*self._strangeness(scan).values())

    def _strangeness(self, scan: Scan) -> dict[str, float]:
        return self._likeness.strangeness(traits_of_scan(scan, self._plan)) if self._likeness else {}


def traits_of_scan(scan: Scan, plan: Plan) -> Traits:
    """Describe a scan as a network with this plan sees it."""
    slices = scan.slicing.stack(scan.voxels)[described_slices(len(scan))]
    return traits_of(plan.prepare(slices, _ranges(scan), plan.box(scan.slicing)), plan, scan.slicing)


def shows_air(ranges: Sequence[Intensity]) -> bool:
    """Return whether a scan's darkest values are those of air in a CT."""
    return len(ranges) == 1 and ranges[0].low <= AIR_HU[1]


def _ranges(scan: Scan) -> Sequence[Intensity]:
    return scan.intensity or [Intensity.of(channel) for channel in scan.voxels]


def _measured(scan: Scan) -> Scan:
    return replace(scan, intensity=_ranges(scan))


def _sample(scan: Scan) -> Scan:
    """Only the slices that describe a scan, so that trying out a change costs little."""
    return replace(scan, voxels=scan.voxels.take(described_slices(len(scan)), axis=1 + scan.slicing.axis))


def _rescaled(scan: Scan, *, factor: float = 1, offset: float = 0) -> Scan:
    voxels = scan.voxels.astype(np.float32) * factor - offset
    return _measured(replace(scan, voxels=voxels, intensity=None))


def _with_channels(scan: Scan, order: Sequence[int]) -> Scan:
    intensity = [scan.intensity[channel] for channel in order] if scan.intensity else None
    return replace(scan, voxels=scan.voxels[list(order)], intensity=intensity)


def _other_orders(count: int) -> list[tuple[int, ...]]:
    """Every order of up to four channels. Of more, those in which two have changed places."""
    if count <= 4:
        return list(permutations(range(count)))[1:]
    swaps = [{first: second, second: first} for first, second in combinations(range(count), 2)]
    return [tuple(swap.get(channel, channel) for channel in range(count)) for swap in swaps]
