"""Refuse what Python's JSON and form parsers let through, but no reply, label file or database can hold."""

import json
from urllib.parse import unquote_to_bytes

from fastapi import Request

from nextslice.errors import UserError

FORMS = ("multipart/form-data", "application/x-www-form-urlencoded")
NOT_TEXT = "The request holds text that is not valid Unicode. Nothing was saved."
NOT_A_NUMBER = "The request holds NaN, Infinity, or a number that is too large. Nothing was saved."


async def refuse_bad_values(request: Request) -> None:
    """Check a request's query, its JSON body, and its form with the JSON in `params`. It runs before every route."""
    try:
        unquote_to_bytes(request.scope["query_string"]).decode()
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind.endswith("json"):
            _check_json(await request.body())
        elif kind in FORMS:
            for name, value in (await request.form()).multi_items():
                text = value if isinstance(value, str) else value.filename or ""
                text.encode()
                if name == "params":
                    _check_json(text)
    except UnicodeError:
        raise UserError(NOT_TEXT) from None


def _check_json(text: str | bytes) -> None:
    try:
        json.dumps(json.loads(text), allow_nan=False, ensure_ascii=False).encode()
    except json.JSONDecodeError:
        return  # a route that reads it says so
    except UnicodeError:
        raise
    except ValueError:
        raise UserError(NOT_A_NUMBER) from None
    except RecursionError:
        raise UserError("The request's JSON is nested too deeply. Nothing was saved.") from None
