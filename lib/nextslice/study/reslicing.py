"""Moving the volumes that have no label to another plane, before a study is served."""

import logging

from nextslice.labels.store import Store
from nextslice.rounds.records import Rounds

logger = logging.getLogger(__name__)


def reslice(store: Store) -> None:
    """Read again each unlabelled volume that is not sliced as a new one would be.

    All that names its slices by number goes first, so that a crash leaves nothing that points at the wrong pixels.
    """
    keys = store.catalog.in_other_planes()
    moved = {key for key in keys if key not in store.labels.index.volumes}
    if moved:
        Rounds(store.database, store.folder).forget(moved)
        store.assignments.forget(moved)
        store.served.forget(moved)
        for path in store.folder.glob("cache/*.*"):
            path.unlink()
        store.catalog.forget_volumes(moved)
        store.scan()
    logger.warning(
        "Moved %d volume(s) to another plane. %d with labels stay as they are.", len(moved), len(keys) - len(moved)
    )
