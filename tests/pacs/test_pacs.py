"""A real Orthanc that holds the real series, and a made-up study with several series."""

import subprocess

import numpy as np
import pydicom
import pytest

from nextslice.cli import main
from nextslice.dataset.settings import Settings
from nextslice.errors import UserError
from nextslice.images.dicom import pacs as dicomweb
from nextslice.images.discover import discover
from nextslice.images.formats.files import read_image
from nextslice.study import Study
from tests import needs
from tests.dicom_files import write_series
from tests.helpers import AFFINE, drawn, noise
from tests.ohif.annotator import Annotator, centre, green, white
from tests.pacs import orthanc
from tests.servers import QUICK, Server

if not orthanc.is_available():
    needs.missing("Orthanc with DICOMweb, socat and unshare")

LIVER_VOXELS = 107_098
MADE_UP = [f"1.1.{number}" for number in range(5)]
SPOTTED = "1.3"


@pytest.fixture(scope="module")
def pacs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orthanc")
    pacs = orthanc.Orthanc(folder)
    pacs.start()
    for seed, uid in enumerate(MADE_UP):
        pacs.add(write_series(folder / uid, noise(seed), AFFINE, uid=uid))
    spotted = noise(9, (40, 32, 3)) // 5
    spotted[7:10, 19:22] = 1000
    pacs.add(write_series(folder / SPOTTED, spotted, AFFINE, uid=SPOTTED, PatientID="2", StudyInstanceUID="1.4"))
    yield pacs
    pacs.stop()


@pytest.fixture(autouse=True)
def login(monkeypatch):
    monkeypatch.setenv("MONAI_LABEL_DICOMWEB_USERNAME", orthanc.LOGIN[0])
    monkeypatch.setenv("MONAI_LABEL_DICOMWEB_PASSWORD", orthanc.LOGIN[1])
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_every_page_of_series_arrives_and_an_outage_loses_nothing(pacs, bench, monkeypatch):
    monkeypatch.setattr(dicomweb, "PAGE", 2)
    address = f"{pacs.url}?PatientID=1"
    assert [case.name for case in bench.open(address).store.dataset.cases] == MADE_UP
    bench.submit(MADE_UP[0], drawn(1))

    pacs.stop()
    try:
        assert "does not answer" in bench.open(address).store.pacs_cache.problem
        assert np.array_equal(bench.store.find(MADE_UP[1]).on_disk().read().voxels[0], noise(1))
        bench.submit(MADE_UP[0], drawn(2), slices=[2])
        with pytest.raises(UserError, match=f"{pacs.url} does not answer"):
            Study(address, Settings.parse({"state_dir": bench.folder / "new"}))
    finally:
        pacs.start()

    pacs.add(write_series(bench.folder / "later", noise(9), AFFINE, uid="1.2"))
    for _ in range(2):  # the second search shows that it has stopped growing
        bench.store.pacs_cache.update()
    assert bench.store.pacs_cache.problem is None
    assert bench.store.find("1.2").volume.slices == 6
    assert np.array_equal(bench.final(MADE_UP[0]), drawn(1, 2))


def test_what_is_wrong_with_an_address_is_named(pacs, bench, monkeypatch):
    with pytest.raises(UserError, match="DICOMweb root"):
        bench.open(f"{pacs.url}-typo")
    with pytest.raises(UserError, match="not in its address"):
        bench.open(pacs.url.replace("//", "//reader:s3cret@"))
    with pytest.raises(UserError, match=r"Patient,.* is no DICOM keyword"):
        bench.open(f"{pacs.url}?Patient=1")
    for query in ("access_token=s3cret", "s3cret==", "Modality=MR&s3cret=1"):
        with pytest.raises(UserError, match="A token goes in") as refusal:
            bench.open(f"{pacs.url}?{query}")
        assert "s3cret" not in str(refusal.value)
    with monkeypatch.context() as patch:
        patch.setattr(dicomweb, "MAX_SERIES", 3)
        with pytest.raises(UserError, match="Narrow its address"):
            bench.open(pacs.url)
    monkeypatch.setenv("MONAI_LABEL_DICOMWEB_PASSWORD", "wrong")
    with pytest.raises(UserError, match="HTTP 401"):
        bench.open(pacs.url)


def test_ohif_paints_on_a_series_from_the_pacs(pacs, browser, tmp_path):
    conf = QUICK | {"strategy": "random", "auto_train": False}
    page = browser.new_page(viewport={"width": 760, "height": 600})
    with page, Server(tmp_path, conf, f"{pacs.url}?SeriesInstanceUID={SPOTTED}") as server:
        annotator = Annotator(page, server.client.url)
        [index] = annotator.next_sample(brush=1)["slices"]
        annotator.drag(centre(annotator.sees(white)))
        annotator.sees(green)
        annotator.press("Submit Label")
        assert np.argwhere(server.final(SPOTTED)).tolist() == [[8, 20, index]]


