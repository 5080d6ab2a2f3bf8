import pytest
import torch

from nextslice.dataset.settings import Settings, validated
from nextslice.errors import UserError
from nextslice.methods import parse_settings
from nextslice.model.networks.devices import choose_device
from tests import settings_pages


@pytest.mark.parametrize("text", ["liver,tumour", " liver , tumour,", "background,liver,tumour"])
def test_classes_as_people_type_them(text):
    assert Settings.parse({"labels": text}).labels == ("liver", "tumour")


@pytest.mark.parametrize(
    ("conf", "cause"),
    [
        ({"lables": "a"}, "lables: no such key. Did you mean labels"),
        ({"labels": "a,A"}, "named twice"),
        ({"labels": "a,,b"}, "no name"),
        ({"labels": "a;b"}, "commas"),
        ({"labels": '["a"]'}, "plain names"),
        ({"batch_size": "0"}, "batch_size 0"),
        ({"auto_train": "maybe"}, "auto_train maybe"),
        ({"strategy": "best"}, "choose from entropy-cover"),
        ({"strategy": "deal"}, "needs the recipe deal"),
        ({"classes": "liver,tumour"}, "named with labels"),
        ({"plane": "oblique"}, "axial"),
        ({"batch_size": "8", "candidates": "4"}, "at least batch_size"),
    ],
)
def test_a_bad_setting_is_named(conf, cause):
    with pytest.raises(UserError, match=cause):
        parse_settings(conf)


def test_a_gpu_that_is_not_there_is_an_error():
    with pytest.raises(UserError, match="CUDA GPU"):
        choose_device(f"cuda:{torch.cuda.device_count()}")


@pytest.mark.parametrize("path", settings_pages.PAGES, ids=lambda path: path.name)
def test_the_help_and_the_docs_say_what_the_fields_do(path):
    assert path.read_text(encoding="utf-8") == settings_pages.PAGES[path](), "run: python -m tests.settings_pages"


def test_with_no_source_an_error_is_a_sentence_by_itself():
    with pytest.raises(UserError, match=r"^Give every class in labels its own value"):
        validated(Settings, {"labels": "a=1,b=1"})
