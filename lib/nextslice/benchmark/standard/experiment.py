"""The standard benchmark, put together."""

from nextslice.benchmark.experiment import Experiment
from nextslice.benchmark.protocol import FOREGROUND_RANDOM
from nextslice.benchmark.standard import jobs, report
from nextslice.benchmark.standard.protocol import StandardProtocol

STANDARD = Experiment(
    protocol=StandardProtocol,
    start=jobs.start,
    run=jobs.run,
    ceiling=jobs.ceiling,
    start_table="results",
    read_results=report.read_results,
    report=report.parts,
    template="standard/report.html",
    read_ground_truth=(FOREGROUND_RANDOM,),
)
