"""A simulated annotator works through the real server, and Dice is printed round by round."""

import contextlib
import tempfile
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from nextslice.benchmark.annotator import SimulatedAnnotator
from nextslice.benchmark.cases import Case, lay_out, pair
from nextslice.benchmark.client import Client
from nextslice.benchmark.evaluation import Evaluator
from nextslice.benchmark.local_server import LocalServer, free_port
from nextslice.benchmark.splits import hold_out
from nextslice.cli.demo.phantoms import CLASSES, write_phantoms

PHANTOMS = 20
BATCH_SIZE = 4
STEPS = 50
"""Fewer than the recipe's, since phantoms are quick to learn."""


def demo(*, rounds: int, port: int, stay: bool) -> None:
    """Generate phantoms in a temporary folder, serve them, and have a simulated annotator label them.

    Args:
        port: The server's port, if it is free.
        stay: Keep the server up afterwards, until Ctrl-C.
    """
    console = Console(highlight=False, markup=False, soft_wrap=True)
    with tempfile.TemporaryDirectory(prefix="nextslice-demo-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        write_phantoms(folder, PHANTOMS)
        pool, held_out = hold_out(pair(folder / "images", folder / "labels", CLASSES))
        console.print(
            f"Generated {PHANTOMS} phantoms: {len(pool)} to label, {len(held_out)} held out. Starting the server."
        )
        conf = {"labels": ",".join(CLASSES), "state_dir": folder / "state", "batch_size": BATCH_SIZE, "steps": STEPS}
        conf["network"] = "unet"  # so that it downloads nothing
        with LocalServer(lay_out(pool, folder / "phantoms"), conf, log=folder / "log", port=free_port(port)) as server:
            console.print(f"Point a browser at {server.client.url}/nextslice/ to watch.\n")
            _annotate(server.client, pool, Evaluator(server.client, held_out, folder / "held_out"), rounds, console)
            if not stay:
                console.print("\nDone. Run it in a terminal, or with --stay, to keep the server up.")
                return
            console.print(
                f"\nThe server stays up at {server.client.url}/nextslice/. Ctrl-C ends it and deletes the phantoms."
            )
            console.print(f"Your turn. Label the next slice at {server.client.url}/nextslice/label/")
            with contextlib.suppress(KeyboardInterrupt):
                server.process.wait()


def _annotate(client: Client, pool: list[Case], evaluator: Evaluator, rounds: int, console: Console) -> None:
    annotator = SimulatedAnnotator(client, pool)
    columns = (
        SpinnerColumn(),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    with Progress(*columns, console=console) as progress:
        bar = progress.add_task("", total=rounds * BATCH_SIZE)
        for _ in range(rounds):
            used = set()
            for _ in range(BATCH_SIZE):
                if sample := annotator.label_next():
                    used.add(sample.strategy)
                    progress.update(bar, advance=1, description=f"Simulated annotator: {sample.volume}")
            status = client.wait(lambda status: progress.update(bar, description=status.activity))
            console.print(
                f"Round {status.round}: {status.confirmed_slices:2d} of {status.total_slices} slices labelled, "
                f"held-out Dice {evaluator.dice():.3f}  (chosen by {', '.join(sorted(used))})"
            )
        progress.update(bar, description="slices labelled by the simulated annotator")
