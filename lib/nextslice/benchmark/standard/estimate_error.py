"""How well the server's estimate of Dice, and its advice, predicted the held-out Dice."""

import numpy as np
import pandas as pd

from nextslice.benchmark.results import CURVE, RUN

COLUMNS = [*CURVE, "dice", "estimated_dice", "low", "high", "expected_gain", "stop"]


def estimate_error(results: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each strategy that had estimates.

    `first_at` is the most labels that a run needed for its first estimate. An expected gain counts only where the
    very next round was evaluated. `forgone` is the most Dice that a run gained between being first told to stop and
    twice those labels, among the `doubled` runs that went so far.
    """
    if "estimated_dice" not in results:
        return pd.DataFrame()
    rows = results.sort_values([*RUN, "round"]).reindex(columns=COLUMNS)
    runs = rows.groupby(RUN)
    gained = (runs["dice"].shift(-1) - rows["dice"]).where(runs["round"].shift(-1) == rows["round"] + 1)
    rows = rows.assign(expected=rows["expected_gain"].where(gained.notna()))
    rows = rows.assign(gained=gained.where(rows["expected_gain"].notna()))
    gains = rows.groupby("strategy")[["expected", "gained"]].mean()
    firsts = rows["labelled_slices"].where(rows["estimated_dice"].notna(), np.inf).groupby([rows[c] for c in RUN]).min()

    stops = rows[rows["stop"].eq(True)].groupby(RUN, as_index=False).first()[[*RUN, "labelled_slices", "dice"]]
    later = stops.merge(rows[[*RUN, "labelled_slices", "dice"]], on=RUN, suffixes=("", "_later"))
    later = later[later["labelled_slices_later"] >= 2 * later["labelled_slices"]].groupby(RUN).first()
    forgone = (later["dice_later"] - later["dice"]).groupby("strategy").agg(doubled="size", forgone="max")
    told = stops.groupby("strategy")["labelled_slices"].agg(stops="size", stop_at="mean")
    table = errors(rows, "strategy").join(firsts.groupby("strategy").max().rename("first_at"))
    return table.join(gains).join(told).join(forgone).fillna({"stops": 0, "doubled": 0})


def errors(table: pd.DataFrame, by: str) -> pd.DataFrame:
    """Compare `estimated_dice` and its range with `dice`, over the rows that have both, for each value of `by`."""
    rows = table.reindex(columns=[by, "dice", "estimated_dice", "low", "high"])
    rows = rows.dropna(subset=["dice", "estimated_dice"])
    bias, width = rows["estimated_dice"] - rows["dice"], rows["high"] - rows["low"]
    is_held = rows["dice"].between(rows["low"], rows["high"]).astype(float).where(width.notna())
    return (
        rows.assign(bias=bias, error=bias.abs(), held=is_held, width=width)
        .groupby(by)
        .agg(
            rounds=("bias", "size"),
            error=("error", "mean"),
            bias=("bias", "mean"),
            too_high=("bias", "max"),
            held=("held", "mean"),
            width=("width", "mean"),
        )
    )
