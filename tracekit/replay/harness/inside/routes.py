"""Finds the WebSocket routes behind a listener, from the protocol factory that asyncio is given.

A route is a path in which `{name}` stands for a parameter, or `{name:uuid}` for one of that type.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from inspect import unwrap
from typing import Any

# Those with which a page reloads itself, or a UI library talks to its own page.
_NOT_FOR_CALLS = re.compile(r"hot-?reload|live-?reload|hmr|/_(_|next|nicegui|stcore|event)|/@vite")
_DEEPEST = 30  # layers of middleware


def routes_of(factory: Any) -> list[str]:
    """Empty for a server that is not known, or not as it was known."""
    found: list[str] = []
    library = str(getattr(factory, "__module__", "")).partition(".")[0]
    with suppress(Exception):
        if library == "websockets" or _is_legacy_websockets(factory):
            found = ["/"]
        elif library == "aiohttp":
            found += _of_aiohttp(factory.request_handler.__self__)
        elif library == "uvicorn":
            closed_over = (cell.cell_contents for cell in factory.__closure__)
            [config] = (one for one in closed_over if hasattr(one, "loaded_app"))
            found += _of_asgi(config.loaded_app)
    return [route for route in dict.fromkeys(found) if not _NOT_FOR_CALLS.search(route)]


def _is_legacy_websockets(factory: Any) -> bool:
    return str(getattr(factory, "func", "")).startswith("<class 'websockets.")


def _of_asgi(app: Any, prefix: str = "") -> Iterator[str]:
    for _ in range(_DEEPEST):
        if app is not None and not hasattr(app, "routes"):
            app = getattr(app, "app", None) or getattr(app, "other_asgi_app", None)
    # Newer FastAPI keeps an included router whole, and works out its paths on demand.
    flattened = getattr(sys.modules.get("fastapi.routing"), "iter_route_contexts", iter)
    for route in flattened(getattr(app, "routes", ())):
        kinds = {kind.__name__ for kind in type(getattr(route, "original_route", route)).__mro__}
        if "Mount" in kinds:
            yield from _of_asgi(route.app, prefix + route.path)
        elif "WebSocketRoute" in kinds:
            path = prefix + route.path
            for name, kind in getattr(route.endpoint, "__annotations__", {}).items():
                if "UUID" in str(kind):
                    path = path.replace(f"{{{name}}}", f"{{{name}:uuid}}")
            yield path


def _of_aiohttp(app: Any) -> Iterator[str]:
    """It declares no WebSocket route: one is a GET whose handler makes a WebSocketResponse."""
    for resource in app.router.resources():
        if inner := resource.get_info().get("app"):
            yield from _of_aiohttp(inner)
            continue
        for route in resource:
            handler = unwrap(getattr(route.handler, "get", route.handler))
            code = getattr(getattr(handler, "func", handler), "__code__", None)
            if code and "WebSocketResponse" in code.co_names:
                yield resource.canonical
