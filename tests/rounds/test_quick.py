"""The store of features, the quick model's outlines, and the teaching of the network."""

import os
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from nextslice.dataset.cases import SliceId
from nextslice.images.intensity import Intensity
from nextslice.labels.class_changes import AddClass
from nextslice.model.inference.plan import Box
from nextslice.model.networks import convnext, hub, imagenet
from nextslice.model.networks.devices import CPU
from nextslice.model.quick import store
from nextslice.model.quick.encoder import ENCODER, PATCHES, WIDTH, Features, as_picture, bright_part
from nextslice.model.quick.head import QuickExample, QuickModel
from nextslice.model.quick.pair import paired, trust_in_quick
from nextslice.rounds.quick.teachable import is_teachable, slices_to_teach
from nextslice.rounds.quick.trust import Lead
from tests import needs
from tests.helpers import eventually
from tests.quick_frames import DINO, blot, dice, write_blots


@given(seed=st.integers(0, 99), trust=st.lists(st.floats(0, 1), min_size=1, max_size=4))
def test_the_pair_gives_probabilities_and_without_trust_they_are_the_networks(seed, trust):
    logits = torch.randn(2, 1 + len(trust), 4, 4, generator=torch.Generator().manual_seed(seed))
    network, quick = (5 * logits).softmax(dim=1)
    pair = paired(network, quick, trust)
    assert pair.min() >= 0
    torch.testing.assert_close(pair.sum(dim=0), torch.ones(4, 4))
    torch.testing.assert_close(paired(network, quick, [0] * len(trust)), network)


def test_trust_follows_the_checks_and_forgets_old_ones():
    behind = Lead().after([-0.4] * 8)
    assert trust_in_quick(behind.mean, fit=0.95) == 0
    assert trust_in_quick(Lead().after([-0.4]).mean, fit=0.95) > 0
    assert trust_in_quick(behind.after([0.1] * 8).after([0.1] * 8).mean, fit=0.95) > 0.5


def test_a_class_that_is_too_thin_for_the_quick_model_gets_no_trust():
    """Even these features, which hold the whole label, cannot draw a line that is thinner than its grid."""
    mask = np.zeros((288, 288), np.uint8)
    mask[40:140, 40:140] = 1
    mask[200, :] = 2
    patches = np.zeros((PATCHES, PATCHES, WIDTH), np.float16)
    patches[..., :256] = mask.reshape(PATCHES, 16, PATCHES, 16).swapaxes(1, 2).reshape(PATCHES, PATCHES, 256)
    example = QuickExample.of(Features(patches, Box(0, 0, 288, 288)), mask, {1, 2, 3}, {})
    trust = [trust_in_quick(0, fit) for fit in QuickModel([example], classes=3, seed=0).fit]
    assert trust == [0.5, 0, 0]


