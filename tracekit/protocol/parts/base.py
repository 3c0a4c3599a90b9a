"""What every part is."""

from dataclasses import dataclass
from typing import ClassVar, TypeVar, dataclass_transform

_T = TypeVar("_T")


@dataclass_transform(frozen_default=True)
def part(cls: type[_T]) -> type[_T]:
    return dataclass(frozen=True, slots=True)(cls)


class Part:
    __slots__ = ()
    kind: ClassVar[str]
