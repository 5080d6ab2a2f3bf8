"""Writing into a round's model what it has learnt from, and what its study's scans look like."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch

from nextslice.dataset.cases import Case, SliceId
from nextslice.labels.patients import Patients
from nextslice.model.inference.likeness import Traits, described_slices, traits_of
from nextslice.model.inference.limits import KEY_DIGITS, Experience, shows_air
from nextslice.model.inference.model import Model
from nextslice.rounds.worker.context import RoundContext
from nextslice.rounds.worker.labelled import LabelledSlices

DESCRIBED_CASES = 200


def with_experience(
    model: Model, context: RoundContext, labelled: LabelledSlices, *, cases: Collection[str], earlier: Experience | None
) -> Model:
    """Return the same model with its `Experience`.

    Args:
        cases: The keys of the volumes that it trained on, besides the labelled ones.
        earlier: That of the study's model before this round.
    """
    split = context.split
    pool = [
        case
        for key, case in sorted(split.dataset.by_key.items())
        if key in context.slices and key not in split.test_cases
    ]
    # One scan for each patient, as two of one person are more alike than a new scan will be to any.
    patients = Patients.of(split.dataset)
    described = list({patients.volumes_with(case.volume.key)[0]: case for case in pool}.values())
    with_labels = {at.key for at in labelled.training}
    keys = {key[:KEY_DIGITS] for key in (*with_labels, *cases, *(at.key for at in labelled.validation))}
    keys.update(earlier.cases if earlier else ())
    [(names, _)] = Counter(case.source.channel_names for case in pool).most_common(1)
    experience = Experience(
        channel_names=names if len(names) == model.card.plan.channels else (),
        cases=tuple(sorted(keys)),
        labelled_cases=len(with_labels),
        labelled_slices=len(labelled.training),
        scans=tuple(_traits(context, case) for case in described[:DESCRIBED_CASES]),
        air_share=float(np.mean([shows_air(case.volume.intensity) for case in pool])),
    )
    return replace(model, card=model.card.model_copy(update={"experience": experience}))


def _traits(context: RoundContext, case: Case) -> Traits:
    volume = case.volume
    slices = [context.slices[SliceId(volume.key, index)] for index in described_slices(volume.slices)]
    return traits_of(torch.from_numpy(np.stack(slices)), context.slices.plan, volume.slicing)
