"""The public surface, over HTTP."""

import json
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from monailabel.client import MONAILabelClient

from tests.helpers import eventually, reoriented


def test_info_has_what_the_viewers_read(shared):
    info = shared.http.get("/info/").json()
    assert info["labels"] == ["organ", "lesion"]
    assert next(iter(info["strategies"])) == "default"
    assert {"random", "entropy", "umap", "entropy-umap", "typiclust"} <= info["strategies"].keys()
    assert info["scoring"].keys() == {"entropy", "umap", "entropy-umap"}
    assert info["models"]["segmentation"]["labels"] == {"organ": 1, "lesion": 2}
    assert info["datastore"]["total"] == shared.client.status().total_slices
    assert "config" not in info
    assert len(shared.http.get("/datastore/?output=all").json()["objects"]) == 6
    assert "/nextslice/status" in shared.http.get("/openapi.json").json()["paths"]


def test_monai_labels_own_client_does_the_job_as_slicer_would(trained, tmp_path):
    client = MONAILabelClient(trained.client.url, str(tmp_path), "user-xyz")
    sample = client.next_sample("default", {})
    index, (truth, affine) = sample["slices"][0], trained.truth(sample["volume"])
    assert f"slice {index}" in sample["PatientID"]
    image = trained.http.get("/datastore/image", params={"image": sample["id"]}).content
    assert image == (trained.studies / f"{sample['volume']}.nii.gz").read_bytes()

    file, params = client.infer("segmentation", sample["id"], {"result_extension": ".nrrd", "result_dtype": "uint8"})
    assert params["label_names"] == {"organ": 1, "lesion": 2}
    mask = sitk.GetArrayFromImage(sitk.ReadImage(file)).T.astype(np.int16)
    mask[:, :, index] = truth[:, :, index]
    # The slices come back reversed, and the segments in another order.
    upload = reoriented(np.array([0, 2, 1], np.int16)[mask], affine, np.array([[0, 1], [1, 1], [2, -1]]))
    nib.save(nib.Nifti1Image(*upload), tmp_path / "label.nii.gz")
    names = [{"name": "lesion", "idx": 2}, {"name": "organ", "idx": 3}]
    reply = client.save_label(sample["id"], str(tmp_path / "label.nii.gz"), params={"label_info": names})

    assert (reply["confirmed"], reply["confirmed_slices"], reply["draft_slices"]) == ([index], 1, 0)
    stored = nib.load(client.download_label(sample["volume"], "final"))
    assert np.array_equal(stored.affine, affine)
    assert np.array_equal(stored.dataobj[:, :, index], truth[:, :, index])


def test_the_wrong_slice_gets_a_409_that_names_the_right_one(shared):
    sample = shared.client.next_sample("random")
    (truth, affine), drafts = shared.truth(sample.volume), shared.client.status().draft_slices
    mask = np.zeros_like(truth)
    mask[:3, :3, sample.slices[0] - 1] = 1
    reply = shared.put(sample.id, mask, affine)
    assert reply.status_code == 409
    assert f"slice {sample.slices[0]} of {sample.volume}" in reply.json()["detail"]
    assert shared.client.status().draft_slices == drafts + 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mask": b""}, "mask.nii cannot be a label of phantom_02: it is empty"),
        ({"mask": b"junk" * 200}, "damaged"),
        ({"name": "mask.txt"}, "mask.txt is not a"),
        ({"affine": np.eye(4)}, "its spacing is 1 × 1 × 1 mm"),
        ({"label_info": [{"name": "spleen"}]}, "unknown class 'spleen'"),
        ({"label_info": [{"name": "lesion", "idx": 2}, {"name": "organ", "idx": 1}]}, "contradict"),
        ({"label_info": "organ"}, "The field label_info should be a valid array."),
        ({"slices": [-1]}, "slices names -1"),
        ({"slices": "3"}, "list of slice numbers"),
        ({"tag": "original"}, "its tag is 'original'"),
    ],
)
def test_a_bad_upload_names_the_cause_and_changes_nothing(shared, change, cause):
    mask, affine = shared.truth("phantom_02")
    shared.put("phantom_02", mask, affine, slices=[8]).raise_for_status()
    before = shared.http.get("/datastore/label/info?label=phantom_02").json(), shared.final("phantom_02").tobytes()
    reply = shared.put("phantom_02", **{"mask": mask, "affine": affine} | change)
    assert reply.status_code == 400
    assert cause in reply.json()["detail"]
    assert "Nothing was saved" in reply.json()["detail"]
    assert before == (
        shared.http.get("/datastore/label/info?label=phantom_02").json(),
        shared.final("phantom_02").tobytes(),
    )
    assert not any(path.is_file() for path in (shared.folder / "state/transfer").rglob("*"))


