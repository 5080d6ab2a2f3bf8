"""DEAL's benchmark, put together."""

from nextslice.benchmark.deal import jobs, report
from nextslice.benchmark.deal.protocol import DealProtocol
from nextslice.benchmark.deal.variants import MASKS_ONLY, SERVED
from nextslice.benchmark.experiment import Experiment

DEAL = Experiment(
    protocol=DealProtocol,
    start=jobs.start,
    run=jobs.run,
    ceiling=jobs.ceiling,
    start_table="start",
    read_results=report.read_results,
    report=report.parts,
    template="deal/report.html",
    takes_picks_from={MASKS_ONLY: SERVED},
)
