"""Outlines as other annotation tools write them."""

import base64
import io
import json
import zipfile

import numpy as np
import PIL.Image
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from roifile import ROI_TYPE, ImagejRoi
from skimage.measure import points_in_poly

from nextslice.cli import main
from nextslice.dataset.cases import SliceId
from nextslice.images.masks.contours import polygons
from nextslice.images.masks.legend import Legend
from nextslice.images.outlines.shapes import Shape, fill
from tests.helpers import drawn, noise, save
from tests.images.folders import SIZE, block, imported, picture, said, write

POLYP, TOOL = block(4, 3, 16, 12), block(20, 15, 30, 27, 2)
BOTH = POLYP + TOOL
ONE = Legend.of(["a"])


def corners(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


POLYP_CORNERS, TOOL_CORNERS = corners(4, 3, 16, 12), corners(20, 15, 30, 27)


def runs(flags):
    edges = np.flatnonzero(np.diff(np.concatenate([[0], flags, [2]])))
    return np.diff(np.concatenate([[0], edges])).tolist()


def coco(*segmentations, file_name="a.png", size=SIZE):
    return {
        "images": [{"id": "7", "file_name": file_name, "width": size[0], "height": size[1]}],
        "categories": [{"id": 9, "name": "Polyp"}, {"id": 3, "name": "tool"}],
        "annotations": [
            {"image_id": 7, "category_id": category, "segmentation": each}
            for category, each in zip((9, 3), segmentations, strict=False)
        ],
    }


def compressed(plane):
    encoded = coco_masks.encode(np.asfortranarray(plane.T > 0, np.uint8))
    return encoded | {"counts": encoded["counts"].decode()}


def feature(name, *rings, **geometry):
    properties = {"objectType": "annotation"} | ({"classification": {"name": name}} if name else {})
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": rings} | geometry,
        "properties": properties,
    }


def labelme(*shapes):
    shapes = [{"label": label, "points": points, "shape_type": kind} | more for label, kind, points, more in shapes]
    return {"shapes": shapes, "imagePath": "..\\old\\renamed.png", "imageWidth": SIZE[0], "imageHeight": SIZE[1]}


def as_png(plane):
    PIL.Image.fromarray(plane.T).save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def yolo(number, points):
    return f"{number} " + " ".join(f"{value:.6f}" for value in np.divide(points, SIZE).ravel()) + "\r\n"


def roi_set(path, rois):
    with zipfile.ZipFile(path, "w") as archive:
        for name, roi in rois.items():
            archive.writestr(f"{name}.roi", roi.tobytes())


def rectangle_roi(left, top, right, bottom, kind=ROI_TYPE.RECT, **more):
    return ImagejRoi(roitype=kind, left=left, top=top, right=right, bottom=bottom, **more)


CVAT = """<?xml version="1.0" encoding="utf-8"?><annotations><version>1.1</version><meta><job><labels>
<label><name>polyp</name></label><label><name>tool</name></label></labels></job></meta>{}</annotations>"""
CVAT_IMAGE = f"""<image id="0" name="task/a.png" width="40" height="30">
<polygon label="polyp" points="4.00,3.00;16.00,3.00;16.00,12.00;4.00,12.00"/>
<mask label="tool" rle="{", ".join(map(str, runs(TOOL[19:30, 15:27].T.ravel() // 2)))}"
 left="19" top="15" width="11" height="12"/></image>"""
