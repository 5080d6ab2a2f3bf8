"""The DEAL paper's claims, each checked against the measured curves."""

import math
from dataclasses import dataclass

from nextslice.arrays import Floats
from nextslice.benchmark.comparison import ALPHA, Comparison, MeanOverSeeds, holm, paired_p
from nextslice.benchmark.deal.variants import ABLATIONS, BASELINES, DEFAULT_RECIPE, MASKS_ONLY, SERVED

MIN_HEADROOM = 0.2
PSEUDO_LABEL_GAIN = 0.026
SHARE_OF_CEILING = 0.95
RIVALS_OF_SERVED = {MASKS_ONLY: "the same masks alone", DEFAULT_RECIPE: "the default recipe with as many masks"}


@dataclass(frozen=True)
class Claim:
    claim: str
    holds: bool
    measured: str


def claims(comparison: Comparison, *, ceiling: float | None, whole_field: float) -> list[Claim]:
    """Check the claims for which the variants were run. `whole_field` is the Dice of marking everything, or NaN."""
    curves, found = comparison.curves, []
    if ceiling is not None and not math.isnan(whole_field):
        measured = f"The ceiling is {ceiling:.3f}, and marking the whole field gives {whole_field:.3f}."
        found.append(
            Claim("The study is large enough to say something", ceiling - whole_field >= MIN_HEADROOM, measured)
        )

    deal = curves.get("deal")
    control = next((curves[name] for name in ("deal-no-pseudo-labels", *BASELINES) if name in curves), None)
    if deal and control:
        gain = deal.dice[:, 0] - control.dice[:, 0]
        measured = f"{_points(gain)} against the same training without them."
        found.append(Claim("Pseudo labels alone gain 2.6%", float(gain.mean()) >= PSEUDO_LABEL_GAIN, measured))
    if deal and ceiling:
        share = float(deal.dice[:, 1].mean()) / ceiling
        measured = f"The first {deal.slices[1]:.0f} masks reach {share:.0%} of the ceiling."
        found.append(Claim("10% of the masks reach 95% of full supervision", share >= SHARE_OF_CEILING, measured))
    for claim, group in (("DEAL beats every baseline", BASELINES), ("DEAL needs each of its parts", ABLATIONS)):
        if deal and (rivals := [name for name in group if name in curves]):
            found.append(_beats_all(claim, comparison, rivals))

    for name, rival in RIVALS_OF_SERVED.items():
        if SERVED in curves and name in curves:
            gaps_by_cycle = (curves[SERVED].dice - curves[name].dice).T[1:]
            measured = f"By cycle: {'; '.join(map(_points, gaps_by_cycle))}."
            holds = all(gap.mean() >= 0 for gap in gaps_by_cycle)
            found.append(Claim(f"The defaults are never worse than {rival}", holds, measured))
    return found


def _beats_all(claim: str, comparison: Comparison, rivals: list[str]) -> Claim:
    gaps = {name: comparison.gap("deal", name) for name in rivals}
    p_values = holm([paired_p(gap) for gap in gaps.values()])
    beaten = [name for name, p in zip(rivals, p_values, strict=True) if p < ALPHA and gaps[name].mean() > 0]
    closest = min(gaps, key=lambda name: gaps[name].mean())
    measured = (
        f"It is ahead of {sum(gap.mean() > 0 for gap in gaps.values())} of {len(rivals)} on average, and of "
        f"{len(beaten)} by more than chance explains. Against the best, {closest}: {_points(gaps[closest])}."
    )
    return Claim(claim, len(beaten) == len(rivals), measured)


def _points(gaps: Floats) -> str:
    estimate = MeanOverSeeds.of(100 * gaps)
    margin = f" ± {estimate.margin:.1f}" if len(gaps) > 1 else ""
    return f"{estimate.mean:+.1f}{margin} points".replace("-", "−")
