"""The study's status and rounds as JSON."""

import os
from collections.abc import Collection
from dataclasses import asdict

from nextslice.errors import NotFoundError
from nextslice.rounds.scores import Scores
from nextslice.server.monailabel.datastore import Json
from nextslice.server.monailabel.progress import in_words
from nextslice.strategies.steps import cluster
from nextslice.study.study import Study

RECORDED_SCORES = ("entropy", "umap", "model_divergence", "cam_divergence", "campus")


def status(study: Study) -> Json:
    supervisor = study.learner.supervisor
    active, history = supervisor.active, supervisor.history()  # first: once it is idle, all below is final
    dataset, label_index = study.store.dataset, study.store.labels.label_index
    present = [labels for key, labels in label_index.volumes.items() if key in dataset.by_key]
    last = active[0] if active else history[-1] if history else None
    failure, pacs_cache = (
        last.report.message if last and last.report.status == "ERROR" else None,
        study.store.pacs_cache,
    )
    return {
        "confirmed_slices": sum(len(labels.confirmed) for labels in present),
        "draft_slices": sum(len(labels.drafts) for labels in present),
        "flagged_slices": sum(len(labels.flagged) for labels in present),
        "skipped_slices": sum(len(labels.skipped) for labels in present),
        "total_slices": dataset.total_slices,
        "volumes": len(dataset.cases),
        "labelled_volumes_gone": sorted(
            v.versions[-1].name for k, v in label_index.volumes.items() if k not in dataset.by_key
        ),
        "round": study.store.rounds.number,
        "busy": bool(active),
        "worker_ready": bool((worker := supervisor.worker) and worker.is_ready),
        "activity": in_words(last) if last else "Waiting for labels.",
        "error": " ".join(filter(None, [failure or study.learner.problem, pacs_cache.problem if pacs_cache else None]))
        or None,
        "advice": asdict(study.advice),
        "skipped": [{"file": skipped.file, "reason": skipped.reason} for skipped in study.skipped],
        "classes": study.classes,
        "strategy": study.settings.strategy,
        "recipe": study.setup.recipe.name,
        "batch_size": study.settings.batch_size,
        "device": study.setup.device,
        "pid": os.getpid(),
        "state_dir": str(study.store.folder),
    }


def round_record(study: Study, number: int) -> Json:
    rounds = study.store.rounds
    record = rounds.finished.get(number)
    if record is None and number != 0:
        raise NotFoundError(f"There is no round {number}. The rounds so far are 0 to {rounds.number}.")
    picks = [{"volume": _name(study, pick.key), **pick.model_dump(exclude={"key"})} for pick in rounds.picks(number)]
    about = (
        record.model_dump(mode="json", exclude={"format", "number", "seconds", "calibration", "suspects"})
        if record
        else {}
    )
    return {
        "round": number,
        **about,
        "model": str(rounds.model_path(number)) if record else None,
        "timings": record.seconds if record else {},
        "picks": picks,
        "scores": scored_slices(study, number, rounds.scores(number), RECORDED_SCORES),
    }


def scored_slices(study: Study, number: int, scores: Scores, names: Collection[str]) -> list[Json]:
    arrays = {name: scores.arrays[name] for name in sorted({*names, "pseudo_label"}) if name in scores.arrays}
    columns = {name: rows.tolist() for name, rows in arrays.items() if name != "umap"}
    if "umap" in arrays:
        columns["embedding"] = arrays["umap"].tolist()
        columns["cluster"] = clusters(study, number, scores)
    return [
        {"volume": _name(study, key), "slice": index, **{name: column[row] for name, column in columns.items()}}
        for row, (key, index) in enumerate(scores.slices if columns else ())
    ]


def clusters(study: Study, number: int, scores: Scores) -> list[int]:
    """Those of the round's UMAP that `entropy-umap` goes by."""
    return cluster(scores.arrays["umap"], study.settings.batch_size, study.settings.seed_of(number)).tolist()


def _name(study: Study, key: str) -> str | None:
    case = study.store.dataset.by_key.get(key)
    return case.name if case else None
