"""Finds the WebSocket routes behind a listener, from the app or the factory that its server has.

A route is a path in which `{name}` stands for a parameter, or `{name:uuid}` for one of that type.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from inspect import getclosurevars, unwrap
from typing import Any

# Those with which a page reloads itself, or a UI library talks to its own page.
_NOT_FOR_CALLS = re.compile(r"hot-?reload|live-?reload|hmr|/_(_|next|nicegui|stcore|event)|/@vite")
_IN_ANGLES = re.compile(r"<(?:(?P<kind>[^>]*):)?(?P<name>\w+)>")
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
            found += _of_app(config.loaded_app)
        elif library == "asyncio":  # start_server, as Hypercorn calls it
            connected = getclosurevars(factory).nonlocals["client_connected_cb"]
            if connected.__module__.startswith("hypercorn."):
                found += _of_app(getclosurevars(connected).nonlocals["app"])
    return _for_calls(found)


def routes_of_app(app: Any) -> list[str]:
    with suppress(Exception):
        return _for_calls(_of_app(app))
    return []


def _for_calls(routes: Iterable[str]) -> list[str]:
    return [route for route in dict.fromkeys(routes) if not _NOT_FOR_CALLS.search(route)]


def _is_legacy_websockets(factory: Any) -> bool:
    return str(getattr(factory, "func", "")).startswith("<class 'websockets.")


def _of_app(app: Any, prefix: str = "") -> Iterator[str]:
    """Starlette and FastAPI have `routes`, and Flask and Quart a `url_map`."""
    for _ in range(_DEEPEST):
        if app is not None and not (hasattr(app, "routes") or hasattr(app, "url_map")):
            app = getattr(app, "app", None) or getattr(app, "other_asgi_app", None)
    for rule in app.url_map.iter_rules() if hasattr(app, "url_map") else ():
        if rule.websocket:
            yield prefix + _IN_ANGLES.sub(_in_braces, rule.rule)
    # Newer FastAPI keeps an included router whole, and works out its paths on demand.
    flattened = getattr(sys.modules.get("fastapi.routing"), "iter_route_contexts", iter)
    for route in flattened(getattr(app, "routes", ())):
        kinds = {kind.__name__ for kind in type(getattr(route, "original_route", route)).__mro__}
        if "Mount" in kinds:
            yield from _of_app(route.app, prefix + route.path)
        elif "WebSocketRoute" in kinds:
            path = prefix + route.path
            for name, kind in getattr(route.endpoint, "__annotations__", {}).items():
                if "UUID" in str(kind):
                    path = path.replace(f"{{{name}}}", f"{{{name}:uuid}}")
            yield path


def _in_braces(parameter: re.Match[str]) -> str:
    return f"{{{parameter['name']}{':uuid' * (parameter['kind'] == 'uuid')}}}"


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
