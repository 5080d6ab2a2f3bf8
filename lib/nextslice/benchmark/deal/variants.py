"""What a DEAL benchmark can compare. A variant is a strategy, with the settings of the server that runs it."""

from dataclasses import dataclass, field

AS_IN_PAPER: dict[str, object] = {"weak_labels": "always", "pseudo_labels": False, "gate": False}
WITH_PSEUDO_LABELS = AS_IN_PAPER | {"pseudo_labels": True}
SERVED, MASKS_ONLY, DEFAULT_RECIPE = "served", "masks-only", "default-recipe"
WITHOUT_CAMS = (MASKS_ONLY, DEFAULT_RECIPE)


@dataclass(frozen=True)
class Variant:
    """One row of a DEAL benchmark's report.

    Attributes:
        description: What the report says of it.
        strategy: The server's strategy.
        conf: The server's settings.
        scoring: The scoring method that computes the strategy's arrays.
        needs_labels: Whether it compares frames with labelled ones. If so, half of its first cycle is random.
        knows_classes: Whether its server has a recipe of DEAL's. If not, it shares nothing with the start.
    """

    description: str
    strategy: str
    conf: dict[str, object] = field(default_factory=lambda: AS_IN_PAPER)
    scoring: str | None = None
    needs_labels: bool = False
    knows_classes: bool = True

    @property
    def shared_rounds(self) -> int:
        """How many of the start's two rounds it goes on from."""
        if self.conf == AS_IN_PAPER:
            return 2
        return 1 if self.conf.get("pseudo_labels") else 0


def _baseline(name: str, chooses: str, scoring: str | None = None, *, needs_labels: bool = False) -> dict[str, Variant]:
    return {name: Variant(f"A baseline of the paper: {chooses}.", name, scoring=scoring, needs_labels=needs_labels)}


def _ablation(part: str, without: str) -> dict[str, Variant]:
    conf = WITH_PSEUDO_LABELS | {"ablation": part}
    return {f"deal-no-{part}": Variant(f"The paper's method without {without}.", "deal", conf, "cam-divergence")}


BASELINES = {
    **_baseline("random", "frames at random"),
    **_baseline("cam-dice", "frames by the Dice of their prediction and their CAM", "cam-dice"),
    **_baseline("coreset-features", "frames far from the labelled ones", "features", needs_labels=True),
    **_baseline("vaal", "frames that a discriminator takes for unlabelled", "vaal", needs_labels=True),
    **_baseline("core-gcn", "a core set of a graph network's features", "gcn", needs_labels=True),
    **_baseline("uncertain-gcn", "frames by a graph network's confidence", "gcn", needs_labels=True),
    **_baseline("ggs", "gradient-guided sampling in a VAE's latent space", "ggs", needs_labels=True),
}
ABLATIONS = {
    **_ablation("discrepancy", "the coarse and fine decoders"),
    **_ablation("model-divergence", "the decoders' disagreement in its score"),
    **_ablation("cam-divergence", "the disagreement with the CAM in its score"),
}
VARIANTS = {
    "deal": Variant("The paper's method.", "deal", WITH_PSEUDO_LABELS, "cam-divergence"),
    "deal-no-pseudo-labels": Variant("The paper's method without pseudo labels.", "deal", scoring="cam-divergence"),
    **BASELINES,
    **ABLATIONS,
    SERVED: Variant("What a server with this recipe does by default, with no setting changed.", "default", {}),
    "served-no-gate": Variant(
        f"As {SERVED}, without the gate: what frames get that are known to show the target.",
        "default",
        {"gate": False},
    ),
    MASKS_ONLY: Variant(
        f"Trained on the masks that {SERVED} asked for, without CAMs. It has no model before its first masks, "
        "so it is compared from then on.",
        "random",
        {"weak_labels": "never"},
    ),
    DEFAULT_RECIPE: Variant(
        "The default recipe and strategy, which know no classes. Only answers that show the target count as masks. "
        "It has no model before its first masks, and is compared from then on.",
        "default",
        {"recipe": "default"},
        knows_classes=False,
    ),
}
