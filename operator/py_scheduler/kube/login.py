"""Gives kopf our connection. Its own login would ignore our flags, and might reach another cluster."""

from collections.abc import Awaitable, Callable

import kopf

from py_scheduler.kube.api import Api


def login_handler(api: Api) -> Callable[..., Awaitable[kopf.AiohttpSession]]:
    """The function to register with `kopf.on.login`. kopf calls it at start, and again after each 401."""
    first = True

    async def login(**_: object) -> kopf.AiohttpSession:
        nonlocal first
        if not first:
            await api.reload_credentials()
        first = False
        return kopf.AiohttpSession(
            server=api.connection.server,
            default_namespace=api.connection.namespace,
            aiohttp_session=api.lend_session(),
        )

    return login
