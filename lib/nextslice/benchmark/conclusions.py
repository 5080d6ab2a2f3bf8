"""The comparison in plain words."""

import math
from collections.abc import Collection, Mapping

from nextslice.benchmark.comparison import ENOUGH_SEEDS, Comparison, Lead


def conclusions(comparison: Comparison, *, read_ground_truth: Collection[str] = ()) -> list[str]:
    """Return the report's opening sentences, the headline first.

    Args:
        read_ground_truth: Strategies that choose by the true masks. They are reported apart, and never as winners.
    """
    baseline, leads, seeds = comparison.baseline, comparison.leads(), len(comparison.seeds)
    usable = {name: lead for name, lead in leads.items() if name not in read_ground_truth}
    if usable:
        lines = _winners_and_losers(comparison, usable, others_win=any(lead.is_better for lead in leads.values()))
    elif leads:
        lines = [f"No strategy that an annotator can use was compared with {baseline}."]
    else:
        lines = [f"Only {baseline} was run, so there is nothing to compare it with."]

    for name in (name for name in comparison.curves if name in read_ground_truth):
        line = f"{name} reads the ground truth to choose, so it cannot be used on unlabelled images."
        lines.append(f"{line} Its lead over {baseline} is {_points(leads[name])}." if name in leads else line)
    if leads and baseline != "random":
        lines.append(f"random was not run, so {baseline} is the baseline.")
    if leads and seeds < ENOUGH_SEEDS:
        lines.append(f"With {seeds} seed(s), little can be told from chance. Run at least {ENOUGH_SEEDS}.")
    if comparison.left_out_runs:
        lines.append(
            f"{comparison.left_out_runs} run(s) are left out, as their seed is not finished for every strategy."
        )
    return lines


def _winners_and_losers(comparison: Comparison, leads: Mapping[str, Lead], *, others_win: bool) -> list[str]:
    baseline = comparison.baseline
    better = [name for name, lead in leads.items() if lead.is_better]
    worse = [name for name, lead in leads.items() if lead.is_real and not lead.is_better]
    best = better[0] if better else next(iter(leads))
    lead = leads[best]

    if better:
        lines = [
            f"{_listed(better)} {'beats' if len(better) == 1 else 'beat'} {baseline}, by more than chance explains."
        ]
        lines.append(f"The largest such lead is that of {best}: {_points(lead)}.")
    else:
        nothing = "Nothing that an annotator can use" if others_win else "Nothing"
        lines = [f"{nothing} beats {baseline} by more than chance explains."]
        if lead.estimate.mean > 0:
            wins = f"It was ahead in {comparison.wins(best, baseline)} of {len(comparison.seeds)} seed(s)."
            lines.append(f"The largest lead is that of {best}: {_points(lead)}. {wins}")
        else:
            lines.append(f"No strategy that an annotator can use is ahead of {baseline} even on average.")
    if worse:
        lines.append(f"{_listed(worse)} {'is' if len(worse) == 1 else 'are'} worse than {baseline}.")
    return lines


def _points(lead: Lead) -> str:
    mean, margin = 100 * lead.estimate.mean, 100 * lead.estimate.margin
    interval = f" (95% interval {mean - margin:+.1f} to {mean + margin:+.1f}; corrected p = {lead.p:.2g})"
    return f"{mean:.1f} points of Dice, averaged over the budget" + ("" if math.isnan(margin) else interval)


def _listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
