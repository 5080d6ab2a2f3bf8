"""The MONAI Label app: wiring only."""

import logging
import os
import sqlite3
from pathlib import Path

from monailabel.app import app as api
from monailabel.config import settings as monailabel_settings
from monailabel.interfaces.app import MONAILabelApp

from nextslice import __version__
from nextslice.errors import UserError
from nextslice.images.dicom.pacs_query import FILTER_VARIABLE
from nextslice.labels.assignments import Purpose
from nextslice.methods import parse_settings
from nextslice.server import transfer
from nextslice.server.address_in_log import remove_query_from_log
from nextslice.server.auth.logins import Logins
from nextslice.server.auth.roles import named
from nextslice.server.auth.token import is_wsl
from nextslice.server.install import install_routes
from nextslice.server.monailabel.clicks import KINDS, Clicking
from nextslice.server.monailabel.datastore import StudyDatastore
from nextslice.server.monailabel.infer import Segmentation
from nextslice.server.monailabel.scoring import SliceScoring
from nextslice.server.monailabel.strategy import SliceStrategy
from nextslice.server.monailabel.train import Training
from nextslice.server.replies import Json
from nextslice.server.routes import (
    answers,
    cases,
    clicks,
    dashboard,
    datastore,
    hints,
    jobs,
    leases,
    ohif,
    pages,
    pictures,
    presence,
    publishing,
    samples,
    sheets,
    unsupported,
)
from nextslice.server.routes import study as study_routes
from nextslice.study import Study

logger = logging.getLogger("nextslice")

MODEL = "segmentation"
SHOWN_FILES = 10


class NextSliceApp(MONAILabelApp):
    """What `monailabel start_server` loads."""

    address: str | None = None
    """What a browser opens, if `nextslice serve` has said."""

    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        remove_query_from_log(Path(app_dir), studies)
        if FILTER_VARIABLE not in monailabel_settings.model_fields_set:
            os.environ.pop(FILTER_VARIABLE, None)  # MONAI Label exports its own default, which the user did not choose
        try:
            self.study = Study(
                studies, parse_settings(conf), model_folder=Path(app_dir, "model"), reads_in_background=True
            )
            self.logins = Logins(self.study.folder)
        except (UserError, OSError, sqlite3.Error) as error:
            # Raised from here, the message would be buried under the web framework's traceback.
            logger.error("Cannot start: %s", error)
            os._exit(2)
        transfer.clear(self.study.folder)
        monailabel_settings.MONAI_LABEL_SESSIONS = False
        monailabel_settings.MONAI_LABEL_AUTO_UPDATE_SCORING = False
        super().__init__(
            app_dir,
            studies,
            conf,
            name="nextslice",
            description="Tells an annotator which slice to label next. For research; not a medical device.",
            version=__version__,
            labels=list(self.study.classes.current.names),
        )

    def init_datastore(self) -> StudyDatastore:
        return StudyDatastore(self.study)

    def init_infers(self) -> dict[str, Segmentation | Clicking]:
        others = {name: Segmentation(self.study, name) for name in self.study.model.others}
        return {MODEL: Segmentation(self.study), **others, **{name: Clicking(self.study, name) for name in KINDS}}

    def init_trainers(self) -> dict[str, Training]:
        return {MODEL: Training(self.study)}

    def init_scoring_methods(self) -> dict[str, SliceScoring]:
        return {name: SliceScoring(self.study, name) for name in self.study.rounds.scoring_methods}

    def init_strategies(self) -> dict[str, SliceStrategy]:
        """List the strategies. `default` comes first, which is what viewers preselect."""
        configured, strategies = self.study.settings.strategy, self.study.settings.strategies
        descriptions = {"default": f"{configured}: {strategies[configured].description}"}
        descriptions |= {name: strategy.description for name, strategy in strategies.items()}
        descriptions[Purpose.SIGN_OFF.value] = (
            "The most doubtful case that is not signed yet, whole. Submitting it signs it"
        )
        return {name: SliceStrategy(self.study, name, description) for name, description in descriptions.items()}

    def info(self) -> Json:
        """Describe the app, with its classes as they are now."""
        return Json(super().info(), labels=list(self.study.classes.current.names))

    def next_sample(self, request: Json) -> Json:
        """Lease the next slices. The stock method would turn "all handed out" into "all labelled"."""
        strategy: SliceStrategy = named("strategy", request.get("strategy") or "default", self._strategies)
        return strategy(request, self.datastore())

    def infer(self, request: Json, datastore: object = None) -> Json:
        """Run a model. The stock method would take an id for a path, and can save a prediction as a label."""
        file, params = named("model", request["model"], self._infers)(request)
        return {"file": file, "params": params}

    def on_init_complete(self) -> None:
        routers = [
            samples.router(self.study, self.info, self._strategies, self._infers, self.logins),
            datastore.router(self.study, self.datastore()),
            jobs.training(self.study, self._trainers),
            jobs.scoring(self.study, self._scoring_methods),
            study_routes.router(self.study),
            dashboard.router(self.study),
            cases.router(self.study),
            publishing.router(self.study),
            leases.router(self.study),
            sheets.router(self.study),
            presence.router(self.study),
            pictures.router(self.study),
            answers.router(self.study),
            clicks.router(self.study),
            hints.router(self.study),
            pages.router(self.study),
            ohif.router(self.study),
            unsupported.router(),
        ]
        install_routes(api, routers, self.logins, self.study)
        self.study.start()
        _announce(self.study)
        who = "Everyone must log in" if self.logins.are_required else "With no accounts, only your own user gets in"
        address = self.address or f"http://127.0.0.1:{monailabel_settings.MONAI_LABEL_SERVER_PORT}/"
        logger.info("%s. Ctrl+C stops the server.", who)
        is_for_other_machines = self.study.settings.plain_http or address.startswith("https:")
        needs_token = not self.logins.are_required and (is_for_other_machines or is_wsl())
        if not self.logins.token.announce(address, is_needed=needs_token):
            logger.info("Open %s", address)


def _announce(study: Study) -> None:
    dataset = study.images.dataset
    masks = study.images.files_like_masks
    logger.info("Labels and models are kept in %s", study.folder)
    classes = (
        f"Classes: {', '.join(study.classes.current.names)}"
        if study.classes.are_named
        else "The first page asks for the classes"
    )
    rest = f", and {unread} more to read" if (unread := study.images.unread) else ""
    logger.info("%d image(s) with %d slices%s. %s.", len(dataset.cases), dataset.total_slices, rest, classes)
    if not dataset.cases:
        logger.warning("There is no usable image in %s. Is that the right place?", study.name)
    left_out = study.images.skipped + study.proposals.skipped
    for skipped in left_out[:SHOWN_FILES]:
        logger.warning(
            "Skipped %s: %s", "a file (see the dashboard)" if skipped.is_private else skipped.file, skipped.reason
        )
    if len(left_out) > SHOWN_FILES:
        logger.warning("The dashboard lists all %d skipped files", len(left_out))
    if masks and not (study.settings.import_labels or study.settings.proposals):
        logger.warning(
            "These look like masks, and are left alone: %s. To train on them, add --conf import_labels DIR",
            ", ".join(dict.fromkeys(Path(name).name for name in masks[:SHOWN_FILES])),
        )
