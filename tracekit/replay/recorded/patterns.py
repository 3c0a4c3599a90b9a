"""A string that matches a schema's `pattern`."""

import random
import re
import string
from collections.abc import Iterable
from importlib import import_module
from typing import Any

_ALPHABET = string.ascii_letters + string.digits + string.punctuation + " "
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_LONGEST = 4096


def matching(pattern: str, seed: int, at_least: int = 0) -> str:
    """Raises LookupError or re.error for a pattern beyond plain classes, groups and repeats."""
    try:
        tree = import_module("re._parser").parse(pattern)  # `re` has no public parser
    except (ImportError, OverflowError):
        raise LookupError(pattern) from None
    return _text(tree, random.Random(seed), at_least)


def _text(nodes: Iterable[tuple[object, Any]], choice: random.Random, at_least: int) -> str:
    text = ""
    for operator, operand in nodes:
        match str(operator):
            case "LITERAL":
                text += chr(operand)
            case "IN":
                text += _one_of(operand, choice)
            case "ANY" | "NOT_LITERAL":
                text += "y" if operand == ord("x") else "x"
            case "SUBPATTERN":
                text += _text(operand[-1], choice, at_least)
            case "BRANCH":
                text += _text(choice.choice(operand[1]), choice, at_least)
            case "MAX_REPEAT" | "MIN_REPEAT":
                fewest, most, body = operand
                for _ in range(min(max(fewest, 1, at_least - len(text)), most, _LONGEST)):
                    text += _text(body, choice, 0)
                    if len(text) > _LONGEST:
                        raise LookupError(operator)
            case "AT":
                pass
            case _:
                raise LookupError(operator)
    return text


def _one_of(members: list[tuple[object, Any]], choice: random.Random) -> str:
    found: list[str] = []
    for operator, operand in members:
        match str(operator):
            case "LITERAL":
                found.append(chr(operand))
            case "RANGE":
                found += map(chr, range(operand[0], min(operand[1], operand[0] + 127) + 1))
            case "CATEGORY":
                category = _CATEGORIES[str(operand).rpartition("_")[2]]
                found += re.findall(
                    category.upper() if "NOT" in str(operand) else category, _ALPHABET
                )
    if str(members[0][0]) == "NEGATE":
        found = [one for one in _ALPHABET if one not in found]
    return choice.choice([one for one in found if one.isalnum()] or found)
