"""Every method, found by the name of one of its recipes. No other module of the server imports a method's own code."""

from collections.abc import Mapping, Sequence

from nextslice.dataset.settings import Settings, validated
from nextslice.deal.method import Deal
from nextslice.errors import UserError
from nextslice.model.inference.model import Model
from nextslice.rounds.method import Method
from nextslice.rounds.records import Rounds
from nextslice.rounds.serving import Serving

METHODS: dict[str, type[Method]] = {recipe: method for method in (Method, Deal) for recipe in method.SETTINGS.RECIPES}


def parse_settings(conf: Mapping[str, object], source: str = "--conf") -> Settings:
    """Read settings as a user typed them, into the class of their recipe's method. `source` begins any error."""
    recipe = Settings.any_case(conf.get("recipe", "default"))
    if not isinstance(recipe, str) or recipe not in METHODS:
        raise UserError(f"{source} recipe {conf['recipe']}: no such recipe; choose from {', '.join(METHODS)}.")
    own, strategy = METHODS[recipe].SETTINGS, Settings.any_case(conf.get("strategy"))
    for other in (method.SETTINGS for method in METHODS.values()):
        for key in sorted(conf.keys() & other.model_fields.keys() - own.model_fields.keys()):
            hint = "; the classes to segment are named with labels" if key == "classes" else ""
            raise UserError(f"{source}: {key} belongs to the recipe {other.RECIPES[0]}{hint}.")
        if strategy in list(other.known_strategies().keys() - own.known_strategies().keys()):
            raise UserError(f"{source}: the strategy {strategy} needs the recipe {other.RECIPES[0]}.")
    return validated(own, conf, source=source)


def method_for(settings: Settings) -> Method:
    """Return the method that the settings' recipe belongs to."""
    return METHODS[settings.recipe](settings)


def stored_serving(model: Model, values: Sequence[int] | None = None, rounds: Rounds | None = None) -> Serving:
    """Return how a model is applied with no study running. `rounds` are its study's, if it is the newest model there.

    A checkpoint alone does not name its recipe, so its extras tell which method it is from.
    """
    latest = rounds.latest if rounds else None
    candidates = [METHODS[latest.recipe]] if latest and latest.recipe in METHODS else METHODS.values()
    for method in candidates:
        if model.extras.keys() <= set(method.EXTRAS):
            return method.stored_serving(model, values, rounds.folder(rounds.number) if rounds else None)
    raise UserError(f"The model has a part that this release of nextslice does not know: {', '.join(model.extras)}.")
