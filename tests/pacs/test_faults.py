"""Queries, and a PACS that is busy, caps its replies, forgets series or is still receiving them."""

import hashlib
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from nextslice.benchmark.local_server import free_port
from nextslice.cli import main
from nextslice.dataset.state.paths import StudyPaths
from nextslice.errors import UserError
from nextslice.images.dicom import pacs as dicomweb
from nextslice.images.dicom.pacs_query import FILTER_VARIABLE
from tests.helpers import drawn, noise
from tests.pacs.stand_in import StandIn
from tests.servers import CHECKOUT

EVERYTHING = "?Modality=CT,MR"


@pytest.fixture
def pacs(bench, monkeypatch):
    """Patients 1 and 2 have an MR series each, and patient 3 a CT."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("XDG_DATA_HOME", str(bench.folder / "home"))
    with StandIn() as pacs:
        for n in (1, 2, 3):
            pacs.add(f"1.{n}", noise(n), PatientID=str(n), Modality="CT" if n == 3 else "MR")
        yield pacs
        pacs.shutdown()


def serve(bench, address, state_dir=None):
    return pool(bench.open(address, state_dir=state_dir))


def pool(bench, *, updates=0):
    for _ in range(updates):
        bench.store.pacs_cache.update()
    bench.study.images.rescan()
    return {case.name: case.volume.slices for case in bench.store.dataset.cases}


def test_each_query_has_a_private_state_of_its_own(pacs, bench):
    for patient in "121":
        assert serve(bench, f"{pacs.url}?PatientID={patient}") == {f"1.{patient}": 6}
    assert pacs.fetched == ["1.1", "1.2"]
    assert bench.store.folder.stat().st_mode & 0o077 == 0
    assert StudyPaths.of(f"{pacs.url}/?Modality=mr,ct&00100020=1", None).state == bench.store.folder


def test_the_state_that_0_2_0_shared_is_found_by_the_queries_that_worked_in_it(pacs, bench):
    old = bench.folder / "home/nextslice" / f"pacs-{hashlib.sha256(pacs.url.encode()).hexdigest()[:12]}"
    for patient in "12":
        serve(bench, f"{pacs.url}?PatientID={patient}", old)
        bench.submit(f"1.{patient}", drawn(int(patient)))
    bench.close()
    (old / "sources.json").unlink()
    (old / "pacs/unlisted").rename(bench.folder / "deleted")

    for patient in "12":
        assert serve(bench, f"{pacs.url}?PatientID={patient}") == {f"1.{patient}": 6}
        assert np.array_equal(bench.final(f"1.{patient}"), drawn(int(patient)))
    assert StudyPaths.of(f"{pacs.url}?PatientID=3", None).state != old


def test_the_search_filter_is_honoured_and_a_whole_pacs_is_copied_only_when_asked_for(pacs, bench, monkeypatch):
    with pytest.raises(UserError, match=r"3 series were not copied.*\?Modality=CT,MR"):
        serve(bench, pacs.url)
    assert not pacs.fetched
    monkeypatch.setenv(FILTER_VARIABLE, '{"Modality": "MR"}')
    assert list(serve(bench, pacs.url)) == ["1.1", "1.2"]
    assert list(serve(bench, f"{pacs.url}?PatientID=2")) == ["1.2"]
    monkeypatch.setenv(FILTER_VARIABLE, "Modality=MR")
    with pytest.raises(UserError, match="must be a JSON object"):
        serve(bench, pacs.url)

    monkeypatch.delenv(FILTER_VARIABLE)
    assert len(serve(bench, pacs.url + EVERYTHING)) == 3
    pacs.add("1.4", noise(4))
    assert len(serve(bench, pacs.url)) == 3
    assert "1 series were not copied" in bench.store.pacs_cache.problem


def test_copies_outlive_a_passing_fault_and_go_after_a_week(pacs, bench):
    whole, stored = serve(bench, pacs.url + EVERYTHING), pacs.series
    pacs.series = {}
    assert pool(bench, updates=5) == whole
    assert "lists no series" in bench.store.pacs_cache.problem
    pacs.series = {"1.1": stored["1.1"]}
    assert pool(bench, updates=2) == whole
    assert pool(bench, updates=1) == {"1.1": 6}
    os.utime(bench.store.folder / "pacs/unlisted/1.3_6", (0, 0))
    pool(bench, updates=1)

    pacs.series, pacs.fetched = stored, []
    assert pool(bench, updates=2) == whole
    assert (pacs.fetched, bench.store.pacs_cache.problem) == (["1.3"], None)


def test_a_series_waits_while_it_grows(pacs, bench):
    arriving, pacs.series["1.1"] = pacs.series["1.1"][1:], pacs.series["1.1"][:1]
    pacs.on_search = lambda: arriving and pacs.series["1.1"].append(arriving.pop(0))
    assert serve(bench, f"{pacs.url}?Modality=MR") == {"1.2": 6}
    assert pool(bench, updates=3) == {"1.1": 6, "1.2": 6}
    assert pacs.fetched == ["1.2", "1.1"]

    bench.submit("1.1", drawn(1))
    pacs.add("1.1", np.dstack([noise(1), noise(7)]))
    assert [pool(bench, updates=1)["1.1"] for _ in range(2)] == [6, 12]
    assert np.array_equal(bench.final("1.1"), drawn(1, shape=(12, 10, 12)))


@pytest.mark.parametrize("sign", ["warns", "ignores_offset", "round number"])
def test_a_capped_reply_is_said_and_removes_nothing(pacs, bench, monkeypatch, sign):
    whole = serve(bench, f"{pacs.url}?Modality=MR")
    pacs.cap = 1
    monkeypatch.setattr(dicomweb, "ROUND_NUMBER", 1) if sign == "round number" else setattr(pacs, sign, True)
    assert pool(bench, updates=4) == whole
    assert "lists 1 MR series, and may be capping" in bench.store.pacs_cache.problem


def test_a_busy_pacs_is_asked_again_but_not_for_ever(pacs, bench, monkeypatch):
    pacs.busy = 1
    assert len(serve(bench, pacs.url + EVERYTHING)) == 3
    monkeypatch.setattr(dicomweb, "RETRIES", 1)
    pacs.busy = 99
    assert len(serve(bench, pacs.url + EVERYTHING)) == 3
    assert "HTTP 429" in bench.store.pacs_cache.problem


def test_an_export_passes_over_the_segs_that_the_pacs_has_and_names_those_it_refuses(pacs, bench):
    def export(out):
        main(
            [
                "export",
                pacs.url,
                "--format",
                "dicom-seg",
                "--masks",
                "confirmed",
                "--to-pacs",
                "--out",
                str(bench.folder / out),
            ]
        )

    serve(bench, pacs.url + EVERYTHING)
    bench.submit("1.1", drawn(1))
    pacs.busy = 1
    export("first")
    bench.submit("1.2", drawn(2))
    bench.submit("1.3", drawn(3))
    pacs.refused = {"2"}
    with pytest.raises(SystemExit, match=r"1 could not be written:\n  1\.2: .* did not accept"):
        export("second")
    assert [each.PatientID for [each, *_] in pacs.series.values() if each.Modality == "SEG"] == ["1", "3"]


def test_a_token_in_the_address_is_refused_and_left_in_no_file(pacs, bench):
    address = f"{pacs.url}?Modality=MR&access_token=s3cret"
    with pytest.raises(SystemExit, match="A token goes in") as refusal:
        main(["serve", address, "--port", str(free_port())])
    assert "s3cret" not in str(refusal.value)

    (app := bench.folder / "app").mkdir()
    shutil.copy(CHECKOUT / "main.py", app)
    (app / "lib").symlink_to(CHECKOUT / "lib")
    words = ["--app", app, "--studies", address, "--host", "127.0.0.1", "--port", str(free_port())]
    subprocess.run([sys.executable, "-m", "monailabel.main", "start_server", *words], capture_output=True, check=False)
    assert pacs.url in (app / "logs/app.log").read_text()
    assert [path for path in bench.folder.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()] == []
