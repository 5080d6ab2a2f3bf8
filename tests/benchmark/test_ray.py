import subprocess
import sys
from pathlib import Path

from tests import needs

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def test_ray_survives_a_lost_worker_and_gives_the_same_results(finished, tmp_path):
    needs.program("unshare")
    needs.program("ip")
    if subprocess.call([*ISOLATED, "true"]) != 0:
        needs.missing("Linux namespaces, as Ray is started in no other place")
    command = finished.command(tmp_path, "--strategies", "entropy-umap,random", "--no-ceiling")
    cluster = [*ISOLATED, sys.executable, Path(__file__).with_name("ray_cluster.py")]
    assert "Killed a Ray worker" in subprocess.check_output([*cluster, *command], text=True, timeout=900)
    for name in ("results.csv", "picks.csv", "cases.csv"):
        local = (finished.out / name).read_text().splitlines()
        assert (tmp_path / name).read_text().splitlines() == [row for row in local if not row.startswith("foreground-")]
