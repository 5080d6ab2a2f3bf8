"""Keep the server's paths out of the messages that people with a login are shown.

Only the user who started the server can act on a path, and they have its log.
"""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MESSAGE_KEYS = ("detail", "error", "message", "reason", "note", "activity", "problem")
"""The keys of replies that hold the server's own words. What people wrote is under others, and is left alone."""


class PrivatePaths:
    """ASGI middleware that shortens each path below the given folders, so that it begins with the folder's name."""

    def __init__(self, app: ASGIApp, folders: Iterable[Path]) -> None:
        self._app = app
        parents = {str(form.parent) for folder in folders for form in (folder.absolute(), folder.resolve())}
        parents.add(os.path.expanduser("~"))
        prefixes = sorted((parent + os.sep for parent in parents if Path(parent).name), key=len, reverse=True)
        self._prefixes = re.compile(rf"(?<![\w/])({'|'.join(map(re.escape, prefixes))})")
        self._encoded = [json.dumps(prefix, ensure_ascii=False)[1:-1].encode(errors="replace") for prefix in prefixes]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (scope["user"] and scope["user"].is_operator):
            return await self._app(scope, receive, send)
        start: Message | None = None
        body = b""

        async def send_without_paths(message: Message) -> None:
            nonlocal start, body
            is_start = message["type"] == "http.response.start"
            if is_start and Headers(scope=message).get("content-type") == "application/json":
                start = message
            elif start is None:
                await send(message)
            else:
                body += message.get("body", b"")
                if not message.get("more_body"):
                    await self._send_json(start, body, send)

        return await self._app(scope, receive, send_without_paths)

    async def _send_json(self, start: Message, body: bytes, send: Send) -> None:
        if any(prefix in body for prefix in self._encoded):
            body = json.dumps(self._shortened(json.loads(body)), separators=(",", ":")).encode()
            MutableHeaders(scope=start)["content-length"] = str(len(body))
        await send(start)
        await send({"type": "http.response.body", "body": body})

    def _shortened(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: self._shortened(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [self._shortened(each, key) for each in value]
        if isinstance(value, str) and key in MESSAGE_KEYS:
            return self._prefixes.sub("", value)
        return value
