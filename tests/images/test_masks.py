import nrrd
import numpy as np
import PIL.Image
import pytest

from nextslice.errors import UserError
from nextslice.images.formats.files import read_file
from nextslice.images.masks.reading import read_mask
from tests.helpers import AFFINE, SHAPE, drawn, noise, save

CLASSES = ("liver", "tumour")
MASK = drawn(1) + drawn(3, value=2)


@pytest.fixture
def layout(tmp_path):
    return read_file(save(tmp_path / "image.nii.gz", noise(0))).layout


def segmentation(path, layers, segments, origin=AFFINE[:3, 3]):
    header = {
        "space": "RAS",
        "kinds": ["list", "domain", "domain", "domain"],
        "space directions": np.vstack([[np.nan] * 3, AFFINE[:3, :3]]),
        "space origin": origin,
    }
    for number, (name, layer, value) in enumerate(segments):
        header |= {f"Segment{number}_Name": name, f"Segment{number}_Layer": layer, f"Segment{number}_LabelValue": value}
    nrrd.write(str(path), np.array(layers), header)
    return path


@pytest.mark.parametrize("names", [["tumour", "liver"], ["background", "tumour", "liver"], [" Tumour", "LIVER"]])
def test_values_are_stored_by_name(tmp_path, layout, names):
    drawing = read_mask(save(tmp_path / "m.nii", MASK), layout, CLASSES, names)
    assert np.array_equal(drawing.mask, drawn(1, value=2) + drawn(3))


def test_a_class_that_is_left_out_is_not_answered_for(tmp_path, layout):
    drawing = read_mask(save(tmp_path / "m.nii", drawn(1)), layout, CLASSES, ["tumour"])
    assert drawing.classes == ("tumour",)
    assert np.array_equal(drawing.mask, drawn(1, value=2))


def test_rounding_errors_are_forgiven(tmp_path, layout):
    path = save(tmp_path / "m.nii", MASK * np.float32(0.99998), AFFINE + np.diag([1e-5, 1e-5, 1e-5, 0]))
    assert np.array_equal(read_mask(path, layout, CLASSES).mask, MASK)


@pytest.mark.parametrize(
    ("mask", "affine", "names", "cause"),
    [
        (MASK[:-1], AFFINE, None, "its shape is 11 × 10 × 6, the image's 12 × 10 × 6"),
        (MASK, np.eye(4), None, "its spacing is 1 × 1 × 1 mm, the image's 1.25 × 1.25 × 4"),
        (MASK, np.diag([1.25, 1.25, 4, 1]), None, "elsewhere in space"),
        (MASK * 0.5, AFFINE, None, "0.5"),
        (np.where(MASK, np.nan, 0), AFFINE, None, "nan"),
        (MASK * 3, AFFINE, None, "value 3, which is no known class"),
        (-MASK.astype(np.int16), AFFINE, None, "value -1"),
        (MASK, AFFINE, ["liver"], "value 2"),
        (MASK, AFFINE, ["liver", "spleen"], "unknown class 'spleen'; this study's are liver, tumour"),
        (MASK * 0, AFFINE, [], "names no class"),
        (np.stack([MASK, MASK], -1), AFFINE, None, "2 channels"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused_with_the_cause(tmp_path, layout, mask, affine, names, cause):
    with pytest.raises(UserError, match=cause):
        read_mask(save(tmp_path / "m.nii", mask, affine), layout, CLASSES, names)


def test_a_segmentation_is_read_by_its_own_names_layers_and_extent(tmp_path, layout):
    layers = [drawn(3, value=7)[2:8, 1:, 1:5], drawn(1)[2:8, 1:, 1:5]]
    origin = (AFFINE @ [2, 1, 1, 1])[:3]
    path = segmentation(tmp_path / "m.seg.nrrd", layers, [("tumour", 0, 7), ("liver", 1, 1)], origin)
    assert np.array_equal(read_mask(path, layout, CLASSES, ["tumour", "liver"]).mask, MASK)


def test_overlapping_segments_are_refused(tmp_path, layout):
    path = segmentation(tmp_path / "m.seg.nrrd", [drawn(1), drawn(1)], [("liver", 0, 1), ("tumour", 1, 1)])
    with pytest.raises(UserError, match="liver and tumour overlap"):
        read_mask(path, layout, CLASSES)


@pytest.fixture
def frame(tmp_path):
    PIL.Image.fromarray(noise(0, SHAPE[:2]).astype(np.uint8)).save(tmp_path / "frame.jpg", dpi=(300, 300))
    return read_file(tmp_path / "frame.jpg").layout


def paletted(indices, colours):
    picture = PIL.Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(np.ravel(colours).tolist())
    return picture


SHOWN = drawn(0)[:, :, 0]
GREY_EDGES = np.where(SHOWN, 255 - noise(0, SHAPE[:2]) % 100, noise(1, SHAPE[:2]) % 100).astype(np.uint8)


@pytest.mark.parametrize(
    "picture",
    [
        PIL.Image.fromarray(SHOWN),
        PIL.Image.fromarray(SHOWN > 0),
        PIL.Image.fromarray(GREY_EDGES),
        PIL.Image.fromarray(GREY_EDGES).convert("RGB"),
        PIL.Image.fromarray(SHOWN.astype(np.uint16) * 65535),
        PIL.Image.fromarray(np.dstack([SHOWN * 0] * 3 + [SHOWN * 255])),
        paletted(SHOWN, [(0, 0, 0), (128, 0, 0)]),
        paletted(1 - SHOWN, [(255, 255, 255), (0, 0, 0)]),
    ],
)
def test_a_png_is_the_mask_that_it_shows(tmp_path, frame, picture):
    picture.save(tmp_path / "m.png")
    assert np.array_equal(read_mask(tmp_path / "m.png", frame, ["bleeding"]).mask[:, :, 0].T, SHOWN)


def test_white_on_black_does_not_say_which_of_two_classes(tmp_path, frame):
    PIL.Image.fromarray(SHOWN * 255).save(tmp_path / "m.png")
    with pytest.raises(UserError, match="which of the 2 classes"):
        read_mask(tmp_path / "m.png", frame, CLASSES)
    assert read_mask(tmp_path / "m.png", frame, CLASSES, ["tumour"]).mask.max() == 2


def test_slicers_own_segmentations(data):
    folder = data / "formats/slicer"
    layout = read_file(folder / "CTChest4.nrrd").layout
    voxels, header = nrrd.read(str(folder / "Segmentation.seg.nrrd"))
    values = {header[f"Segment{n}_Name"]: int(header[f"Segment{n}_LabelValue"]) for n in range(7)}
    classes = sorted(values)
    mask = read_mask(folder / "Segmentation.seg.nrrd", layout, classes).mask
    assert np.bincount(mask.ravel())[1:].tolist() == [np.sum(voxels == values[name]) for name in classes]
    with pytest.raises(UserError, match="overlap, and a voxel"):
        read_mask(folder / "SegmentationOverlapping.seg.nrrd", layout, [*classes, "overlapping sphere"])


def test_real_pngs_of_every_mode(data):
    layout = read_file(data / "wcebleedgen/images/bleeding_0001.jpg").layout
    modes = set()
    for path in (data / "wcebleedgen/labels").glob("*.png"):
        with PIL.Image.open(path) as picture:
            modes.add(picture.mode)
            shown = np.asarray(picture.convert("L")) > 127
        assert np.mean(shown != read_mask(path, layout, ["bleeding"]).mask[:, :, 0].T) < 0.002, path.name
    assert modes == {"1", "P", "L", "RGB"}
