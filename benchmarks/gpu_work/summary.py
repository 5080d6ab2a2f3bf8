"""What has been measured so far, from the tables in the output folder."""

import json
from pathlib import Path

import pandas as pd
from scipy import stats

from gpu_work.plan import FACTORS, WITHOUT_ENCODER, Plan
from nextslice.benchmark.results import RUN, Results

SEEDS = 3
LEAST_GAIN = 0.01
"""In Dice. Less would not be worth a download eight times as large, and slower rounds."""


def of(plan: Plan) -> str:
    parts = {
        "1. Speeds, and agreement with the CPU": _logs(plan.out),
        "2. The default, and a larger encoder. Seconds are of a round's training, on a shared device": _encoders(plan),
        "3. nnU-Net 2D on the same labels, for one and ten times the default's seconds": _nnunet(plan),
        "4. The papers' protocols: finished runs, and their last Dice": _papers(plan.out),
    }
    warning = ["A tiny list proves the set-up. Its figures mean nothing.\n"] if plan.is_tiny else []
    return "\n".join([*warning, *(f"{title}\n{text}\n" for title, text in parts.items() if text)])


def encoder_verdict(gains: pd.Series, wanted: int) -> str:
    """Judge each set's mean gain in Dice. The sets are the sample, as a default has to serve the next one."""
    if len(gains) < max(wanted, 2):
        return f"No verdict yet: {len(gains)} of {wanted} sets are finished."
    margin = stats.t.ppf(0.975, len(gains) - 1) * gains.sem()
    low, high = gains.mean() - margin, gains.mean() + margin
    if low > 0 and gains.mean() >= LEAST_GAIN:
        verdict = "pays"
    else:
        verdict = "does not pay" if high < LEAST_GAIN else "is not shown to pay"
    return f"The larger encoder {verdict}: Dice {gains.mean():+.3f} (95%: {low:+.3f} to {high:+.3f}) on {wanted} sets."


def _logs(out: Path) -> str:
    """The lines of each step's last attempt."""
    lines = []
    for name, first in (("1-speeds", "Python 3"), ("1-networks", "DINOv2's")):
        if (log := out / "logs" / f"{name}.log").exists():
            _, found, rest = log.read_text(errors="replace").rpartition(first)
            lines += (found + rest).splitlines() if found else []
    return "\n".join(lines)


def _last_rounds(folder: Path) -> pd.DataFrame:
    """One row for each finished run."""
    if not (folder / "results.csv").exists():
        return pd.DataFrame(columns=[*RUN, "dice"]).set_index(RUN)
    return Results(folder).table("results").groupby(RUN).tail(1).set_index(RUN)


def _encoders(plan: Plan) -> str:
    rows = {}
    for data in plan.sets:
        folders = {kind: plan.out / f"2-{kind}-{data}" for kind in ("default", "larger")}
        dice = {kind: _last_rounds(folder)["dice"] for kind, folder in folders.items()}
        row: dict[str, float] = {}
        for kind in [kind for kind in folders if len(dice[kind])]:
            seconds = Results(folders[kind]).table("timings")["train"].median()
            row |= {kind: dice[kind].mean(), f"{kind}, seeds": len(dice[kind]), f"{kind}, s": seconds}
        if row:
            gains = (dice["larger"] - dice["default"]).dropna()
            rows[data] = row | {"gain": gains.mean(), "pairs": len(gains)}
    if not rows:
        return ""
    table = pd.DataFrame.from_dict(rows, orient="index")
    counts = (table["pairs"] >= (1 if plan.is_tiny else SEEDS)) & ~table.index.isin(WITHOUT_ENCODER)
    verdict = encoder_verdict(table["gain"][counts], len(plan.sets.keys() - WITHOUT_ENCODER))
    return f"{table.round(3).to_string()}\n{verdict}"


def _nnunet(plan: Plan) -> str:
    rows: dict[str, dict[str, float]] = {}
    for data in plan.sets:
        for factor in FACTORS:
            if (file := plan.out / f"3-nnunet-{factor}x-{data}.json").exists():
                found = json.loads(file.read_bytes())
                row = rows.setdefault(data, {"default": found["default_dice"], "default, s": found["default_seconds"]})
                row |= {f"{factor}x": found["dice"], f"{factor}x, steps": found["steps"]}
    if not rows:
        return ""
    table = pd.DataFrame.from_dict(rows, orient="index")
    lines = [table.round(3).to_string()]
    for name in table.columns.intersection([f"{factor}x" for factor in FACTORS]):
        leads = (table["default"] - table[name]).dropna()
        lines.append(
            f"The default reaches nnU-Net's Dice at {name} on {(leads >= 0).sum()} of {len(leads)} sets, "
            f"with a mean lead of {leads.mean():+.3f}. Each has one seed."
        )
    return "\n".join(lines)


def _papers(out: Path) -> str:
    lines = []
    for folder in sorted(file.parent for file in out.glob("4-*/results.csv")):
        dice = _last_rounds(folder).groupby("strategy")["dice"].agg(runs="size", dice="mean")
        lines += [f"nextslice report {folder}", dice.round(3).to_string()]
    return "\n".join(lines)
