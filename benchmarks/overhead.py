"""What the server adds to a round, and what a strategy adds to a run, from a finished benchmark's timings.

python benchmarks/overhead.py benchmarks/results/paper-heart-by-patient
"""

import argparse
from pathlib import Path

from nextslice.benchmark.results import RUN, Results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="a benchmark's --out")
    timings = Results(parser.parse_args().folder).table("timings", *RUN, "start_up", "wall", "train", "score")
    rounds = timings[timings["round"] > 0]  # round 0 is the start, which all strategies share
    overhead = rounds["wall"] / (rounds["train"] + rounds["score"]) - 1
    print(f"Server and HTTP add {overhead.median():.1%} to a round's training and scoring (median of {len(rounds)})")
    runs = rounds.groupby(RUN)[["start_up", "wall", "evaluate"]].sum()
    runs["whole"] = runs.sum(axis=1)
    for strategy in runs.index.unique("strategy"):
        own = runs.loc[strategy]
        line = f"{strategy}: start-up {own['start_up'].median():.0f} s, whole run {own['whole'].median():.0f} s"
        if "random" in runs.index and strategy != "random":
            ratios = (own / runs.loc["random"]).median()
            line += f"; {ratios['whole']:.2f} × random's, and its rounds alone {ratios['wall']:.2f} ×"
        print(f"{line} (medians over {len(own)} runs)")


if __name__ == "__main__":
    main()
