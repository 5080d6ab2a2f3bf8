"""An annotator's whole job in the stock Slicer plugin."""

import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nextslice.cli import main
from nextslice.images.masks.guide import GUIDE
from tests import needs
from tests.dicom_files import write_series
from tests.helpers import AFFINE, ORIENTATIONS, drawn, eventually, noise, reoriented, save
from tests.servers import QUICK, Server

Slicer = needs.module("tests.viewers.slicer_app").Slicer

SHAPE = (20, 16, 6)
REPLACING = "clicks-any-plane"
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
    with Server(folder, QUICK | {"strategy": "random", "auto_train": False, "questions": "auto"}, fork=True) as server:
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


def set_class(server, name, *options):
    main(["classes", "set", str(server.studies), name, *options, "--state-dir", str(server.folder / "state")])


# The clicks come first, while the shared server has no model.


@pytest.fixture
def two_blocks(server, tmp_path, request):
    """Slicer, on a volume with a bright block and a dim one on every slice. Both differ from slice to slice."""

    def start(kind):
        voxels = noise(list(request.node.name.encode()), SHAPE) // 50
        for index in range(SHAPE[2]):
            voxels[1:8, 1 : 6 + index, index] += 1000
            voxels[12:19, 8 - index : 15, index] += 500
        server.replace_images(lambda folder: KINDS[kind](folder, voxels))
        app = Slicer(server.client.url, tmp_path)
        sample = app.next_sample()
        shades, requested = app.voxels() / app.voxels().max(), plane(app, server, sample)
        return app, sample, requested & (shades > 0.9), requested & (np.abs(shades - 0.5) < 0.1)

    return start


def middle(block):
    return np.argwhere(block).mean(axis=0).round().astype(int).tolist()


def is_about(found, block):
    return not (found & ~block).any() and found.sum() >= 0.4 * block.sum()


@pytest.mark.parametrize("kind", KINDS)
def test_clicks_add_and_remove_on_their_slice_and_count_as_the_persons_edit(server, two_blocks, kind):
    app, sample, bright, dim = two_blocks(kind)
    app.click("organ", [middle(bright), middle(dim)], model=REPLACING)
    assert is_about(app.segment("organ") & ~dim, bright)
    assert is_about(app.segment("organ") & ~bright, dim)
    app.click("organ", [middle(bright), middle(dim)], [middle(dim)], model=REPLACING)
    assert is_about(app.segment("organ"), bright)
    app.click("lesion", [middle(dim)])
    assert is_about(app.segment("lesion"), dim)
    app.widget.onSaveLabel()
    assert not app.errors
    query = {"image": sample["volume"], "index": sample["slices"][0]}
    [version] = server.http.get("/nextslice/api/history", params=query).json()["versions"]
    assert version["origin"] == "drawn"
    assert set(np.unique(server.final(sample["volume"]))) == {0, 1, 2}


@pytest.mark.parametrize("kind", ["plain", "left-handed", "oblique float"])
def test_update_outlines_a_box_on_the_slice_that_is_on_screen(server, two_blocks, kind):
    app, sample, _, _ = two_blocks(kind)
    on_screen = plane(app, server, sample, offset=3) & (app.voxels() > 0.9 * app.voxels().max())
    app.update(
        "organ",
        [middle(on_screen)],
        roi=[0, 9, 0, int(np.argwhere(on_screen)[:, 1].max()) + 2, 0, 5],
        red_view_at=middle(on_screen),
    )
    assert not app.errors
    assert is_about(app.segment("organ"), on_screen)


@pytest.mark.parametrize("model", ["clicks", REPLACING])
@pytest.mark.parametrize("is_edited", [False, True])
def test_a_box_gives_a_rough_label_unless_it_is_edited(server, two_blocks, model, is_edited):
    app, sample, bright, dim = two_blocks("plain")
    [index] = sample["slices"]
    app.update("organ", [], model=model, roi=[0, 9, 0, 7 + index, index, index], red_view_at=middle(bright))
    assert is_about(app.segment("organ"), bright)
    if is_edited:
        app.paint("organ", app.segment("organ") | dim)
    app.widget.onSaveLabel()
    labels = server.http.get("/datastore/label/info", params={"label": sample["volume"]}).json()
    assert (labels["confirmed"], labels["rough"]) == ([index], [] if is_edited else [index])


