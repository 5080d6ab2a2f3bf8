from concurrent.futures import ThreadPoolExecutor

import pytest

from nextslice.dataset.settings import Settings
from nextslice.errors import ConflictError, NotFoundError, UnavailableError
from nextslice.images.formats.files import read_file
from nextslice.rounds.queue import AllHandedOut
from tests.helpers import drawn

STRATEGIES = Settings.parse({}).strategies


def slices_of(requests):
    return [(request.name, index) for request in requests for index in request.slices]


def test_an_empty_or_finished_study_has_no_sample_and_one_of_unusable_files_says_so(bench):
    assert [bench.open().ask(name) for name in STRATEGIES] == [None] * len(STRATEGIES)
    (bench.images / "junk.nii").write_bytes(b"junk")
    with pytest.raises(UnavailableError, match="no usable image"):
        bench.open().ask()
    bench.add("a").submit("a", drawn(), slices="all")
    assert [bench.ask(name) for name in STRATEGIES] == [None] * len(STRATEGIES)


def test_clients_that_ask_at_once_share_out_every_slice_once(bench):
    bench.add("a", "b", "c", "d").open()
    with ThreadPoolExecutor(8) as clients:
        requests = list(clients.map(bench.ask, ["random", "default", "umap"] * 8))
    assert len(set(slices_of(requests))) == 24
    assert isinstance(bench.ask(), AllHandedOut)


def test_a_large_pool_serves_what_has_been_read_and_is_never_called_finished_before_the_rest_is(bench, monkeypatch):
    monkeypatch.setattr("nextslice.study.study.SECONDS_A_SCAN", 0)
    study = bench.add("a", "b", "c").open(reads_in_background=True).study
    assert (study.dashboard.status().unread_images, study.dashboard.status().activity) == (
        2,
        "Reading the images: 1 of 3",
    )
    bench.submit(bench.ask().name, drawn(), slices="all")
    with pytest.raises(UnavailableError, match="still being read"):
        bench.ask()
    study.images.rescan()
    assert bench.ask().name == "b"
    assert study.images.find("c").case
    assert study.dashboard.status().unread_images == 0


def test_a_strategy_that_was_asked_for_once_lifts_the_cap_on_scoring_only_while_it_is_in_use(bench, monkeypatch):
    monkeypatch.setattr("nextslice.rounds.policy.DEFAULT_MAX_SCORED", 8)
    study = bench.add("a", "b", "c").open(auto_train=False, steps=1, width=4, draw_map=False, threads=1).study
    bench.submit(bench.ask("entropy").id, drawn())
    study.start()
    scored = [study.rounds.train(wait=True) and len(bench.scheduler.state.selection.scores.slices) for _ in range(3)]
    assert scored == [17, 17, 8]


def test_leases_survive_a_restart(bench):
    first = [bench.add("a").open().ask() for _ in range(6)]
    assert len(set(slices_of(first))) == 6
    assert isinstance(bench.open().ask(), AllHandedOut)
    assert list(bench.submit(first[0].id, drawn()).event.confirmed) == list(first[0].slices)


@pytest.mark.parametrize(("recipe", "cold_start"), [("default", "typiclust"), ("paper", "random")])
def test_the_cold_start_stands_in_and_says_so(bench, recipe, cold_start):
    request = bench.add("a").open(recipe=recipe).ask("entropy-umap")
    assert (request.strategy, request.round) == (cold_start, 0)
    assert "no model yet" in request.reason


def test_a_request_for_several_slices_stays_in_one_volume(bench):
    bench.add("a", "b", "c").open(request_size=4, batch_size=2)
    assert [len(request.slices) for request in (bench.ask(), bench.ask(count=1))] == [4, 1]


def test_the_seed_decides_the_picks(bench):
    def picks(run, seed):
        bench.open(state_dir=bench.folder / run, seed=seed, batch_size=3)
        return slices_of([bench.ask() for _ in range(10)])

    bench.add("a", "b", "c")
    assert picks("first", 1) == picks("second", 1) != picks("third", 2)


def test_mistakes_are_told_what_to_do(bench):
    bench.add("a").open()
    with pytest.raises(NotFoundError, match="Choose from default, entropy-cover"):
        bench.ask("best")
    with pytest.raises(ConflictError, match="label it and submit it first"):
        bench.scheduler.train()
    with pytest.raises(ConflictError, match="no model"):
        bench.scheduler.score({"entropy"})


def test_a_batch_of_new_answers_asks_for_one_round(bench):
    scheduler = bench.add("a").open(batch_size=2).scheduler
    for _ in range(3):
        bench.submit("a", drawn(0))
    assert scheduler.active == []
    for index in range(1, 5):
        bench.submit("a", drawn(index))
        assert [task.train for task in scheduler.active] == [True]


def test_the_first_slice_of_real_hearts_shows_the_atrium(data, bench):
    for path in (data / "msd_heart/images").iterdir():
        (bench.images / path.name).symlink_to(path)
    request = bench.open().ask("default")
    assert read_file(data / f"msd_heart/labels/{request.name}.nii.gz").voxels[0, :, :, request.slices[0]].any()
