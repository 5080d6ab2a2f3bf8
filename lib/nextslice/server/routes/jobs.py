"""Starting, watching and stopping training and scoring."""

from collections.abc import Callable

from fastapi import APIRouter, Response
from fastapi.params import Depends
from fastapi.responses import JSONResponse
from monailabel.interfaces.datastore import Datastore

from nextslice.errors import NotFoundError
from nextslice.rounds.tasks import Supervisor, Task
from nextslice.server.auth.roles import ADMIN, ANNOTATOR, USER, named
from nextslice.server.monailabel.datastore import Json
from nextslice.server.monailabel.progress import task_status
from nextslice.server.monailabel.scoring import SliceScoring
from nextslice.server.monailabel.train import Training

SECONDS_TO_STOP = 5


def training(trainers: dict[str, Training], datastore: Datastore, supervisor: Supervisor) -> APIRouter:
    routes = _watching("train", supervisor, lambda task: task.train, may_stop=ADMIN)

    @routes.post("/", dependencies=[ADMIN])
    def start_any(params: Json | None = None, run_sync: bool = False) -> Json:
        return start(next(iter(trainers), ""), params, run_sync)

    @routes.post("/{model}", dependencies=[ADMIN])
    def start(model: str, params: Json | None = None, run_sync: bool = False) -> Json:
        trainer = named("model", model, trainers)
        return trainer(params or {}, datastore) if run_sync else task_status(trainer.start(params))

    return routes


def scoring(methods: dict[str, SliceScoring], datastore: Datastore, supervisor: Supervisor) -> APIRouter:
    routes = _watching("scoring", supervisor, lambda task: task.scoring, may_stop=ANNOTATOR)

    @routes.post("/{method}", dependencies=[ANNOTATOR])
    def start(method: str, run_sync: bool = False) -> Response:
        scorer = named("scoring method", method, methods)
        return JSONResponse(scorer({}, datastore) if run_sync else task_status(scorer.start()))

    @routes.get("/{method}", dependencies=[USER])
    def scores(method: str) -> Response:
        """Each open slice's scores, with their round."""
        return JSONResponse(named("scoring method", method, methods).scores())

    return routes


def _watching(kind: str, supervisor: Supervisor, counts: Callable[[Task], bool], *, may_stop: Depends) -> APIRouter:
    routes = APIRouter(prefix=f"/{kind}")

    @routes.get("/", dependencies=[USER])
    def status(all: bool = False, check_if_running: bool = False) -> Json | list[Json]:
        active = list(filter(counts, supervisor.active))
        tasks = active if check_if_running else list(filter(counts, supervisor.history()))
        if not tasks:
            raise NotFoundError(
                f"No {kind} task is running." if check_if_running else f"There has been no {kind} task."
            )
        return [task_status(task) for task in tasks] if all else task_status(active[0] if active else tasks[-1])

    @routes.delete("/", dependencies=[may_stop])
    def stop() -> Json | None:
        # Scores that wait for a round are no reason to stop its training.
        tasks = [task for task in supervisor.active if counts(task) and (kind == "train" or not task.train)]
        for task in reversed(tasks):
            supervisor.stop(task)
        if not tasks:
            return None
        tasks[0].finished.wait(SECONDS_TO_STOP)
        return task_status(tasks[0])

    return routes
