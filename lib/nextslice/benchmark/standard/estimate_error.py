"""How well the server's estimate of Dice, and its advice, predicted the held-out Dice."""

import pandas as pd

from nextslice.benchmark.results import RUN


def estimate_error(results: pd.DataFrame) -> pd.DataFrame:
    """Return the mean errors for each strategy that had estimates.

    An expected gain counts only where the very next round was evaluated. `forgone` is the Dice that a run still
    gained after it was first told to stop.
    """
    if "estimated_dice" not in results:
        return pd.DataFrame()
    rows = results.sort_values([*RUN, "round"])
    runs = rows.groupby(RUN)
    gained = (runs["dice"].shift(-1) - rows["dice"]).where(runs["round"].shift(-1) == rows["round"] + 1)
    rows = rows.assign(
        bias=rows["estimated_dice"] - rows["dice"],
        expected=rows["expected_gain"].where(gained.notna()),
        gained=gained.where(rows["expected_gain"].notna()),
        forgone=runs["dice"].transform("last") - rows["dice"],
    )
    rows = rows.assign(error=rows["bias"].abs(), gain_error=(rows["expected"] - rows["gained"]).abs())
    errors = rows.groupby("strategy")[["error", "bias", "gain_error", "expected", "gained"]].mean()
    first_stops = rows[rows["stop"]].groupby(RUN).first().groupby("strategy")
    stops = first_stops.agg(stops=("round", "size"), stop_at=("labelled_slices", "mean"), forgone=("forgone", "mean"))
    return errors.dropna(subset="error").join(stops).fillna({"stops": 0})
