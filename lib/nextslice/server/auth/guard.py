"""Decide whether a request may reach the routes.

MONAI Label listens on every address and trusts every origin, and an app cannot change that. So each request
is checked here, before any route sees it. A study with accounts asks everyone for a login, its own machine
too, since a reverse proxy makes outsiders look local, and asks other machines for TLS. One without
accounts answers the user who started the server, and whoever has the token that it showed them.
"""

from urllib.parse import quote, urlencode, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nextslice.errors import UserError
from nextslice.server.auth.logins import Logins, User
from nextslice.server.auth.roles import peer_of
from nextslice.server.auth.socket_owner import is_own_connection, plain_address

MAX_UPLOAD_BYTES = 2**32
"""Above an uncompressed float32 CT of 512 × 512 × 2,000."""
MAX_JSON_BYTES = 2**20
MAX_ANONYMOUS_BYTES = 2**14
PUBLIC = {
    ("GET", "/auth/"),
    ("POST", "/auth/token"),
    ("GET", "/auth/login"),
    ("POST", "/auth/login"),
    ("POST", "/auth/logout"),
}
PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")
NEEDS_TLS = (
    "This server has no TLS, so passwords and images would cross the network in the clear. Whoever runs it must "
    "give it a certificate, or allow that with --conf plain_http true."
)
NEEDS_TOKEN = (
    "This connection is not known to come from the user who started the server. Send the token that the server "
    "has printed as `Authorization: Bearer`. That user can also let you in with `nextslice account add`."
)
RESPONSE_HEADERS = {
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class Guard:
    """ASGI middleware that identifies the user, refuses strangers and limits the size of requests."""

    def __init__(self, app: ASGIApp, logins: Logins, *, prefix: str = "", plain_http: bool = False) -> None:
        self._app = app
        self._logins = logins
        self._prefix = prefix
        self._plain_http = plain_http

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})

        request = Request(scope)
        path = scope["path"].removeprefix(scope.get("root_path", "")).removeprefix(self._prefix)
        try:
            scope["user"] = await run_in_threadpool(self._user, request, path)
        except HTTPException as refusal:
            return await JSONResponse({"detail": refusal.detail}, refusal.status_code)(scope, receive, send)
        if request.method == "GET" and "token" in request.query_params:
            return await self._follow_printed_address(request, path)(scope, receive, send)
        if scope["user"] is None:
            if not self._logins.are_required:
                self._logins.token.show_to_user()
            if (request.method, path) not in PUBLIC:
                return await _ask_for_login(request, path, self._logins.are_required)(scope, receive, send)

        limit = _limit_of(request)
        too_large = f"The request is larger than the limit of {limit:,} bytes. Nothing was saved."
        if int(request.headers.get("content-length", 0)) > limit:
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

    def _follow_printed_address(self, request: Request, path: str) -> Response:
        """Move the token from the address to a cookie, so that no page's address, Referer or access log holds it."""
        rest = urlencode([(name, value) for name, value in request.query_params.multi_items() if name != "token"])
        request.scope["query_string"] = rest.encode()
        page = quote(path.rpartition("/")[2])
        response = RedirectResponse(f"./{page}?{rest}" if rest else f"./{page}", 303, RESPONSE_HEADERS)
        # All ports of a host are sent its cookies, so one is set only for a browser that has no other way in.
        if request.scope["user"] and request.scope["user"].has_token:
            self._logins.remember(self._logins.token.text, request, response)
        return response

    def _user(self, request: Request, path: str) -> User | None:
        """Return the sender, or None if they have yet to log in. Raise if no login could admit the request."""
        try:
            needs_login = self._logins.are_required
        except (UserError, OSError) as error:
            raise HTTPException(503, "The study's accounts.json cannot be read, so nobody can log in.") from error
        if reason := _from_another_site(request):
            raise HTTPException(403, reason)
        token = self._logins.token_of(request)
        # Where a token is needed, the search for the socket's owner is at its slowest.
        if not needs_login and not self._logins.token.matches(token) and _is_from_the_owner(request):
            return User(None, is_operator=True)
        if _crosses_a_network_in_the_clear(request) and not self._plain_http:
            raise HTTPException(403, NEEDS_TLS)
        if needs_login and token:
            return self._logins.user(token)
        if not needs_login and any(map(self._logins.token.matches, [token, *request.query_params.getlist("token")])):
            return User(None, is_operator=True, has_token=True)
        images = request.query_params.getlist("image")
        is_download = (request.method, path) == ("GET", "/datastore/image") and len(images) == 1
        return User(None) if is_download and self._logins.take_ticket(images[0], peer_of(request)) else None


def _limit_of(request: Request) -> int:
    """Return how many bytes a request may send."""
    if request.scope["user"] is None:
        return MAX_ANONYMOUS_BYTES
    is_upload = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    return MAX_UPLOAD_BYTES if is_upload else MAX_JSON_BYTES


def _ask_for_login(request: Request, path: str, has_accounts: bool) -> Response:
    if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
        query = request.scope["query_string"].decode("latin-1")
        link = f"{path[1:]}?{query}" if query else path[1:]
        return RedirectResponse(f"{'../' * (path.count('/') - 1)}auth/login?to={quote(link)}", 303)
    detail = "Log in first." if has_accounts else NEEDS_TOKEN
    return JSONResponse({"detail": detail}, 401, {"www-authenticate": "Bearer"})


def _is_from_the_owner(request: Request) -> bool:
    """Whether the user who started the server is known to have sent this, from its own machine."""
    # nginx, as it comes, adds no header and names the upstream as Host. It does speak HTTP/1.0.
    is_relayed = request.scope["http_version"] == "1.0" or any(name in request.headers for name in PROXY_HEADERS)
    if is_relayed or not _is_loopback(peer_of(request)):
        return False
    # Another name that resolves here is how a foreign page gets past the same-origin rule.
    if not _is_local_name(request.headers.get("host", "").lower()):
        return False
    return is_own_connection(request.scope["client"], request.scope["server"])


def _crosses_a_network_in_the_clear(request: Request) -> bool:
    """A proxy on this machine puts its client in the peer's place, so the server's own end of the socket decides."""
    own_end = request.scope["server"][0]
    return request.scope["scheme"] != "https" and not _is_loopback(own_end) and peer_of(request) != own_end


def _from_another_site(request: Request) -> str | None:
    """Return why a request that another site's page made is refused, or None for any other request."""
    headers = request.headers
    site = headers.get("sec-fetch-site")
    follows_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    if site in ("cross-site", "same-site") and not follows_link:
        return "Requests from another site's page are refused."
    # Browsers send Sec-Fetch-Site only over TLS and to loopback. Where they do, it holds behind any proxy.
    hosts = [headers.get(name, "").lower() for name in ("host", "x-forwarded-host") if name in headers]
    if site != "same-origin" and "origin" in headers and headers["origin"].lower().partition("://")[2] not in hosts:
        return "Requests from another Origin are refused."
    return None


def _is_local_name(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    return "@" not in host and (name == "localhost" or _is_loopback(name))


def _is_loopback(address: str) -> bool:
    try:
        return plain_address(address).is_loopback
    except ValueError:
        return False