FILES = {
    "coco polygons": {
        "annotations/x.json": coco([np.ravel(POLYP_CORNERS).tolist()], [np.ravel(TOOL_CORNERS).tolist()])
    },
    "coco runs": {
        "x.json": coco(
            compressed(POLYP), {"size": SIZE[::-1], "counts": runs(TOOL.ravel() // 2)}, file_name="C:\\d\\a.jpg"
        )
    },
    "label studio's coco": {
        "result.json": coco(compressed(POLYP), compressed(TOOL), file_name="images/1f2e3d4c-a.png")
    },
    "labelme": {
        "a.json": labelme(
            ("polyp-1", "polygon", np.add(POLYP_CORNERS, 0.2).tolist(), {}),
            ("tool", "mask", [[20, 15], [29, 26]], {"mask": as_png(TOOL[20:30, 15:27])}),
        )
    },
    "labelme in whole pixels": {
        "a.json": labelme(("polyp", None, corners(4, 3, 15, 11), {}), ("tool", "polygon", corners(20, 15, 29, 26), {}))
    },
    "yolo": {
        "labels/train/a.txt": yolo(1, POLYP_CORNERS) + yolo(0, TOOL_CORNERS),
        "data.yaml": "path: .\nnames:\n  0: tool\n  1: polyp\n",
    },
    "yolo with a list": {"a.txt": yolo(1, POLYP_CORNERS) + yolo(0, TOOL_CORNERS), "classes.txt": "tool\r\npolyp\r\n"},
    "qupath": {"a.png.geojson": [feature("Polyp", POLYP_CORNERS), feature("tool", TOOL_CORNERS)]},
    "a file a class": {"a_polyp.geojson": feature(None, POLYP_CORNERS), "a_tool.geojson": feature(None, TOOL_CORNERS)},
    "cvat": {"annotations.xml": CVAT.format(CVAT_IMAGE)},
}


@pytest.mark.parametrize("tool", FILES)
def test_a_tools_outlines_are_its_pixels(bench, tool):
    picture(bench.images / "images/a.png")
    for name, content in FILES[tool].items():
        write(bench.images / name, content, "utf-8-sig")
    assert np.array_equal(imported(bench)["images/a"], BOTH)
    assert said(bench) == ""
    assert bench.labels("images/a").supervision(0).is_exact


@given(arrays(float, (7, 2), elements=st.integers(-50, 250).map(lambda n: n / 10 + 0.013)), st.integers(0, 99))
def test_a_pixel_is_inside_if_its_centre_is(points, seed):
    points = points + np.random.default_rng(seed).random(points.shape) / 100
    centres = np.argwhere(np.ones((20, 16))) + 0.5
    expected = points_in_poly(centres, points).reshape(20, 16)
    assert np.array_equal(fill([(Shape("a", (points,)), 1)], (20, 16), ONE), expected)


@given(arrays(bool, (9, 8)))
def test_any_mask_comes_back_from_its_own_outlines(inside):
    shape = Shape("a", tuple(ring + 0.5 for ring in polygons(inside)), may_trace_pixels=True)
    assert np.array_equal(fill([(shape, 1)], inside.shape, ONE), inside)


def test_holes_stay_open_a_smaller_shape_lies_on_top_and_the_rest_is_named(bench):
    picture(bench.images / "a.png")
    features = [
        feature("tool", corners(6, 5, 9, 8)),
        feature("polyp", POLYP_CORNERS, corners(11, 5, 14, 8)),
        feature(None, corners(0, 0, 40, 30)),
        feature("Stroma", TOOL_CORNERS),
        feature("polyp", type="Point", coordinates=[1, 1]),
    ]
    write(bench.images / "a.geojson", {"type": "FeatureCollection", "features": features})
    assert np.array_equal(imported(bench)["a"], POLYP + block(6, 5, 9, 8) - block(11, 5, 14, 8))
    assert "Stroma, outlines with no name, which is no class" in said(bench)
    assert "points and lines" in said(bench)


@pytest.mark.parametrize(
    "files",
    [
        {"x.json": coco() | {"annotations": [{"image_id": 7, "category_id": 9, "bbox": [4, 3, 12, 9]}]}},
        {"a.txt": "0 0.25 0.25 0.3 0.3 0.91\n"},
        {"a.json": labelme(("polyp", "rectangle", [[16.1, 12.1], [4.1, 3.1]], {}))},
        {"x.xml": CVAT.format('<image name="a.png"><box label="polyp" xtl="4" ytl="3" xbr="16" ybr="12"/></image>')},
        {
            "a.xml": "<annotation><object><name>polyp</name><bndbox><xmin>4</xmin><ymin>3</ymin><xmax>16</xmax>"
            "<ymax>12</ymax></bndbox></object></annotation>"
        },
    ],
    ids=["coco", "yolo", "labelme", "cvat", "voc"],
)
def test_a_box_is_a_rough_label_that_teaches_only_its_middle_and_its_outside(bench, files):
    picture(bench.images / "a.png")
    for name, content in files.items():
        write(bench.images / name, content)
    assert np.array_equal(imported(bench, "polyp")["a"], POLYP)
    worth = bench.labels("a").supervision(0)
    assert (worth.is_exact, worth.can_test) == (False, False)
    label, coverage = bench.store.labels.now().taught(SliceId(bench.store.find("a").volume.key, 0))
    known = coverage.flags(1)
    assert (label[10, 7], known[10, 7], label[4, 3], known[4, 3]) == (1, True, 0, False)
    assert known[POLYP == 0].all()


def test_imagejs_outlines_go_to_their_slices_and_classes(bench):
    tifffile.imwrite(
        bench.images / "a.tif", noise(0, (3, 30, 40)).astype(np.uint16), imagej=True, metadata={"axes": "ZYX"}
    )
    path = [0, 20, 15, 1, 30, 15, 3, 30, 19, 30, 23, 30, 27, 1, 20, 27, 4]
    combined = rectangle_roi(20, 15, 30, 27, position=2, shape_roi_size=len(path), multi_coordinates=np.float32(path))
    rois = {
        "polyp 1": rectangle_roi(4, 3, 16, 12, position=1),
        "polyp 2": ImagejRoi.frompoints(POLYP_CORNERS, z=1),
        "tool": combined,
        "tool-2": rectangle_roi(10, 10, 30, 20, ROI_TYPE.OVAL, position=3),
    }
    roi_set(bench.images / "a_RoiSet.zip", rois)
    label = imported(bench)["a"]
    x, y = np.indices(SIZE) + 0.5
    oval = np.hypot((x - 20) / 10, (y - 15) / 5) <= 1
    assert np.array_equal(label, np.dstack([POLYP, BOTH, 2 * oval]))


def test_a_folder_of_single_rois_is_one_mask_and_unnamed_ones_need_one_class(bench):
    picture(bench.images / "a.png")
    picture(bench.images / "b.png")
    (bench.images / "rois/a").mkdir(parents=True)
    rectangle_roi(4, 3, 16, 12).tofile(bench.images / "rois/a/0007-0010.roi")
    rectangle_roi(20, 15, 30, 27).tofile(bench.images / "rois/a/0021-0025.roi")
    assert not imported(bench, "cell,nucleus")["a"].any()
    assert "have no names" in said(bench)
    assert np.array_equal(imported(bench, "cell")["a"], BOTH > 0)


def test_an_image_with_no_outline_is_blank_only_if_someone_says_so(bench):
    for name in "abc":
        picture(bench.images / f"{name}.png")
    content = coco(compressed(POLYP))
    content["images"].append({"id": 8, "file_name": "b.png"})
    write(bench.images / "x.json", content)
    write(bench.images / "c.json", labelme())
    imported(bench, "polyp")
    assert [len(bench.labels(name).confirmed) for name in "abc"] == [1, 0, 1]
    assert "1 image(s) with no outline" in said(bench)
    imported(bench, "polyp", import_as="complete")
    assert len(bench.labels("b").confirmed) == 1


def test_each_split_goes_to_its_own_folder_and_an_edit_touches_only_its_image(bench):
    for split, plane in (("train", POLYP), ("val", TOOL)):
        picture(bench.images / f"{split}/a.png")
        write(bench.images / f"annotations/instances_{split}.json", coco(compressed(plane)))
    found = imported(bench, "polyp")
    assert np.array_equal([found["train/a"], found["val/a"]], [POLYP, TOOL // 2])
    write(bench.images / "annotations/instances_val.json", coco(compressed(POLYP)))
    assert np.array_equal(imported(bench, "polyp")["val/a"], POLYP)
    assert len(bench.labels("train/a").events) == 1


def test_cvats_tracks_go_to_their_frames_until_they_are_outside(bench):
    tifffile.imwrite(bench.images / "film.tif", noise(0, (5, 30, 40)), photometric="minisblack")
    shapes = (
        f'<polygon frame="{frame}" outside="{int(frame == 3)}" points="4,3;16,3;16,12;4,12"/>' for frame in (1, 2, 3)
    )
    text = CVAT.format(f'<track id="0" label="polyp">{"".join(shapes)}</track>')
    with zipfile.ZipFile(bench.images / "export.zip", "w") as archive:
        archive.writestr("annotations.xml", text.replace("<labels>", "<source>film.mp4</source><labels>"))
    assert np.array_equal(imported(bench)["film"][:, :, 1:4], np.dstack([POLYP, POLYP, 0 * POLYP]))
    assert sorted(bench.labels("film").confirmed) == [1, 2]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.json", coco(compressed(POLYP), size=(80, 60)), "drawn on 80 × 60 pixels, and the image has 40 × 30"),
        ("x.json", coco(compressed(POLYP), file_name="gone.png"), "no image is called gone.png"),
        ("x.json", coco({"size": [30, 40], "counts": [5, 5]}), "do not add up"),
        ("x.json", json.dumps(coco(compressed(POLYP)))[:-9], "cut short"),
        ("a.geojson", feature("polyp", corners(9000, 9000, 9100, 9100)), "outside the image"),
        ("a.geojson", feature("polyp", corners(0, 0, 1e300, 5)), "far too large"),
        ("a.geojson", feature("Tumor", POLYP_CORNERS), "names no class, only Tumor"),
        ("via.json", {"a.png1": {"regions": []}}, "format that is not read"),
        ("a.xml", "<ASAP_Annotations><Annotations/></ASAP_Annotations>", "format that is not read"),
        ("train.csv", "ImageId,EncodedPixels\na,1 2\n", "format that is not read"),
        ("a.stl", "solid", "format that is not read"),
    ],
)
def test_an_annotation_that_is_not_used_is_listed_though_another_is(bench, name, content, cause):
    picture(bench.images / "a.png")
    picture(bench.images / "b.png")
    picture(bench.images / "masks/b.png", POLYP)
    write(bench.images / "masks" / name, content)
    write(bench.images / "masks/scanner.json", {"EchoTime": 3})
    assert np.array_equal(imported(bench, folder="masks")["b"], POLYP)
    assert not bench.labels("a").confirmed
    assert cause in bench.skipped()[f"masks/{name}"]
    assert "scanner" not in said(bench)


def test_annotations_outside_the_folder_of_masks_are_listed(bench):
    picture(bench.images / "a.png")
    picture(bench.images / "masks/a.png", POLYP)
    write(bench.images / "a.json", labelme())
    imported(bench, "polyp", "masks")
    assert "outside the folder" in bench.skipped()["a.json"]


def test_a_coco_export_has_the_same_pixels_for_pycocotools_and_for_an_import(bench):
    label = BOTH - block(8, 6, 11, 9) + block(0, 29, 1, 30)
    for name, plane in (("a", label), ("b", 0 * label)):
        picture(bench.images / f"{name}.png")
        picture(bench.images / f"masks/{name}.png", plane)
    imported(bench, folder="masks")
    out = bench.folder / "out"
    main(["export", str(bench.images), "--state-dir", str(bench.state), "--out", str(out), "--format", "coco"])
    theirs = COCO(out / "annotations.json")
    assert np.array_equal(sum(theirs.annToMask(each).T * each["category_id"] for each in theirs.anns.values()), label)
    bench.images, bench.state = out, bench.folder / "second"
    assert np.array_equal(imported(bench)["images/a"], label)
    assert len(bench.labels("images/b").confirmed) == 1


def test_a_coco_export_of_a_scan_has_a_picture_for_each_labelled_slice(bench):
    save(bench.add("a").images / "masks/a.nii.gz", drawn(2))
    imported(bench, "liver", "masks")
    out = bench.folder / "out"
    main(["export", str(bench.images), "--state-dir", str(bench.state), "--out", str(out), "--format", "coco"])
    content = json.loads((out / "annotations.json").read_text())
    assert (
        [path.name for path in (out / "images").iterdir()] == ["a_slice0002.png"] == [content["images"][0]["file_name"]]
    )
    assert [each["area"] for each in content["annotations"]] == [6]
