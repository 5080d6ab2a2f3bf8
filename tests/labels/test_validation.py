import pytest

from nextslice.labels.split import MIN_TRAINING_SLICES
from tests.helpers import drawn


@pytest.fixture
def many(bench):
    bench.add(*(f"v{number}" for number in range(40))).open()
    assert bench.store.split.reserved
    return bench


def test_validation_begins_once_labels_are_many_and_no_volume_changes_side(many):
    reserved, sides, used = set(many.store.split.reserved), {}, []
    for _ in range(MIN_TRAINING_SLICES + 30):
        request = many.ask()
        side = many.submit(request.id, drawn()).event.side
        assert sides.setdefault(request.key, side) == side == ("validation" if request.key in reserved else "training")
        used.append(request.strategy)
    assert "validation" not in used[:MIN_TRAINING_SLICES]
    assert used.count("validation") in (3, 4)

    many.add("late").open(validation=False)
    assert {key: many.store.split.side_for(key) for key in sides} == sides


def test_a_first_label_trains_even_on_a_reserved_volume(many):
    key = many.store.split.reserved[0]
    assert many.submit(many.store.dataset.by_key[key].name, drawn(1)).event.side == "training"
    assert key not in many.store.split.reserved


def test_the_paper_recipe_has_none(many):
    assert many.open(recipe="paper").store.split.reserved == []
