"""Serve the page's static files, and Plotly's JavaScript bundle from its wheel."""

import asyncio
import gzip
import hashlib
from functools import cache
from pathlib import Path

from aiohttp import web
lazy from plotly.offline import get_plotlyjs

STATIC_DIRECTORY = Path(__file__).with_name("static")
PLOTLY_FILE_NAME = "plotly.min.js"
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_ASSET_NAMES = {
    PLOTLY_FILE_NAME,
    *(path.name for path in STATIC_DIRECTORY.iterdir() if path.suffix in _CONTENT_TYPES),
}

SECURITY_HEADERS = {
    # Plotly uses inline styles, and renders a heat map as a data: image.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-cache",
}


async def get_asset(request: web.Request) -> web.Response:
    """Respond with the requested static file, with an ETag and optional gzip compression."""
    if (name := request.match_info.get("name", "index.html")) not in _ASSET_NAMES:
        raise web.HTTPNotFound
    compress = "gzip" in request.headers.get("Accept-Encoding", "")
    body, etag = await asyncio.to_thread(_load_asset, name, compress)
    headers = {"ETag": etag, "Vary": "Accept-Encoding"}
    if request.headers.get("If-None-Match") == etag:
        return web.Response(status=304, headers=headers)
    if compress:
        headers["Content-Encoding"] = "gzip"
    content_type = _CONTENT_TYPES[Path(name).suffix]
    return web.Response(body=body, headers=headers, content_type=content_type, charset="utf-8")


async def add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(SECURITY_HEADERS)


@cache
def _load_asset(name: str, compress: bool) -> tuple[bytes, str]:
    """Return the body and the ETag of the asset `name`."""
    if name == PLOTLY_FILE_NAME:
        body = get_plotlyjs().encode()
    else:
        body = (STATIC_DIRECTORY / name).read_bytes()
    body = gzip.compress(body, 6, mtime=0) if compress else body
    return body, f'"{hashlib.sha256(body).hexdigest()[:16]}"'