@pytest.mark.parametrize(
    ("call", "listed"),
    [
        ("POST /activelearning/best", "entropy-umap"),
        ("POST /infer/best?image=phantom_01", "segmentation"),
        ("POST /train/best", "segmentation"),
        ("POST /scoring/best", "entropy-umap"),
        ("GET /datastore/image?image=best", "phantom_01"),
        ("GET /nextslice/rounds/99", "0 to"),
    ],
)
def test_an_unknown_name_lists_the_known_ones(shared, call, listed):
    reply = shared.http.request(*call.split())
    assert reply.status_code == 404
    assert listed in reply.json()["detail"]


def test_inference_never_makes_a_label(trained):
    before = trained.client.status()
    form = {"params": json.dumps({"save_label": True, "label_tag": "final"})}
    trained.client.call("POST", "/infer/segmentation?image=phantom_06", data=form)
    assert trained.client.status() == before


def test_an_uploaded_image_is_predicted_and_embedded_but_not_added(trained):
    path, before = trained.studies / "phantom_03.nii.gz", trained.client.status()
    shape = nib.load(path).shape
    assert trained.client.infer(path).shape == shape
    upload = {"data": {"params": '{"embed": true}'}, "files": {"file": (path.name, path.read_bytes())}}
    about = trained.client.call("POST", "/infer/segmentation?output=json", **upload).json()
    assert np.shape(about["embedding"]) == (shape[2], 2)
    scored = [s for s in trained.http.get("/scoring/entropy").json()["scores"] if s["volume"] == "phantom_03"]
    assert [about["entropy"][s["slice"]] for s in scored] == pytest.approx([s["entropy"] for s in scored], rel=1e-3)
    assert trained.client.status() == before


def test_nobody_waits_for_a_round_and_it_can_be_stopped(trained):
    client, http = trained.client, trained.http
    number = client.status().round
    task = client.call("POST", "/train/segmentation", json={"steps": 10**7}).json()
    try:
        assert client.call("POST", "/train/").json()["id"] == task["id"]
        eventually(lambda: http.get("/info/").json()["train_stats"]["segmentation"]["stage"] == "training")
        stats = http.get("/info/").json()["train_stats"]["segmentation"]
        assert 0 < stats["epoch"] < stats["total_epochs"]
        assert "total_time" not in stats

        with ThreadPoolExecutor(8) as annotators:
            samples = list(annotators.map(client.next_sample, ["default"] * 8))
        assert len({(sample.volume, sample.slices) for sample in samples}) == 8
        assert {sample.strategy_used for sample in samples} - {"audit"} == {"entropy-cover"}
        assert any("used up" in sample.reason for sample in samples)
        assert client.infer(samples[0].id).shape == trained.truth(samples[0].volume)[0].shape
        trained.answer(samples[0])
        assert http.get("/train/?check_if_running=true").json()["status"] == "RUNNING"
    finally:
        stopped = client.call("DELETE", "/train/").json()
    assert stopped["details"][-1]
    assert client.wait().round == number
    assert http.get("/train/").json()["status"] == "STOPPED"
    assert http.get("/train/?check_if_running=true").status_code == 404
