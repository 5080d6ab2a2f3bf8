import pytest

from nextslice.deal.class_table import read_classes
from nextslice.errors import UserError

IMAGES = {"a/Été": "first", "b/007": "second", "c": "third"}
CLEAN = "image,class\nÉté.png,bleeding\n007.png,normal\nc.png,bleeding\n"
EXPECTED = {"first": "bleeding", "second": "normal", "third": "bleeding"}


def read(tmp_path, content, images=IMAGES):
    (path := tmp_path / "classes.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    found = read_classes(path, images, "Bleeding")
    return found.of, {skipped.file: skipped.reason for skipped in found.skipped}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("bleeding\n", "\uff42leeding.\u00a0\n"),
        CLEAN.upper().replace(",", " , "),
        CLEAN.replace(".png", "").replace("007", "7"),
        "Capsule study, spring\n\n" + CLEAN.replace("\n", "\n,\n"),
        CLEAN.partition("\n")[2] + "c,Bleeding",
        'no;Class;note;File\n7;bleeding;"x; y";C:\\data\\a\\Été.png\n2;normal;bleeding;./b/007.PNG\n3;bleeding;;c.jpg',
    ],
)
def test_a_table_as_people_save_it(tmp_path, content):
    assert read(tmp_path, content) == (EXPECTED, {})


def test_a_column_of_yes_and_no_and_one_folder_a_class(tmp_path):
    assert read(tmp_path, "frame,Bleeding\nÉté,1\n7,No\nc,TRUE")[0] == EXPECTED | {"second": "no bleeding"}
    folders = {"all/Bleeding/x/1": "first", "all/normal/1": "second", "all/bleeding/2": "third"}
    assert read_classes(None, folders, "bleeding").of == EXPECTED


def test_several_classes_can_make_up_the_target_and_a_mistyped_one_is_named(tmp_path):
    (table := tmp_path / "t.csv").write_text("image,class\nÉté,Benign\n7,normal\nc,malignant\nc,benign")
    found = read_classes(table, IMAGES, "lesion", ["benign", "Malignant"]).of
    assert found == {"first": "lesion", "second": "normal", "third": "lesion"}
    folders = {"benign/1": "first", "normal/1": "second", "malignant/2": "third"}
    assert read_classes(None, folders, "lesion", ["benign", "malignant"]).of == found
    with pytest.raises(
        UserError, match=r"targets names cancer, and the classes in t\.csv are benign, malignant, normal"
    ):
        read_classes(table, IMAGES, "lesion", ["benign", "cancer"])


def test_a_column_headed_class_is_the_class(tmp_path):
    with pytest.raises(UserError, match="its classes seem to be blood, normal"):
        read(tmp_path, "image,Class,suspected\nÉté,blood,bleeding\n7,normal,bleeding\nc,blood,ulcer")


def test_what_cannot_be_used_is_named(tmp_path):
    rows = "gone.png,normal\nÉté,bleeding\na/Été,normal\n007,bleding\nc,\ntwin,normal"
    classes, skipped = read(tmp_path, rows, IMAGES | {"x/twin": "fourth", "y/twin": "fifth"})
    assert classes == {}
    assert "no image has the name 'gone.png'" in skipped["classes.csv, row 1"]
    assert "row 2 says bleeding but row 3 says normal" in skipped["a/Été"]
    assert "nearly 'bleeding'" in skipped["classes.csv, row 4"]
    assert "has no class" in skipped["classes.csv, row 5"]
    assert "several images" in skipped["classes.csv, row 6"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no row with the name of an image"),
        (CLEAN.replace("bleeding", "blood"), "its classes seem to be blood, normal"),
        (bytes(range(256)) * 9, "not a text file"),
    ],
)
def test_a_table_that_says_nothing_is_refused(tmp_path, content, cause):
    with pytest.raises(UserError, match=f"classes.csv .*{cause}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "cell", ["Ulcer|Bleeding", '"ulcer, bleeding"', "bleeding; ulcer", "\"['ulcer', 'bleeding']\""]
)
def test_a_cell_may_list_several_findings(tmp_path, cell):
    found, skipped = read(tmp_path, f"image,findings\nÉté,{cell}\n7,no bleeding|ulcer\nc,ulcer + bleeding\n")
    assert (found, skipped) == (EXPECTED | {"second": "no bleeding"}, {})


def test_a_row_for_a_folder_is_for_all_its_images_but_those_with_a_row_of_their_own(tmp_path):
    images = {name: name for name in ("p1/s50/1", "p1/s50/2", "p1/s51/1", "p2/s52/1", "p2/s52/2")}
    found, skipped = read(tmp_path, "subject,study,Bleeding\n1,50,1.0\n1,s51,0\n2,p2/s52/,0\n2,s52/2,1\n", images)
    assert [name for name, each in found.items() if each == "bleeding"] == ["p2/s52/2", "p1/s50/2", "p1/s50/1"]
    assert (len(found), skipped) == (5, {})
