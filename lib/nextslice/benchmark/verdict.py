"""The comparison in plain words."""

import math

from nextslice.benchmark.comparison import ENOUGH_SEEDS, Comparison, Lead


def verdict(comparison: Comparison) -> list[str]:
    """The headline first."""
    baseline, leads, seeds = comparison.baseline, comparison.leads(), len(comparison.seeds)
    if not leads:
        return [f"Only {baseline} was run, so there is nothing to compare it with."]
    better = [name for name, lead in leads.items() if lead.is_real and lead.estimate.mean > 0]
    worse = [name for name, lead in leads.items() if lead.is_real and lead.estimate.mean < 0]
    best = better[0] if better else next(iter(leads))
    lead = leads[best]

    if better:
        lines = [f"{_listed(better)} beat{'s' * (len(better) == 1)} {baseline}, by more than chance explains."]
        lines.append(f"The largest such lead is that of {best}: {_points(lead)}.")
    else:
        lines = [f"Nothing beats {baseline} by more than chance explains."]
        if lead.estimate.mean > 0:
            wins = f"It was ahead in {comparison.wins(best, baseline)} of {seeds} seed(s)."
            lines.append(f"The largest lead is that of {best}: {_points(lead)}. {wins}")
        else:
            lines.append(f"No strategy is ahead of {baseline} even on average.")
    if worse:
        lines.append(f"{_listed(worse)} {'is' if len(worse) == 1 else 'are'} worse than {baseline}.")
    if baseline != "random":
        lines.append(f"random was not run, so {baseline} is the baseline.")
    if seeds < ENOUGH_SEEDS:
        lines.append(f"With {seeds} seed(s), little can be told from chance. Run at least {ENOUGH_SEEDS}.")
    if comparison.left_out_runs:
        lines.append(
            f"{comparison.left_out_runs} run(s) are left out, as their seed is not finished for every strategy."
        )
    return lines


def _points(lead: Lead) -> str:
    mean, margin = 100 * lead.estimate.mean, 100 * lead.estimate.margin
    interval = f" (95% interval {mean - margin:+.1f} to {mean + margin:+.1f}; corrected p = {lead.p:.2g})"
    return f"{mean:.1f} points of Dice, averaged over the budget" + ("" if math.isnan(margin) else interval)


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
