import os

from nextslice.images.discover import discover


def listing_of(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    listing = discover(folder)
    return listing, {source.name: len(source.paths) for source in listing.sources}


def test_names_as_people_give_them(tmp_path):
    listing, found = listing_of(tmp_path, "A.NII.GZ", "é b.v2.nrrd", "to_label/x.JPG", "._a.nii.gz", "notes.xml")
    assert found == {"A": 1, "é b.v2": 1, "to_label/x": 1}
    assert listing.skipped == []


def test_masks_are_never_taken_for_images(tmp_path):
    names = ["imagesTr/a.nii.gz", "labelsTr/a.nii.gz", "labels/final/a.nii", "b.nii", "b.seg.nrrd", "b_mask.nii"]
    listing, found = listing_of(tmp_path, *names)
    assert found == {"imagesTr/a": 1, "b": 1}
    assert sorted(listing.masks) == ["b.seg.nrrd", "b_mask.nii", "labels/", "labelsTr/"]


def test_channel_files_are_joined_but_numbered_series_are_not(tmp_path):
    series = [f"scan_{number:04d}.nii" for number in range(12)]
    _, found = listing_of(tmp_path, "a01_0000.nii", "a01_0001.nii", "frame_0000.png", "frame_0001.png", *series)
    assert found["a01"] == 2
    assert len(found) == 1 + 2 + 12


def test_names_that_cannot_be_ids_are_skipped_with_the_cause(tmp_path):
    listing, found = listing_of(tmp_path, "a.nii", "a.nii.gz", os.fsdecode(b"caf\xe9.nii"))
    assert found == {"a": 1}
    reasons = {skipped.file: skipped.reason for skipped in listing.skipped}
    assert "same name as a.nii" in reasons["a.nii.gz"]
    assert "UTF-8" in reasons["caf?.nii"]


def test_a_loop_of_links_ends(tmp_path):
    (tmp_path / "again").symlink_to(tmp_path)
    assert listing_of(tmp_path, "a.nii")[1] == {"a": 1}
