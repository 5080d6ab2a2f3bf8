"""What holds for every state that this release has written."""

from nextslice.durable import matches_checksum
from nextslice.offline.maintenance import kinds
from nextslice.offline.maintenance.check import check


def assert_accounted_for(state):
    """Every file is of a known kind, and is whole. Each has a checksum, unless its sidecar or SQLite vouches for it."""
    assert kinds.unknown_files(state) == []
    stored = [path for path, kind in kinds.stored_files(state).items() if kind not in (kinds.MASKS, kinds.DATABASE)]
    assert [path for path in stored if not matches_checksum(path)] == []
    assert check(state).problems == []
