"""The page has no login and shows what the user may see, so no other site may reach it through their browser."""

from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@web.middleware
async def own_site_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Any port is taken, since the page may be reached through a tunnel."""
    try:
        host = request.url.host or ""
    except ValueError:
        host = ""
    if not is_loopback(host):
        raise web.HTTPForbidden(text="This page answers only as localhost or a loopback address.\n")
    origin = f"http://{request.host}"
    # Another site may link to the page, and nothing more.
    followed_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
    from_elsewhere = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not followed_link
    if from_elsewhere or request.headers.get("Origin", origin) != origin:
        raise web.HTTPForbidden(text="This page takes no request from another site.\n")
    return await handler(request)


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