def test_a_box_for_the_3d_model_suggests_the_whole_structure_which_is_nobodys_drawing(server, tmp_path):
    voxels = noise(6, (40, 40, 7)) // 50
    voxels[10:30, 12:28, 1:6] += 900
    server.replace_images(lambda folder: KINDS["plain"](folder, voxels))
    app = Slicer(server.client.url, tmp_path)
    sample = app.next_sample()
    app.update("organ", [], model="clicks-any-plane", roi=[7, 33, 9, 31, 1, 5])
    assert not app.errors
    found = app.segment("organ")
    assert np.flatnonzero(found.any(axis=(0, 1))).tolist() == [1, 2, 3, 4, 5]
    assert (found & (voxels > 500)).sum() > 0.8 * (found | (voxels > 500)).sum()
    app.widget.onSaveLabel()
    labels = server.http.get("/datastore/label/info", params={"label": sample["volume"]}).json()
    assert (labels["confirmed"], labels["drafts"]) == (sample["slices"], [])


def beside(block):
    """One voxel of a block, next to its middle."""
    voxel = np.zeros_like(block)
    voxel[*np.add(middle(block), [1, 0, 0])] = True
    return voxel


def served(server, app, sample, mask):
    """Store a mask of the plain volume, and press Run."""
    server.put(sample["volume"], mask.astype(np.uint8), AFFINE, slices=sample["slices"], client_id="bo")
    app.widget.onClickSegmentation()


def test_a_click_keeps_what_was_painted_and_erased_since_the_mask_was_loaded(server, two_blocks):
    app, sample, bright, dim = two_blocks("plain")
    served(server, app, sample, dim)
    stroke = plane(app, server, sample) & (np.indices(SHAPE)[0] == 10)
    app.paint("organ", stroke)
    app.paint("lesion", beside(dim))
    app.click("organ", [middle(bright)])
    assert is_about(app.segment("organ") & ~stroke, bright)
    assert app.segment("organ")[stroke].all()
    assert np.array_equal(app.segment("lesion"), beside(dim))
    app.click("organ", [middle(bright), middle(dim)])
    assert is_about(app.segment("organ") & ~stroke & ~bright, dim)


@pytest.mark.parametrize("model", ["clicks", REPLACING])
def test_a_click_on_an_organ_leaves_the_lesion_that_is_nested_in_it(server, two_blocks, model):
    app, sample, bright, _ = two_blocks("plain")
    set_class(server, "lesion", "--inside", "organ")
    try:
        served(server, app, sample, 2 * beside(bright))
        app.click("organ", [middle(bright)], model=model)
    finally:
        set_class(server, "lesion", "--inside", "")
    assert is_about(app.segment("organ"), bright & ~beside(bright))
    assert np.array_equal(app.segment("lesion"), beside(bright))


def test_a_click_on_an_organ_leaves_the_lesion_that_was_just_boxed_in_it(server, tmp_path):
    voxels = noise(5, (40, 40, 3)) // 50
    voxels[5:35, 5:35] += 900
    voxels[8:16, 8:16] += 100
    server.replace_images(lambda folder: KINDS["plain"](folder, voxels))
    app = Slicer(server.client.url, tmp_path)
    [k] = app.next_sample()["slices"]
    app.update("lesion", [], roi=[6, 17, 6, 17, k, k], red_view_at=[0, 0, k])
    lesion = app.segment("lesion")
    app.click("organ", [[25, 25, k]])
    assert lesion[12, 12, k]
    assert app.segment("organ")[20:30, 10:30, k].all()
    assert np.array_equal(app.segment("lesion"), lesion)


def test_a_background_point_that_cannot_erase_says_so_once(two_blocks):
    app, _, bright, dim = two_blocks("plain")
    points = [middle(bright), middle(dim)], [middle(dim)]
    app.click("organ", *points)
    assert "not erase" in app.errors.pop()
    app.update("organ", *points)
    assert not app.errors
    assert is_about(app.segment("organ"), bright)


@pytest.mark.parametrize("kind", ["plain", "left-handed", "permuted"])
def test_scribbles_keep_the_rest_of_what_was_painted(server, two_blocks, kind):
    app, sample, bright, dim = two_blocks(kind)
    elsewhere, strokes = plane(app, server, sample, offset=2), np.zeros((2, *bright.shape), bool)
    app.paint("lesion", dim | elsewhere)
    strokes[0][tuple(middle(bright))] = strokes[1][tuple(middle(dim))] = True
    app.scribble("lesion", *strokes)
    assert not app.errors
    assert app.segment("lesion")[elsewhere].all()
    assert is_about(app.segment("lesion") & ~elsewhere, bright)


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
    set_class(server, "organ", "--value", "4")
    try:
        app, sample = open_sample()
        app.paint("organ", organ := plane(app, server, sample))
        app.widget.onSaveLabel()
        assert set(np.unique(server.final(sample["volume"]))) == {0, 4}
        app.next_sample()
        assert np.array_equal(app.segment("organ"), organ)
    finally:
        set_class(server, "organ", "--value", "1")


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