@pytest.mark.parametrize(("kind", "uid"), [("dicom-seg", "1.5.1"), ("rtstruct", "1.5.2")])
def test_an_export_is_stored_comes_back_and_is_valid_dicom(pacs, bench, kind, uid):
    def export(out):
        main(["export", *study, "--format", kind, "--out", str(bench.folder / out), "--to-pacs", pacs.url])
        return pydicom.dcmread(bench.folder / out / f"{uid}.dcm")

    study = [str(bench.images), "--state-dir", str(bench.state)]
    about = {"StudyInstanceUID": f"{uid}.1", "StudyDate": "20240101", "StudyTime": "120000", "StudyID": "1"}
    write_series(bench.images / "series", noise(0), AFFINE, uid=uid, PatientID="3", PatientName="Müller^Ann", **about)
    mask = drawn(1, 2) + drawn(2)
    bench.open(labels="liver,tumour").submit(uid, mask, slices="all")
    flat = export("flat")
    main(["classes", "set", *study, "tumour", "--inside", "liver", "--code", "SCT:108369006:Neoplasm"])
    nested = export("nested")
    export("again")
    stored = pacs.rest.get(f"/dicom-web/studies/{uid}.1/instances").json()
    assert sorted(row["00080018"]["Value"][0] for row in stored) == sorted([flat.SOPInstanceUID, nested.SOPInstanceUID])

    (path := bench.folder / "fetched/file.dcm").parent.mkdir()
    for sent in (flat, nested):
        series = dicomweb.Series(sent.StudyInstanceUID, sent.SeriesInstanceUID, sent.Modality, 1)
        [fetched] = dicomweb.Pacs(pacs.url).retrieve(series)
        assert (fetched, fetched.file_meta.TransferSyntaxUID) == (sent, pydicom.uid.ExplicitVRLittleEndian)
        fetched.save_as(path)
        dump = subprocess.run([needs.program("dcmdump"), "--read-file-only", path], capture_output=True, check=True)
        assert dump.stderr == b""
        verdict = subprocess.run([needs.program("dciodvfy"), path], capture_output=True, text=True, check=False)
        assert {"Segmentation", "RTStructureSet"} & set(verdict.stderr.splitlines())
        assert [line for line in verdict.stderr.splitlines() if line.startswith("Error")] == []
    for series in pacs.rest.post("/tools/lookup", content=f"{uid}.1").json():
        pacs.rest.delete(series["Path"]).raise_for_status()
    bench.open(state_dir=bench.folder / "second", labels="liver,tumour", import_labels=path.parent)
    assert np.array_equal(bench.final(uid), mask)


def test_real_series_are_served_and_the_liver_survives_import_and_export(pacs, data, bench, monkeypatch):
    monkeypatch.setenv("MONAI_LABEL_DICOMWEB_SEARCH_FILTER", '{"Modality": "CT,MR"}')
    sources = [source for source in discover(data / "formats").sources if source.is_dicom]
    liver = data / "formats/dicom_ct_liver/seg/liver.dcm"
    pacs.add([liver, *(path for source in sources for path in source.paths)])
    series = pydicom.dcmread(liver).ReferencedSeriesSequence[0].SeriesInstanceUID

    conf = QUICK | {"labels": "lesion,liver", "import_labels": "pacs", "strategy": "random", "auto_train": False}
    with Server(bench.folder, conf, pacs.url) as server:
        assert server.client.status().skipped == []
        assert len(sources) == 3
        for source in sources:
            assert np.array_equal(server.image(source.name).voxels, read_image(source.paths).voxels)
        imported = server.final(series)
        assert np.bincount(imported.ravel())[1:].tolist() == [0, LIVER_VOXELS]

        sample = server.client.next_sample()
        blank = server.client.infer(sample.id)
        assert server.client.submit(sample.id, blank, server.image(sample.id).layout) == list(sample.slices)
        words = [
            "export",
            pacs.url,
            "--state-dir",
            str(bench.state),
            "--format",
            "dicom-seg",
            "--masks",
            "confirmed",
            "--to-pacs",
        ]
        for out in ("once", "twice"):
            main([*words, "--out", str(bench.folder / out)])

    log = server.log.read_text()
    assert not [name for name in ("Zaphod", "JANCT000", "Avasarala", "Prostate3T", orthanc.LOGIN[1]) if name in log]

    # With the original gone, a new study has only our SEG to go by. Exporting twice stored it once.
    [original] = pacs.rest.post("/tools/lookup", content=pydicom.dcmread(liver).SOPInstanceUID).json()
    pacs.rest.delete(original["Path"]).raise_for_status()
    assert len(pacs.rest.get("/dicom-web/series?Modality=SEG").json()) == 2
    bench.open(
        pacs.url,
        state_dir=bench.folder / "second",
        labels="lesion,liver",
        import_labels="pacs",
    )
    assert np.array_equal(bench.final(series), imported)
    assert list(bench.labels(sample.volume).confirmed) == list(sample.slices)
