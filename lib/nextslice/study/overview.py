"""What the dashboard shows, as JSON."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

import numpy as np

from nextslice.annotations.index import VolumeLabels
from nextslice.dataset.cases import Case, SliceId
from nextslice.errors import NotFoundError
from nextslice.server.monailabel.datastore import Json
from nextslice.study import status as views
from nextslice.study.study import Study

SHOWN_CARDS = 24


def overview(study: Study) -> Json:
    store, selection, running = study.store, study.learner.queue.selection, study.learner.supervisor.running
    status, by_key, label_index = views.status(study), store.dataset.by_key, store.labels.label_index
    present = {key: labels for key, labels in label_index.volumes.items() if key in by_key}
    pseudo = study.deal_maps.pseudo_labelled(study.setup.deal) if study.setup.deal else []

    def cards(found: Iterable[tuple[SliceId, Json]]) -> Json:
        known = [(at, about) for at, about in found if at.key in by_key]
        return {
            "count": len(known),
            "first": [
                {"key": key, "slice": index} | _named(by_key[key]) | about
                for (key, index), about in known[:SHOWN_CARDS]
            ],
        }

    drafts = [(SliceId(key, i), layers[-1]) for key, labels in present.items() for i, layers in labels.drafts.items()]
    suspects = [
        (SliceId(suspect.key, suspect.slice), {"dice": suspect.dice, "author": layers[-1].author})
        for suspect in (store.rounds.latest.suspects if store.rounds.latest else ())
        if (layers := label_index.of(suspect.key).confirmed.get(suspect.slice)) and layers[-1].id == suspect.version
    ]
    return {
        "status": status,
        "progress": running.report.done / max(1, running.report.total) if running else None,
        "model": study.learner.predictor.number if study.learner.predictor else None,
        "labels_version": label_index.latest,
        "map_edition": f"{selection.number} {len(selection.scores.slices)}"
        if "umap" in selection.scores.arrays
        else None,
        "deal_maps": study.deal_maps.kinds(study.learner.predictor),
        "authors": _authors(present.values()),
        "rounds": [
            record.model_dump(include={"number", "training_slices", "estimated_dice", "validation_dice", "loss"})
            | {"seconds": sum(record.seconds.values()), "setback": record.regression_warning}
            for record in store.rounds.finished.values()
        ],
        "queue": cards(
            (pick.slice_id, {"reason": pick.reason, "strategy": pick.strategy, "pseudo_label": pick.key in pseudo})
            for pick in study.learner.queue.upcoming()
        ),
        "drafts": cards(
            (at, {"version": v.id, "author": v.author, "replaces": label_index.is_confirmed(at)})
            for at, v in sorted(drafts, key=lambda draft: (-draft[1].id, draft[0]))
        ),
        "suspects": cards(suspects),
        "pseudo_labels": cards((SliceId(key, 0), {}) for key in pseudo),
        "skipped_slices": cards((at, {}) for at in label_index.skipped()),
    }


def pool_map(study: Study) -> Json:
    """As columns. The scored slices come first, then the confirmed ones, which have no entropy or cluster."""
    selection, by_key = study.learner.queue.selection, study.store.dataset.by_key
    scores = selection.scores
    if "umap" not in scores.arrays:
        raise NotFoundError("This round has no map. POST /scoring/entropy-umap makes one.")
    slices = [*scores.slices, *scores.placed]
    points = np.concatenate([scores.arrays["umap"], np.reshape(list(scores.placed.values()), (-1, 2))]).round(3)
    numbers = {key: number for number, key in enumerate(dict.fromkeys(key for key, _ in slices))}
    entropy = scores.arrays.get("entropy")
    return {
        "volumes": [{"key": key} | (_named(by_key[key]) if key in by_key else {}) for key in numbers],
        "is_whole": study.learner.has_scored(()),
        "volume": [numbers[key] for key, _ in slices],
        "slice": [index for _, index in slices],
        "x": points[:, 0].tolist(),
        "y": points[:, 1].tolist(),
        "entropy": None if entropy is None else entropy.astype(float).round(2).tolist(),
        "cluster": views.clusters(study, selection.number, scores),
    }


def confirmed_slices(study: Study) -> dict[str, list[int]]:
    return {key: sorted(labels.confirmed) for key, labels in study.store.labels.label_index.volumes.items()}


def _named(case: Case) -> Json:
    return {"volume": case.name, "is_frame": case.volume.slices == 1}


def _authors(volumes: Iterable[VolumeLabels]) -> list[Json]:
    """A slice counts for whoever answered for it last."""
    counts, latest = Counter[str](), dict[str, datetime]()
    for version in (layers[-1] for labels in volumes for layers in labels.confirmed.values()):
        counts[version.author] += 1
        latest[version.author] = max(version.time, latest.get(version.author, version.time))
    return [{"name": name, "slices": count, "latest": latest[name].isoformat()} for name, count in counts.most_common()]
