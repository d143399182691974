"""Who may use the dashboard: the account that started it, and anyone with its link.

`Gate` stands in front of every route, so pages, the websocket, photographs, uploads and downloads
are all covered by the same rules.
"""

import hashlib
import os
import secrets
import socket
from urllib.parse import quote, urlencode

import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from spml_core.serving import (
    EVERY_ADDRESS,
    Access,
    access_token,
    is_loopback,
    is_own_connection,
)

_GUEST = "x-spml-guest"  # the header by which pages learn that a visitor came with the link
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip")
_COOKIE_SECONDS = 30 * 24 * 3600
_ASK_FOR_THE_LINK = """<!doctype html>
<html lang="en"><title>SPML Bias Lab</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<body style="font: 16px/1.5 system-ui; max-width: 32em; margin: 15vh auto; padding: 1em">
<h1>You need this dashboard's link</h1>
<p>Ask the person who started SPML Bias Lab for the link. It is printed in their terminal, and an
earlier link stops working when the dashboard is restarted.</p>
<form><label>Or paste the link's token: <input name="token" type="password" required></label>
<button>Open</button></form>
"""


def current() -> Access:
    """What the visitor of this page may read."""
    return Access.on(st.get_option("server.address"), guest=_GUEST in st.context.headers)


class Gate:
    """ASGI middleware that admits the starting account and the holders of the token."""

    def __init__(self, app: ASGIApp) -> None:
        self.app, self.token = app, access_token()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_unframed(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.append("content-security-policy", "frame-ancestors 'self'")
            await send(message)

        if scope["type"] == "lifespan":
            print(f"  Link for other people: {self._link()}\n", flush=True)
            await self.app(scope, receive, send)
        elif (reply := await self._stop(HTTPConnection(scope))) is None:
            await self.app(scope, receive, send_unframed)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await reply(scope, receive, send_unframed)

    async def _stop(self, request: HTTPConnection) -> Response | None:
        """The reply to a request that does not go on to the dashboard."""
        if _is_from_another_site(request):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if request.scope["path"] == f"{_base_path()}/_stcore/health":
            return None
        owner = await run_in_threadpool(_is_owner, request)
        if self._accepts(request.query_params.get("token", "")):
            reply = _without_token(request)
            if not owner:  # browsers send a cookie to every port of localhost, whoever listens
                secure = request.scope["scheme"] == "https"
                reply.set_cookie(
                    _cookie(request), self.token, _COOKIE_SECONDS, secure=secure, httponly=True
                )
            return reply
        if owner:
            return None
        if self._accepts(request.cookies.get(_cookie(request), "")):
            MutableHeaders(scope=request.scope)[_GUEST] = "1"
            return None
        return HTMLResponse(_ASK_FOR_THE_LINK, 403)

    def _accepts(self, token: str) -> bool:
        return secrets.compare_digest(token.encode(), self.token.encode())

    def _link(self) -> str:
        address = st.get_option("server.address")
        host = socket.gethostname() if address in EVERY_ADDRESS else address
        host = f"[{host}]" if ":" in host else host
        scheme = "https" if st.get_option("server.sslCertFile") else "http"
        port = st.get_option("server.port")
        return f"{scheme}://{host}:{port}{_base_path()}/?token={self.token}"


def _is_owner(request: HTTPConnection) -> bool:
    """Whether the starting account's own browser or SSH tunnel made this request."""
    client, server = request.scope.get("client"), request.scope.get("server")
    # A proxy under the same account speaks for other people. And uvicorn takes the client's
    # address from X-Forwarded-For, so with that header anyone could claim any connection.
    forwarded = any(name.startswith(_PROXY_HEADERS) for name in request.headers)
    if forwarded or not (client and server) or os.environ.get("SPML_REQUIRE_TOKEN"):
        return False
    # Under any other name, the page may be a site whose name was pointed at this computer.
    name = request.headers.get("host", "").lower()
    name = name[1:].partition("]")[0] if name.startswith("[") else name.partition(":")[0]
    return (is_loopback(name) or name == server[0]) and is_own_connection(client, server)


def _is_from_another_site(request: HTTPConnection) -> bool:
    """Another port of localhost is another site too. Only following a link from one is allowed."""
    headers = request.headers
    if origin := headers.get("origin"):
        own = (headers.get("host"), headers.get("x-forwarded-host"))
        listed = st.get_option("server.corsAllowedOrigins")
        return origin.partition("://")[2] not in own and origin not in listed
    foreign = headers.get("sec-fetch-site") in ("same-site", "cross-site")
    return foreign and headers.get("sec-fetch-dest") != "document"


def _without_token(request: HTTPConnection) -> Response:
    """The same page, by a relative address that stays right behind a proxy's path prefix."""
    page = quote(request.scope["path"].rpartition("/")[2])
    query = urlencode([item for item in request.query_params.multi_items() if item[0] != "token"])
    return RedirectResponse(f"./{page}?{query}".removesuffix("?"), 303)


def _cookie(request: HTTPConnection) -> str:
    """A name for each port, so that two dashboards on one computer keep their own cookies."""
    return f"spml-{hashlib.sha256(request.headers.get('host', '').encode()).hexdigest()[:8]}"


def _base_path() -> str:
    return f"/{st.get_option('server.baseUrlPath').strip('/')}".rstrip("/")
