"""What a DEAL benchmark can compare. A method is a strategy, with the settings of the server that runs it."""

from dataclasses import dataclass, field

AS_IN_PAPER: dict[str, object] = {"weak_labels": "always", "pseudo_labels": False}
WITH_PSEUDO_LABELS = AS_IN_PAPER | {"pseudo_labels": True}
SERVED, MASKS_ONLY = "served", "masks-only"


@dataclass(frozen=True)
class Method:
    strategy: str
    conf: dict[str, object] = field(default_factory=lambda: AS_IN_PAPER)
    scoring: str | None = None
    """The scoring method that has its arrays computed."""
    needs_labels: bool = False
    """To compare with. So it spends half of its first cycle at random."""

    @property
    def shared_rounds(self) -> int:
        """How many of the start's two rounds it goes on from."""
        return 2 if self.conf == AS_IN_PAPER else 1 if self.conf.get("pseudo_labels") else 0


METHODS = {
    "deal": Method("deal", WITH_PSEUDO_LABELS, "cam-divergence"),
    "deal-no-pseudo-labels": Method("deal", scoring="cam-divergence"),
    "random": Method("random"),
    "cam-dice": Method("cam-dice", scoring="cam-dice"),
    "coreset-features": Method("coreset-features", scoring="features", needs_labels=True),
    "vaal": Method("vaal", scoring="vaal", needs_labels=True),
    "core-gcn": Method("core-gcn", scoring="gcn", needs_labels=True),
    "uncertain-gcn": Method("uncertain-gcn", scoring="gcn", needs_labels=True),
    "ggs": Method("ggs", scoring="ggs", needs_labels=True),
    **{
        f"deal-no-{part}": Method("deal", WITH_PSEUDO_LABELS | {"ablation": part}, "cam-divergence")
        for part in ("discrepancy", "model-divergence", "cam-divergence")
    },
    SERVED: Method("default", {}),
    MASKS_ONLY: Method("random", {"weak_labels": "never"}),
}
"""`served` is the recipe's defaults. `masks-only` is given the very masks that `served` asked for, and no CAMs."""

BASELINES = ("random", "cam-dice", "coreset-features", "vaal", "core-gcn", "uncertain-gcn", "ggs")
