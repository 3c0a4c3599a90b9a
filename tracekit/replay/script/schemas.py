"""What a tool declares of its arguments, and values in the types that it declares."""

import re
from typing import Any

from tracekit.protocol.shape import Json, fields, fold, items
from tracekit.yaml_file import Unquoted

DEEPEST = 8
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?|-?\.[0-9]+")


def declared_schemas(message: Json) -> dict[str, Json]:
    """The parameters of each tool that a setup or a context update declares."""
    top = fields(message)
    tools = fields(top.get("setup") or top.get("contextUpdate")).get("tools")
    declarations = (
        fields(declaration)
        for tool in items(fields(tools).get("tools", tools))
        for declaration in items(fields(tool).get("functionDeclarations"))
    )
    return {
        str(one.get("name")): table(one.get("parametersJsonSchema") or one.get("parameters"))
        for one in declarations
    }


def keywords(schema: object, root: Json, kind: str | None = None, depth: int = 0) -> Json:
    """One schema's keywords, in any spelling, with references and alternatives settled.

    Of several alternatives, it takes the one for a value of that kind.
    """
    found = {fold(key).lstrip("$"): value for key, value in table(schema).items()}
    if "const" in found:
        found["enum"] = [found["const"]]
    if depth > DEEPEST:
        return found
    parents = items(found.pop("allof", None))
    if reference := found.pop("ref", None):
        named = table(root.get("$defs") or root.get("defs") or root.get("definitions"))
        parents = [*parents, named.get(str(reference).rpartition("/")[2], root)]
    for parent in parents:
        found = keywords(parent, root, kind, depth + 1) | found
    for option in items(found.pop("anyof", None) or found.pop("oneof", None)):
        offered = keywords(option, root, kind, depth + 1)
        if kind in types_in(offered) or (kind is None and types_in(offered)):
            return offered | found
    return found


def typed(value: Any, schema: object, root: Json, *, guess: bool = True) -> Any:
    """A value from a YAML file, with each number or word as the schema declares it.

    Where it declares nothing, a guess takes 1.10 for a number, and 02134 and NO for text.
    """
    if isinstance(value, dict):
        known = keywords(schema, root, "object")
        properties, other = table(known.get("properties")), known.get("additionalproperties")
        return {
            key: typed(child, properties.get(key, other), root, guess=guess)
            for key, child in value.items()
        }
    if isinstance(value, list):
        each = keywords(schema, root, "array").get("items")
        return [typed(child, each, root, guess=guess) for child in value]
    meant = value.value if isinstance(value, Unquoted) else value
    if not isinstance(meant, int | float):
        return value
    kind = "boolean" if isinstance(meant, bool) else "number"
    if kind in types_in(keywords(schema, root, kind)):
        return meant
    if "string" in types_in(keywords(schema, root, "string")):
        return str(value).lower() if isinstance(value, bool) else str(value)
    if guess and isinstance(value, Unquoted):
        return meant if _JSON_NUMBER.fullmatch(value) else str(value)
    return value


def table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def types_in(rules: Json) -> list[str]:
    names = (str(name).lower() for name in items(rules.get("type")))
    return ["number" if name == "integer" else name for name in names if name != "null"]
