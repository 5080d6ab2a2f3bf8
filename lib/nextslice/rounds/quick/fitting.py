"""Fitting a quick model to a study's labels."""

import heapq
from collections.abc import Collection
from contextlib import suppress

from nextslice.dataset.cases import SliceId
from nextslice.errors import ConflictError
from nextslice.labels.labels import LabelView
from nextslice.labels.split import ValidationSplit
from nextslice.model.quick.head import MAX_LEARNT_FROM, QuickExample, QuickModel
from nextslice.model.quick.store import FeatureStore
from nextslice.rounds.quick.teachable import lot_of


def learnt_slices(labels: LabelView, split: ValidationSplit) -> list[SliceId]:
    """Return the labelled slices that a quick model learns from: the newest, if there are too many."""
    index = labels.index
    in_pool = [at for at in index.for_training("training") if at.key in split.dataset.by_key]
    usable = [at for at in in_pool if split.may_learn_from(at.key)]
    # The slices of a volume that came in one piece are equally new. Their hashes spread those that are taken.
    return heapq.nlargest(MAX_LEARNT_FROM, usable, key=lambda at: (index.supervision(at).version, lot_of(at), at))


def fit_quick_model(
    features: FeatureStore, labels: LabelView, split: ValidationSplit, *, seed: int, without: Collection[SliceId] = ()
) -> QuickModel | None:
    """Return a model of the labels but for `without`, or None if none of them shows a structure."""
    examples = []
    for at in learnt_slices(labels, split):
        if at in without:
            continue
        case = split.dataset.by_key[at.key]
        upright = case.volume.slicing.upright
        mask, coverage = labels.taught(at)
        parts = {number: upright(coverage.flags(number)) for number in coverage.partial}
        with suppress(ConflictError):  # its file has just changed
            examples.append(QuickExample.of(features.of(case, at.slice), upright(mask), coverage.whole, parts))
    if not any(value for example in examples for value in example.target.values):
        return None
    return QuickModel(examples, classes=len(labels.classes.classes), seed=seed)
