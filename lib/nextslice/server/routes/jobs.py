"""Starting, watching and stopping training and scoring."""

from fastapi import APIRouter
from fastapi.params import Depends

from nextslice.errors import NotFoundError
from nextslice.server.auth.roles import ADMIN, ANNOTATOR, USER, named
from nextslice.server.monailabel.scoring import SliceScoring
from nextslice.server.monailabel.train import Training
from nextslice.server.params import TrainParams
from nextslice.server.replies import Json, Scored, Trained
from nextslice.study import Study
from nextslice.study.progress import TaskStatus
from nextslice.study.rounds import TaskKind
from nextslice.study.scores import MethodScores


def training(study: Study, trainers: dict[str, Training]) -> APIRouter:
    """Return the routes under `/train`."""
    routes = _watching(study, "train", may_stop=ADMIN)

    @routes.post("/", dependencies=[ADMIN], response_model_exclude_unset=True)
    def start_any(params: Json | None = None, run_sync: bool = False) -> Trained:
        return start(next(iter(trainers), ""), params, run_sync)

    @routes.post("/{model}", dependencies=[ADMIN], response_model_exclude_unset=True)
    def start(model: str, params: Json | None = None, run_sync: bool = False) -> Trained:
        """Start a round, or join the one that is learning from the same labels."""
        return named("model", model, trainers).run(TrainParams.parse(params), wait=run_sync)

    return routes


def scoring(study: Study, methods: dict[str, SliceScoring]) -> APIRouter:
    """Return the routes under `/scoring`."""
    routes = _watching(study, "scoring", may_stop=ANNOTATOR)

    @routes.post("/{method}", dependencies=[ANNOTATOR], response_model_exclude_unset=True)
    def start(method: str, run_sync: bool = False) -> Scored:
        """Have the newest model score every open slice, unless it has."""
        return named("scoring method", method, methods).run(wait=run_sync)

    @routes.get("/{method}", dependencies=[USER])
    def scores(method: str) -> MethodScores:
        """Each open slice's scores, with their round."""
        named("scoring method", method, methods)
        return study.rounds.method_scores(method)

    return routes


def _watching(study: Study, kind: TaskKind, *, may_stop: Depends) -> APIRouter:
    routes = APIRouter(prefix=f"/{kind}")

    @routes.get("/", dependencies=[USER], response_model_exclude_unset=True)
    def status(all: bool = False, check_if_running: bool = False) -> TaskStatus | list[TaskStatus]:
        """The task that is running, else the last one; or all of them."""
        if not (tasks := study.rounds.tasks(kind, only_active=check_if_running)):
            raise NotFoundError(
                f"No {kind} task is running." if check_if_running else f"There has been no {kind} task."
            )
        return tasks if all else next((task for task in tasks if task.status == "RUNNING"), tasks[-1])

    @routes.delete("/", dependencies=[may_stop], response_model_exclude_unset=True)
    def stop() -> TaskStatus | None:
        """Stop it. The previous model stays in use."""
        return study.rounds.stop(kind)

    return routes