@pytest.mark.parametrize("knowing", [0, 2])
def test_a_class_that_was_added_later_does_not_spoil_the_quick_models_others(knowing):
    examples = []
    for number in range(6):
        labels = np.zeros((PATCHES, PATCHES), np.uint8)
        labels[number : number + 5, 2:7], labels[10:15, number : number + 5] = 1, 2
        patches = np.eye(3, dtype=np.float16)[labels].repeat(WIDTH // 3, axis=2)
        mask = np.kron(labels if number < knowing else labels % 2, np.ones((4, 4), np.uint8))
        answered = {1, 2} if number < knowing else {1}
        examples.append(QuickExample.of(Features(patches, Box(0, 0, *mask.shape)), mask, answered, {}))
    assert QuickModel(examples, classes=2, seed=0).fit == pytest.approx([1, min(1, knowing)], abs=0.05)


@given(*[st.integers(0, 39)] * 2, *[st.integers(1, 40)] * 2)
def test_only_a_dark_margin_is_cut_off(top, left, height, width):
    picture = torch.zeros(3, 40, 50)
    picture[1, top : top + height, left : left + width] = 0.5
    box = bright_part(picture)
    assert box.crop(picture).shape[1:] == (box.height, box.width)
    assert box.crop(picture).sum() == picture.sum()


def test_patches_keep_their_place_on_a_grid_over_the_whole_slice():
    patches = np.stack(np.mgrid[:PATCHES, :PATCHES], axis=-1)
    assert np.array_equal(Features(patches, Box(0, 0, 50, 70)).over_whole((50, 70)), patches)
    spread = Features(patches, Box(0, 36, 36, 36)).over_whole((36, 72))
    assert spread[:, 0, 0].tolist() == list(range(PATCHES))
    assert spread[0, 9:, 1].tolist() == pytest.approx(range(1, PATCHES, 2), abs=1)
    assert not spread[0, :9, 1].any()


def test_soft_tissues_differ_in_a_cts_picture():
    picture = as_picture(np.array([[[-1000, 0, 60, 1500]]], np.int16), [Intensity(-1000, 1500, -500, 500)])
    assert (picture[:, 0, 2] - picture[:, 0, 1]).max() > 0.1


def test_the_store_keeps_the_slices_used_last_and_makes_a_damaged_one_again(bench, monkeypatch):
    encoded = []

    def encode(pixels, intensity):
        encoded.append(pixels)
        return Features(pixels.astype(np.float16), Box(0, 0, 1, 1))

    monkeypatch.setattr(store, "Encoder", lambda *arguments: SimpleNamespace(encode=encode))
    monkeypatch.setattr(store, "MAX_SLICES", 3)
    monkeypatch.setattr(store, "SPARED_BYTES", 0)
    [case] = bench.add("a").open(labels="organ").store.dataset.cases
    features = store.FeatureStore(bench.state / "cache", None, CPU)
    for index in (0, 1, 2):
        features.of(case, index)
    for file in (bench.state / "cache" / "features").iterdir():
        os.utime(file, (0, int(file.stem[-1])))
    features.of(case, 0)
    features.of(case, 3)
    assert ([features.has(case, index) for index in range(4)], len(encoded)) == ([True, False, True, True], 4)

    for length in (0, 100):
        for file in (bench.state / "cache" / "features").iterdir():
            file.write_bytes(file.read_bytes()[:length])
        assert (features.of(case, 0).patches == encoded[0]).all()
    monkeypatch.setattr(store, "SPARED_BYTES", 2**62)
    features.of(case, 5)
    assert not features.has(case, 5)


def test_teaching_leaves_out_validation_and_whole_patients_and_a_growing_pool_changes_no_lot(bench):
    bench.add(*(f"case{number}" for number in range(30))).open(labels="organ")
    split = bench.store.split
    taught = slices_to_teach(split)
    keys = {at.key for at in taught}
    assert split.reserved
    assert not keys.intersection(split.reserved)
    assert 10 < len(keys) < 30 - len(split.reserved)
    assert set(slices_to_teach(split, 5)) < set(taught)
    assert len(slices_to_teach(split, 5)) == 5
    bench.add("more", "still more").open(labels="organ")
    assert all(is_teachable(at, bench.store.split) for at in taught)


@pytest.fixture
def blots(bench, tmp_path, monkeypatch):
    """A study of the default recipe, whose folder of weights has the network's and lacks the quick model's."""
    needs.weights(DINO)
    (weights := tmp_path / "weights").mkdir()
    save_file(imagenet.untrained(convnext.ENCODER).state_dict(), weights / f"{convnext.ENCODER}.safetensors")
    write_blots(bench.images, 24)
    monkeypatch.setattr("nextslice.rounds.worker.teaching.MIN_SLICES", 4)
    monkeypatch.setattr("nextslice.study.suggestions.SECONDS_BETWEEN_ATTEMPTS", 0.1)
    conf = {"steps": 30, "max_size": 64, "threads": 1, "draw_map": False, "sam": False, "auto_train": False}
    bench.open(labels="blot", imagenet_weights=weights, inline=True, **conf).study.start()
    bench.supply_weights = partial((weights / f"{ENCODER}.safetensors").symlink_to, DINO.folder(None) / hub.WEIGHTS)
    return bench


def truth(request):
    return blot(int(request.name)).T


def shown(bench, image):
    return bench.study.masks.of_slices(bench.store.find(image)).mask[0]


def test_the_second_slice_has_an_outline_until_outlines_prove_worse_than_none(blots):
    blots.supply_weights()
    first, second = blots.ask(), blots.ask()
    assert not shown(blots, second.id).any()
    blots.answer(first.id, 0, truth(first))
    eventually(lambda: shown(blots, second.id).any())
    assert dice(shown(blots, second.id), truth(second)) > 0.8
    # What is signed or exported never rests on it.
    assert not blots.study.masks.of_case(blots.store.find(second.id), 0, None, None).mask.any()
    assert not shown(blots, second.name).any()

    third = blots.ask()
    eventually(lambda: shown(blots, third.id).any())
    revision = blots.study.dashboard.status().suggestions
    blots.answer(second.id, 0, np.roll(truth(second), 48, axis=(0, 1)))
    eventually(lambda: blots.study.dashboard.status().suggestions > revision)
    assert not shown(blots, third.id).any()


def test_a_study_says_that_it_lacks_the_weights_and_teaches_once_they_come_without_making_labels(blots):
    def label_and_train(count):
        for request in [blots.ask() for _ in range(count)]:
            blots.answer(request.id, 0, truth(request))
        assert blots.study.rounds.train(wait=True).status == "DONE"
        return blots.scheduler.state

    state = label_and_train(2)
    assert state.record.teaching is None
    assert "weights could not be loaded" in state.predictor.card.choices["teaching"]

    blots.supply_weights()
    state = label_and_train(2)
    teaching = state.record.teaching
    assert teaching.leads["blot"].weight == 2
    assert teaching.slices >= 4
    assert f"taught on {teaching.slices} unlabelled" in state.predictor.card.choices["teaching"]
    assert (state.record.training_slices, blots.study.dashboard.status().confirmed_slices) == (4, 4)

    split = blots.store.split
    unlabelled = [SliceId(key, 0) for key in split.dataset.by_key if key not in split.label_index.volumes]
    taught = {at for at in unlabelled if state.predictor.card.experience.has_learnt_from(at.key)}
    audits = state.record.assessment.audits
    assert len(taught) == teaching.slices
    assert audits
    assert not any(is_teachable(at, split) for at in audits)
    assert all(is_teachable(at, split) and not split.is_reserved(at.key) for at in taught)

    request = blots.ask()
    eventually(lambda: blots.study._suggestions.of(request.slice_ids[0], state, blots.store.labels.now()) is not None)
    assert dice(shown(blots, request.id), truth(request)) > 0.8


def test_nothing_is_taught_while_the_quick_model_cannot_find_every_class(blots):
    blots.supply_weights()
    blots.study.classes.change(AddClass(name="speck"), author="ann")
    for request in [blots.ask() for _ in range(3)]:
        blots.answer(request.id, 0, truth(request))
    assert blots.study.rounds.train(wait=True).status == "DONE"
    state = blots.scheduler.state
    assert state.record.teaching.trust["blot"] > 0
    assert state.record.teaching.slices == 0
    assert state.predictor.card.choices["teaching"].endswith("is still poor at speck.")


def test_signed_slices_teach_without_becoming_labels_or_audits(blots):
    for request in [blots.ask() for _ in range(3)]:
        blots.answer(request.id, 0, truth(request))
    assert blots.study.rounds.train(wait=True).status == "DONE"
    split = blots.store.split
    signed = [case for key, case in split.dataset.by_key.items() if key not in split.label_index.volumes]
    for case in signed:
        blots.sign(case.name)
    assert blots.study.rounds.train(wait=True).status == "DONE"

    record = blots.scheduler.state.record
    experience = blots.scheduler.state.predictor.card.experience
    learnt = [SliceId(case.volume.key, 0) for case in signed if experience.has_learnt_from(case.volume.key)]
    assert (record.training_slices, record.signed_slices) == (3, len(learnt))
    assert 0 < len(learnt) < len(signed)
    assert not set(learnt).intersection(record.assessment.audits)
    assert all(is_teachable(at, blots.store.split) for at in learnt)
