"""Say in a plain sentence what pydantic found wrong with a user's input."""

import re
from collections.abc import Mapping
from typing import Any

Problem = Mapping[str, Any]
"""One entry of pydantic's `errors()`."""

NO_FIELDS = ("body", "query", "path", "int", "float", "str", "bool")
"""Steps of a problem's place that name a part of a request, or one side of a union."""
PYDANTIC_SUBJECT = re.compile(r"^(Input|String|List|Tuple|Dictionary|Value) (?=should)")


def in_words(problem: Problem) -> str:
    """Return a problem as a sentence. A validator's message that ends in a full stop is one already."""
    cause = _cause(problem)
    fields = [step for step in problem["loc"] if str(step).isidentifier() and step not in NO_FIELDS]
    subject = f"The field {fields[-1]}" if fields else "The request"
    if problem["type"] == "json_invalid":
        return "The request is not valid JSON."
    if problem["type"] == "missing":
        return f"{subject} is missing." if fields else "The request has no body."
    if PYDANTIC_SUBJECT.match(cause):
        return f"{subject} {PYDANTIC_SUBJECT.sub('', cause)}."
    if cause.endswith("."):
        return cause
    if not fields:
        return f"{cause[:1].upper()}{cause[1:]}."
    return f"{subject} cannot be used: {cause}."


def as_clause(problem: Problem) -> str:
    """Return a problem as the end of a sentence that has just quoted the value."""
    return PYDANTIC_SUBJECT.sub("it ", _cause(problem)).removesuffix(".")


def _cause(problem: Problem) -> str:
    return problem["msg"].removeprefix("Value error, ").replace(" after validation", "")
