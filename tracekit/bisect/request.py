"""A setup and the frames after it as one tree, from which any selection can be sent.

A selection must not be refused for what was taken out of it. So a tool keeps a name, a schema
keeps a type, and `required` names no parameter that has gone. Where one of those is itself left
out, a neutral value stands in.
"""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cache
from typing import Any, TypeAlias

from tracekit.protocol.shape import Json, fields, fold, items

# Keys and indexes from the setup down. A lone index is that of a frame.
Path: TypeAlias = tuple[str | int, ...]

_SCHEMAS = {"parameters", "parametersjsonschema", "response", "responsejsonschema"}
_SUBSCHEMAS = {"items", "prefixitems", "anyof", "oneof", "allof", "additionalproperties"}
_TABLES = {"properties", "defs", "$defs", "definitions"}
_NAME_LISTS = {"required", "propertyordering"}
_GIVE_A_TYPE = {"type", "anyof", "oneof", "allof", "ref", "$ref"}


class _Kind(Enum):
    SETTINGS = auto()  # an object of the protocol's, or the list of tools
    DECLARATION = auto()  # one, or a list of them
    SCHEMA = auto()  # one, or a list of them
    TABLE = auto()  # schemas by name
    WHOLE = auto()  # it is never taken apart


# What each part of its object depends on. It is searched first, and sent with any of the others.
_KEYSTONE = {_Kind.DECLARATION: "name", _Kind.SCHEMA: "type"}


class Selection:
    """These nodes, each with all that is under it and the way down to it, less those `without`."""

    def __init__(self, nodes: Iterable[Path], without: Iterable[Path] = ()) -> None:
        self.nodes, self.without = {*nodes}, {*without}
        self._on_the_way = {above for node in self.nodes for above in _way_to(node)}

    def __contains__(self, path: Path) -> bool:
        way = _way_to(path)
        chosen = path in self._on_the_way or not self.nodes.isdisjoint(way)
        return chosen and self.without.isdisjoint(way)


def _way_to(path: Path) -> list[Path]:
    return [path[:depth] for depth in range(1, len(path) + 1)]


class Request:
    def __init__(self, setup: Json, frames: list[Json]) -> None:
        """The setup has no `model`, which is always sent."""
        self.setup, self.frames = setup, frames
        self.children = cache(self._children)

    def value(self, path: Path) -> Any:
        if path and isinstance(path[0], int):
            return self.frames[path[0]]
        found: Any = self.setup
        for key in path:
            found = found[key]
        return found

    def _children(self, path: Path = ()) -> list[Path]:
        """In the order of the search: a keystone, plain values, objects, and last the frames."""
        value, kind = self.value(path), _kind(path)
        if kind is _Kind.WHOLE or not isinstance(value, dict | list):
            return []
        if isinstance(value, list):
            apart = all(isinstance(item, dict) for item in value)
            return [(*path, index) for index in range(len(value))] if apart else []

        def rank(key: str) -> tuple[bool, bool]:
            return key != _KEYSTONE.get(kind), bool(self.children((*path, key)))

        frames: list[Path] = [] if path else [(at,) for at in range(len(self.frames))]
        return [*((*path, key) for key in sorted(value, key=rank)), *frames]

    def leaves(self, path: Path = ()) -> Iterator[Path]:
        for child in self.children(path):
            yield from self.leaves(child) if self.children(child) else [child]

    def messages(self, selection: Selection) -> list[Json]:
        """The setup, and then the frames."""
        frames = [frame for at, frame in enumerate(self.frames) if (at,) in selection]
        return [{"setup": self._selected((), selection)}, *frames]

    def label(self, path: Path) -> str:
        """Such as `tools[0].functionDeclarations[2].name`, or for a frame `realtimeInput.audio`."""
        if isinstance(path[0], int):
            key, content = next(iter(self.value(path).items()), ("{}", None))
            inner = [*fields(content)][:1] if key == "realtimeInput" else []
            return ".".join([key, *inner])
        return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)[1:]

    def tool(self, path: Path) -> str | None:
        """The name of the tool whose declaration this is in."""
        for depth in range(len(path) + 1):
            value = self.value(path[:depth])
            if _kind(path[:depth]) is _Kind.DECLARATION and isinstance(value, dict):
                return str(value.get("name"))
        return None

    def _selected(self, path: Path, selection: Selection) -> Any:
        value, kind = self.value(path), _kind(path)
        children = [one for one in self.children(path) if not isinstance(one[0], int)]
        if not children:
            return value
        chosen = [child for child in children if child in selection]
        if isinstance(value, list):
            return [self._selected(child, selection) for child in chosen]
        keystone = (*path, _KEYSTONE.get(kind, ""))
        if chosen and keystone in children and keystone not in selection.without:
            chosen.append(keystone)
        kept = {
            key: self._selected((*path, key), selection) for key in value if (*path, key) in chosen
        }
        if kind is _Kind.DECLARATION and "name" in value:
            kept.setdefault("name", "_".join(("tool", *(str(at) for at in path[1::2]))))
        return _whole_schema(kept, value, path) if kind is _Kind.SCHEMA else kept


def _kind(path: Path) -> _Kind:
    if path and isinstance(path[0], int):
        return _Kind.WHOLE
    kind = _Kind.SETTINGS
    for depth, key in enumerate(path):
        if isinstance(key, int):
            # The items of a list of settings, such as one safety setting, need all their fields.
            kind = _Kind.WHOLE if kind is _Kind.SETTINGS and path[:depth] != ("tools",) else kind
        else:
            kind = _under(kind, fold(key))
    return kind


def _under(kind: _Kind, word: str) -> _Kind:
    match kind:
        case _Kind.SETTINGS:
            return _Kind.DECLARATION if word == "functiondeclarations" else kind
        case _Kind.DECLARATION if word in _SCHEMAS:
            return _Kind.SCHEMA
        case _Kind.SCHEMA if word in _TABLES:
            return _Kind.TABLE
        case _Kind.SCHEMA if word in _SUBSCHEMAS:
            return kind
        case _Kind.TABLE:
            return _Kind.SCHEMA
    return _Kind.WHOLE


def _whole_schema(kept: Json, original: Json, path: Path) -> Json:
    """What is kept of a schema, with a neutral value for whatever it cannot do without."""
    is_json_schema = any(str(key).endswith("JsonSchema") for key in path)
    spelled = str.lower if is_json_schema else str.upper
    had_type, has_type = (not _GIVE_A_TYPE.isdisjoint(map(fold, one)) for one in (original, kept))
    if had_type and not has_type:
        is_object = "properties" in kept or _kind(path[:-1]) is _Kind.DECLARATION
        kept["type"] = spelled("object" if is_object else "array" if "items" in kept else "string")
    neutral, declared = {"type": spelled("string")}, original.get("properties")
    if str(kept.get("type")).lower() == "array" and "items" in original:
        kept.setdefault("items", neutral)
    if isinstance(declared, dict) and declared and str(kept.get("type")).lower() == "object":
        properties = kept["properties"] = kept.get("properties") or {"value": neutral}
        for key in [key for key in kept if fold(key) in _NAME_LISTS]:
            gone = [name for name in declared if name not in properties]
            kept[key] = [name for name in items(kept[key]) if name not in gone]
    return kept
