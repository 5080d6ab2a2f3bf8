import numpy as np
import PIL.Image
import PIL.ImageColor
import pytest

from nextslice.cli import inspect, main
from nextslice.labels.classes import FIRST_COLOURS
from tests.helpers import drawn, noise, save


@pytest.fixture
def folder(tmp_path):
    for case in (1, 2):
        for channel, modality in enumerate(("t1", "t2")):
            save(tmp_path / f"scans/p{case}_{modality}.nii.gz", noise([case, channel]))
        save(tmp_path / f"scans/p{case}_seg.nii.gz", drawn(1) + 4 * drawn(2, 3))
    (tmp_path / "scans/slide.svs").touch()
    return tmp_path / "scans"


def test_it_shows_cases_channels_plane_masks_and_what_is_left_out(folder, capsys):
    files = set(folder.iterdir())
    main(["inspect", str(folder), "--all", "--sheet", str(sheet := folder.parent / "sheet.png")])
    out = " ".join(capsys.readouterr().out.split())
    assert "p2 12 × 10 × 6 1.25 × 1.25 × 4 2 (t1, t2) 6 axial p2_seg.nii.gz class 1 6, class 4 12" in out
    assert "--conf labels 'class 1=1,class 4=4'" in out
    assert "slide.svs: this format is not read" in out
    with PIL.Image.open(sheet) as picture:
        assert (np.asarray(picture.convert("RGB")) == PIL.ImageColor.getrgb(FIRST_COLOURS[0])).all(axis=-1).any()
    assert set(folder.iterdir()) == files


def test_it_says_what_it_had_no_time_for_and_its_sheet_never_joins_the_pool(folder, capsys, monkeypatch):
    monkeypatch.setattr(inspect, "READING_SECONDS", 0)
    monkeypatch.chdir(folder)
    main(["inspect", ".", "--conf", "labels", "core,rim"])
    out = capsys.readouterr().out
    assert ("1 more were found" in out, "core 6, rim 12" in out, "no image is called" in out) == (True, True, False)
    assert (folder / ".contact-sheet.png").exists()
