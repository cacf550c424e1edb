"""The `params` that a user's function is given, and the record of what it read.

Saved models may hold a pickled `Params`, so its name and this module's are part of their format.
"""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn


class Missed(BaseException):
    """The function needs something that the plan does not give it. Not an `Exception`, so that a
    handler for those lets it pass; one that swallows it anyway cannot clear `Call.missed`."""


@dataclass
class Call:
    """The request in hand."""

    names: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    reads: set[str] = field(default_factory=set)
    missed: dict[str, str] | None = None


current = Call()


def begin(names: list[str], values: dict[str, Any]) -> Call:
    global current
    current = Call(names, values)
    return current


def miss(kind: str, name: str) -> NoReturn:
    current.missed = current.missed or {kind: name}
    raise Missed(name)


class Params(Mapping[str, Any]):
    """It holds nothing itself, so one that is kept, copied or pickled still reads the request in
    hand. The names are the same for every variant, so only a value counts as a read."""

    def __getitem__(self, name: str) -> Any:
        if name not in current.names:
            raise KeyError(name)
        if name not in current.values:
            miss("param", name)
        current.reads.add(name)
        return copy.deepcopy(current.values[name])

    def __contains__(self, name: object) -> bool:
        return name in current.names

    def __iter__(self) -> Iterator[str]:
        return iter(current.names)

    def __len__(self) -> int:
        return len(current.names)

    def __repr__(self) -> str:
        return f"params({', '.join(current.names)})"

    def copy(self) -> dict[str, Any]:
        return dict(self)
