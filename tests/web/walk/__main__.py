"""Walk for some minutes, with one seed after another: python -m tests.web.walk --minutes 60 --seed 100"""

import argparse
import itertools
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.web.walk.walking import Walk


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=0, help="No new walk starts after this. With 0, one runs.")
    parser.add_argument("--seed", type=int, default=0, help="The first walk's seed.")
    parser.add_argument("--steps", type=int, default=400, help="The steps of each walk.")
    parser.add_argument("--pause", type=float, default=0, help="Seconds to rest at a change of tab, to spare the CPU.")
    options = parser.parse_args()
    start = time.monotonic()
    counts = Counter()
    failed = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for seed in itertools.count(options.seed):
            folder = Path(tempfile.mkdtemp(prefix=f"walk-{seed}-"))
            walk = Walk(browser, folder, seed)
            try:
                walk.run(options.steps, options.pause)
            except Exception:
                failed.append(seed)
                print(f"{traceback.format_exc()}Its study is kept in {folder}.")
            else:
                shutil.rmtree(folder)
            counts += walk.counts
            minutes = (time.monotonic() - start) / 60
            outcome = "FAILED" if seed in failed else "passed"
            print(f"Seed {seed} {outcome}. In {minutes:.1f} minutes: {dict(counts)}", flush=True)
            if minutes >= options.minutes:
                break
    print(f"These seeds failed: {failed}" if failed else "Nothing was found.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
