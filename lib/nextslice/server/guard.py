"""Who may talk to the server.

MONAI Label listens on every address and trusts every origin, and an app cannot change that. So each
request is checked here: it must come from this machine, and not from another site's page.
"""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD_BYTES = 2**32
"""Above an uncompressed float32 CT of 512 × 512 × 2,000."""
MAX_JSON_BYTES = 2**20
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
RESPONSE_HEADERS = {
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})

        headers = Headers(scope=scope)
        if reason := _refusal(scope, headers):
            return await JSONResponse({"detail": reason}, 403)(scope, receive, send)
        is_upload = headers.get("content-type", "").lower().startswith("multipart/form-data")
        limit = MAX_UPLOAD_BYTES if is_upload else MAX_JSON_BYTES
        too_large = f"The request is larger than the limit of {limit:,} bytes. Nothing was saved."
        if int(headers.get("content-length", 0)) > limit:
            return await JSONResponse({"detail": too_large}, 413)(scope, receive, send)
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, too_large)
            return message

        async def hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in RESPONSE_HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        return await self._app(scope, counted, hardened)


def _refusal(scope: Scope, headers: Headers) -> str | None:
    peer, host = scope.get("client"), headers.get("host", "").lower()
    if not peer or not _is_loopback(peer[0]) or any(name in headers for name in PROXY_HEADERS):
        return "This server answers only its own machine, and no proxy. From elsewhere, use an SSH tunnel."
    # Another name that resolves here is how a foreign page gets past the same-origin rule.
    if not _is_local_name(host):
        return "The Host header must be localhost or a loopback address such as 127.0.0.1."
    if headers.get("origin", "").lower() not in ("", f"{scope['scheme']}://{host}"):
        return "Requests from another Origin are refused."
    follows_link = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
    if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_link:
        return "Requests from another site's page are refused."
    return None


def _is_local_name(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    return "@" not in host and (name == "localhost" or _is_loopback(name))


def _is_loopback(address: str) -> bool:
    try:
        parsed = ip_address(address)
    except ValueError:
        return False
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback
