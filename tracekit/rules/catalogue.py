"""Every rule, by family and name. Names are public and stable.

A subclass of `Rule` in any module of a family's folder is found without being listed.
"""

import difflib
import inspect
import pkgutil
import textwrap
from dataclasses import dataclass
from importlib import import_module

from tracekit.errors import TracekitError
from tracekit.rules.engine.rule import Rule
from tracekit.rules.engine.symptoms import Symptom

_FAMILIES = ("lifecycle", "tools", "setup", "audio", "caller", "connection", "testing")


def _rules_in(family: str) -> tuple[type[Rule], ...]:
    package = import_module(f"tracekit.rules.{family}")
    found = {
        value
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
        for value in vars(import_module(module.name)).values()
        if isinstance(value, type)
        and issubclass(value, Rule)
        and value.__module__ == module.name
        and hasattr(value, "name")  # which a base for other rules lacks
    }
    return tuple(sorted(found, key=lambda rule: rule.name))


GROUPS = {family.capitalize(): _rules_in(family) for family in _FAMILIES}
RULES = {rule.name: rule for group in GROUPS.values() for rule in group}
REFUSABLE = tuple(rule for rule in RULES.values() if rule.refusable)


def showing(symptom: Symptom) -> frozenset[str]:
    """The names of the rules whose findings show it."""
    return frozenset(name for name, rule in RULES.items() if symptom in rule.shows)


def named(name: str) -> type[Rule]:
    spelled = name.strip().lower().replace("_", "-")
    if spelled in RULES:
        return RULES[spelled]
    close = difflib.get_close_matches(spelled, RULES, n=1)
    hint = f"did you mean {close[0]}?" if close else "`tracekit rules` lists them"
    raise TracekitError(f"there is no rule named {name!r}; {hint}")


@dataclass(frozen=True)
class Explanation:
    """A rule's own documentation, for `tracekit rules` and the docs page."""

    name: str
    severity: str
    threshold_ms: float | None
    summary: str
    details: list[str]
    help: str
    bad: str
    good: str


def explain(rule: type[Rule]) -> Explanation:
    text = (inspect.getdoc(rule) or "").format(threshold=f"{rule.threshold_ms / 1000:g} s")
    summary, *rest = (" ".join(paragraph.split()) for paragraph in text.split("\n\n"))
    bad, good = (textwrap.dedent(code).strip() for code in (rule.bad, rule.good))
    threshold = rule.threshold_ms or None
    return Explanation(rule.name, rule.severity, threshold, summary, rest, rule.help, bad, good)
