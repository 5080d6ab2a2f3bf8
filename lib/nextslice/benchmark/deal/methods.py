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
    """For a strategy that needs labels to compare with: the scoring method that follows its random first half."""


METHODS = {
    "deal": Method("deal", WITH_PSEUDO_LABELS),
    "deal-no-pseudo-labels": Method("deal"),
    "random": Method("random"),
    "cam-dice": Method("cam-dice"),
    "coreset-features": Method("coreset-features", scoring="features"),
    "vaal": Method("vaal", scoring="vaal"),
    "core-gcn": Method("core-gcn", scoring="gcn"),
    "uncertain-gcn": Method("uncertain-gcn", scoring="gcn"),
    "ggs": Method("ggs", scoring="ggs"),
    **{
        f"deal-no-{part}": Method("deal", WITH_PSEUDO_LABELS | {"ablation": part})
        for part in ("discrepancy", "model-divergence", "cam-divergence")
    },
    SERVED: Method("default", {}),
    MASKS_ONLY: Method("random", {"weak_labels": "never"}),
}
"""`served` is the recipe's defaults. `masks-only` is given the very masks that `served` asked for, and no CAMs."""

BASELINES = ("random", "cam-dice", "coreset-features", "vaal", "core-gcn", "uncertain-gcn", "ggs")
