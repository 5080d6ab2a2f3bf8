"""An annotator's whole job in the stock Slicer plugin."""

import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nextslice.cli import main
from nextslice.images.guide import GUIDE
from tests.dicom_files import write_series
from tests.helpers import AFFINE, ORIENTATIONS, drawn, eventually, noise, reoriented, save
from tests.servers import QUICK, Server

Slicer = pytest.importorskip("tests.viewers.slicer_app").Slicer

SHAPE = (20, 16, 6)
OBLIQUE = nib.affines.from_matvec(Rotation.from_euler("xz", [20, 10], degrees=True).as_matrix()) @ AFFINE
KINDS = {
    "plain": lambda folder, voxels: save(folder / "a.nii.gz", voxels),
    "left-handed": lambda folder, voxels: save(folder / "a.nii.gz", voxels, AFFINE @ np.diag([1, 1, -1, 1])),
    "oblique float": lambda folder, voxels: save(folder / "a.nii", voxels.astype(np.float32) / 7, OBLIQUE),
    "permuted": lambda folder, voxels: save(folder / "a.nii.gz", *reoriented(voxels, AFFINE, ORIENTATIONS[29])),
    "dicom": lambda folder, voxels: write_series(folder / "series", voxels, OBLIQUE),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slicer")
    (folder / "images").mkdir()
    with Server(folder, QUICK | {"strategy": "random", "auto_train": False}) as server:
        yield server


@pytest.fixture
def open_sample(server, tmp_path, request):
    """Slicer, on a sample from a new volume that is the only one in the pool."""

    def start(kind="plain", *, run=True, **settings):
        server.replace_images(lambda folder: KINDS[kind](folder, noise(list(request.node.name.encode()), SHAPE)))
        app = Slicer(server.client.url, tmp_path, **settings)
        sample = app.next_sample(run=run)
        assert not app.errors
        return app, sample

    return start


def plane(app, server, sample, offset=0):
    """The requested slice on Slicer's own grid, found through world space."""
    to_file = np.linalg.solve(server.image(sample["volume"]).layout.grid.matrix, app.affine)
    indices = np.rint(nib.affines.apply_affine(to_file, np.moveaxis(np.indices(app.voxels().shape), 0, -1)))
    return indices[..., sample["axis"]] == (sample["slices"][0] + offset) % SHAPE[2]


@pytest.mark.parametrize("settings", [{}, {"fileExtension": ".seg.nrrd", "is_remote": True}], ids=["nii", "seg.nrrd"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_slice_is_stored_as_it_was_drawn_and_comes_back(server, open_sample, kind, settings):
    app, sample = open_sample(kind, **settings)
    assert f"slice {sample['slices'][0]} " in app.volume.GetName()
    assert app.segments == ["organ", "lesion", GUIDE]
    guide_mm, requested = app.points_of(GUIDE), plane(app, server, sample)
    to_file = np.linalg.inv(server.image(sample["volume"]).layout.grid.matrix)
    assert set(np.rint(nib.affines.apply_affine(to_file, guide_mm))[:, sample["axis"]]) == set(sample["slices"])

    # Drawn by intensity, which ties the mask to the anatomy however the axes are ordered. It reaches every edge.
    low, high = np.quantile(app.voxels(), [0.3, 0.7], method="nearest")
    organ, lesion = requested & (app.voxels() < low), requested & (app.voxels() > high)
    app.paint("organ", organ)
    app.paint("lesion", lesion)
    app.widget.onSaveLabel()
    assert not app.errors
    image, stored = server.image(sample["volume"]).voxels[0], server.final(sample["volume"])
    on_slice = np.indices(image.shape)[sample["axis"]] == sample["slices"][0]
    assert np.array_equal(stored, on_slice * ((image < low) + 2 * (image > high)))

    assert app.next_sample()["slices"] != sample["slices"]
    assert np.array_equal(app.segment("organ"), organ)
    assert np.array_equal(app.segment("lesion"), lesion)


@pytest.mark.parametrize("settings", [{}, {"fileExtension": ".seg.nrrd"}], ids=["nii", "seg.nrrd"])
def test_a_blank_slice_is_an_answer(server, open_sample, settings):
    app, sample = open_sample(**settings)
    app.widget.onSaveLabel()
    assert not app.errors
    assert not server.final(sample["volume"]).any()
    assert server.client.status().confirmed_slices == 1


def test_a_blank_answer_whose_mask_was_never_loaded_is_queried_once(server, open_sample):
    app, _ = open_sample(run=False)
    assert GUIDE not in app.segments
    app.widget.onSaveLabel()
    assert "Press Run" in app.errors.pop()
    assert server.client.status().confirmed_slices == 0
    app.widget.onSaveLabel()
    assert (app.errors, server.client.status().confirmed_slices) == ([], 1)


def test_with_auto_run_on_next_sample_alone_loads_the_mask(open_sample):
    assert GUIDE in open_sample(run=False, autoRunSegmentationOnNextSample=True)[0].segments


def test_a_colleagues_answer_is_not_replaced_until_it_has_been_loaded(server, open_sample):
    app, sample = open_sample()
    theirs = np.zeros(SHAPE, np.uint8)
    theirs[:3, :3, sample["slices"]] = 2
    server.put(sample["volume"], theirs, AFFINE, slices=sample["slices"], client_id="bo")
    app.paint("organ", plane(app, server, sample))
    app.widget.onSaveLabel()
    assert f"bo has labelled slice {sample['slices'][0]}" in app.errors.pop()
    assert np.array_equal(server.final(sample["volume"]), theirs)

    app.widget.onClickSegmentation()
    app.paint("lesion", plane(app, server, sample))
    app.widget.onSaveLabel()
    assert not app.errors
    assert (server.final(sample["volume"])[:, :, sample["slices"]] == 2).all()


def test_mask_values_do_not_mix_up_slicers_segments(server, open_sample):
    def set_value(value):
        main(
            [
                "classes",
                "set",
                str(server.studies),
                "organ",
                "--value",
                value,
                "--state-dir",
                str(server.folder / "state"),
            ]
        )

    set_value("4")
    try:
        app, sample = open_sample()
        app.paint("organ", organ := plane(app, server, sample))
        app.widget.onSaveLabel()
        assert set(np.unique(server.final(sample["volume"]))) == {0, 4}
        app.next_sample()
        assert np.array_equal(app.segment("organ"), organ)
    finally:
        set_value("1")


@pytest.mark.parametrize("shape", [(*SHAPE, 2), SHAPE[:2]], ids=["channels", "numbered frames"])
def test_nifti_files_with_channels_and_numbered_flat_ones_go_through(server, tmp_path, shape):
    server.replace_images(lambda folder: [save(folder / f"xray_00{n}.nii", noise([n, *shape], shape)) for n in (1, 2)])
    app = Slicer(server.client.url, tmp_path)
    sample = app.next_sample()
    image = server.image(sample["volume"]).voxels[0]
    shown = app.voxels().reshape(-1, *image.shape)[0]
    app.paint("organ", (shown > 500) & (on_slice := np.indices(image.shape)[2] == sample["slices"][0]))
    app.widget.onSaveLabel()
    assert not app.errors
    assert np.array_equal(server.final(sample["volume"]), on_slice & (image > 500))


def test_a_volume_that_was_opened_by_hand_is_told_what_to_do(server, open_sample):
    app, _ = open_sample()
    for session in (True, False):
        app.widget.onUploadImage(init_sample=False, session=session)
        assert "Copy this one there" in app.errors.pop()
    for call, word in (("PUT /datastore/updatelabelinfo", "Reviewer"), ("POST /infer/wsi_v2/segmentation", "QuPath")):
        assert word in server.http.request(*call.split()).json()["detail"]


def test_deleting_a_segment_does_not_renumber_the_others(server, open_sample):
    app, sample = open_sample()
    app.paint("lesion", plane(app, server, sample))
    app.segmentation.RemoveSegment("organ")
    app.widget.onSaveLabel()
    assert set(np.unique(server.final(sample["volume"]))) == {0, 2}


def test_drawing_on_the_wrong_slice_is_told_and_kept(server, open_sample):
    app, sample = open_sample("left-handed")
    app.paint("organ", wrong := plane(app, server, sample, offset=1))
    app.widget.onSaveLabel()
    assert f"The request is for slice {sample['slices'][0]}" in app.errors.pop()
    app.paint("organ", np.zeros_like(wrong))
    app.widget.onClickSegmentation()
    assert np.array_equal(app.segment("organ"), wrong)


def test_training_shows_progress_and_stops(server, open_sample):
    app, sample = open_sample()
    assert not app.ui.trainingButton.enabled
    app.paint("organ", plane(app, server, sample))
    app.widget.onSaveLabel()
    assert app.ui.trainingButton.enabled
    app.widget.onTraining()
    server.client.wait()
    app.widget.timer = app.widget.timer or app.ui.timer
    app.widget.monitorTraining()
    assert (app.ui.trainingProgressBar.value, server.client.status().round) == (100, 1)

    server.client.call("POST", "/train/", json={"steps": 10**7})
    eventually(lambda: server.client.status().activity.startswith("Training"))
    app.widget.fetchInfo()
    app.widget.monitorTraining()
    assert 1 < app.ui.trainingProgressBar.value < 100
    assert app.ui.stopTrainingButton.enabled
    app.widget.onStopTraining()
    assert (server.client.wait().round, server.http.get("/train/").json()["status"]) == (1, "STOPPED")

    # The model's prediction comes back unchanged on the other slices, and is not taken for anyone's work.
    app.next_sample()
    app.widget.onSaveLabel()
    assert not app.errors
    assert (server.client.status().confirmed_slices, server.client.status().draft_slices) == (2, 0)


def test_a_case_is_signed_once_its_mask_has_been_loaded(server, tmp_path):
    server.replace_images(lambda folder: KINDS["left-handed"](folder, noise(77, SHAPE)))
    app = Slicer(server.client.url, tmp_path)
    app.widget.ui.strategyBox.currentText = "sign-off"
    name = app.next_sample(run=False)["volume"]
    server.put(name, drawn(2, shape=SHAPE), server.image(name).layout.grid.matrix, slices=[2], client_id="bo")
    app.widget.onSaveLabel()
    assert "was not signed" in app.errors.pop()
    app.widget.onClickSegmentation()
    app.paint("organ", app.voxels() > 500)
    app.paint("lesion", app.voxels() < 100)
    app.widget.onSaveLabel()
    [row] = server.http.get("/nextslice/case-list").json()["cases"]
    assert (app.errors, row["state"]) == ([], "signed")
    assert np.array_equal(server.final(name), (noise(77, SHAPE) > 500) + 2 * (noise(77, SHAPE) < 100))
