"""Which labelled slices are worth asking for again, after a class was added."""

import numpy as np

from nextslice.dataset.cases import SliceId
from nextslice.labels.store import Store
from nextslice.rounds.predictor import Predictor
from nextslice.rounds.records import Round
from nextslice.strategies.steps import evenly

LOOKED_AT = 200


def revisits(store: Store, predictor: Predictor | None, record: Round | None, count: int) -> dict[SliceId, str]:
    """Return up to `count` slices that probably show a class that is newer than their label, each with its reason.

    Once the model knows the class, it says where. Until then the best guess is a slice with much of the class that
    the new one lies inside, or else with much labelled anatomy of any kind.
    """
    labels = store.labels.now()
    classes = labels.classes
    found_by_model = record.revisits if record else []
    found = {}
    for at in found_by_model:
        if names := [classes.names[number - 1] for number in labels.newer_classes(at)]:
            found[at] = f"This slice was labelled before {' and '.join(names)} was added, and the model sees some here."

    learnt = predictor.classes_with_examples(classes) if predictor else set()
    lacking = [
        (at, unseen)
        for at in labels.index.confirmed()
        if at.key in store.dataset.by_key and (unseen := [n for n in labels.newer_classes(at) if n not in learnt])
    ]
    guesses = []
    for row in evenly(len(lacking), LOOKED_AT, np.random.default_rng(0)):
        at, (number, *_) = lacking[row]
        label = labels.label(labels.index.of(at.key).confirmed[at.slice], at.slice)
        outer = classes.outer_classes(number)
        if share := float(np.mean(label == outer[0] if outer else label > 0)):
            guesses.append((-share, at, classes.names[number - 1]))
    examples = {
        at: f"The model has no example of {name} yet. Add it to this labelled slice, if it is there."
        for _, at, name in sorted(guesses)
    }
    return dict(list((examples | found).items())[:count])
