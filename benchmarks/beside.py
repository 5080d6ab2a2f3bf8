"""This checkout beside another, in one run: how soon the commands start, and what a round costs.

    git worktree add ../other 108a81f
    python benchmarks/beside.py DATA/msd_heart atrium ../other

Both use this environment's packages. The commands run on a study of one case. Rounds run in a real server on one
thread, on this CPU as it is and held to AVX2.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import pandas as pd
from options import parser_for, pool_cases
from timing import seconds

from nextslice.benchmark.cases import Case, lay_out

REPEATS = 3
AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
IMPORT_ONE = """
import sys, time
from pathlib import Path
from nextslice.benchmark.local_server import LocalServer
images, *conf = sys.argv[1:]
with LocalServer(Path(images), dict(zip(conf[::2], conf[1::2])), log=Path(images).with_name("log")) as server:
    while not server.client.status().confirmed_slices:
        time.sleep(0.1)
"""


def python(checkout: Path, *words: object, environment: dict[str, str] | None = None) -> None:
    own = os.environ | {"PYTHONPATH": str(checkout / "lib")} | (environment or {})
    subprocess.run([sys.executable, *map(str, words)], check=True, stdout=subprocess.DEVNULL, env=own)


def commands(checkout: Path, case: Case, folder: Path) -> dict[str, float]:
    images = lay_out([case], folder / "images")
    (folder / "labels").mkdir()
    shutil.copy(case.masks[0].path, folder / "labels")
    conf = {"labels": ",".join(case.classes), "import_labels": folder / "labels", "state_dir": folder / "state"}
    python(checkout, "-c", IMPORT_ONE, images, *(word for each in conf.items() for word in each), "auto_train", "false")
    study = [images, "--state-dir", folder / "state"]
    outs = (folder / f"out-{number}" for number in count())
    words = {
        "check": lambda: ["check", *study],
        "classes": lambda: ["classes", "list", *study],
        "export": lambda: ["export", *study, "--masks", "confirmed", "--out", next(outs)],
        "inspect": lambda: ["inspect", images, "--sheet", folder / "sheet.png"],
    }
    return {
        f"nextslice {name}": statistics.median(
            seconds(partial(python, checkout, "-m", "nextslice", *of())) for _ in range(REPEATS)
        )
        for name, of in words.items()
    }


def rounds(checkout: Path, data: Path, classes: str, out: Path, environment: dict[str, str]) -> list[float]:
    """Return the seconds of the first round and of the second."""
    words = ["--images", data / "images", "--labels", data / "labels", "--classes", classes, "--out", out]
    words += ["--strategies", "entropy-cover", "--seeds", "1", "--rounds", "1", "--no-ceiling", "--jobs", "1"]
    python(checkout, "-m", "nextslice", "benchmark", *words, "--conf", "device", "cpu", environment=environment)
    timings = pd.read_csv(out / "timings.csv")
    return (timings["train"] + timings["score"]).tolist()


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--no-rounds", action="store_true")
    arguments = parser.parse_args()
    case = pool_cases(arguments.data, arguments.classes)[0]
    table = {}
    for name, checkout in {"this": Path(__file__).parents[1], "other": arguments.other.resolve()}.items():
        with tempfile.TemporaryDirectory() as folder:
            table[name] = commands(checkout, case, Path(folder))
            for cpu, environment in () if arguments.no_rounds else (("as it is", {}), ("AVX2", AVX2)):
                first, second = rounds(checkout, arguments.data, arguments.classes, Path(folder, cpu), environment)
                table[name] |= {f"first round, {cpu}": first, f"second round, {cpu}": second}
    print(pd.DataFrame(table).assign(ratio=lambda each: each["this"] / each["other"]).round(2).to_string())


if __name__ == "__main__":
    main()
