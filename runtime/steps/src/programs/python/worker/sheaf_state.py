"""Tells whether a call has left anything behind in the user's modules."""

import gc
import logging
import operator
import zlib
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

# Modules that hold more objects than this are not gone through, and count as changed.
MOST_OBJECTS = 100_000
LARGEST_ARRAY = 1 << 20
PLAIN = {str, bytes, int, float, bool, type(None)}


class Snapshot:
    """All that the modules reach: globals, containers, attributes, closures, defaults and caches.
    It holds the objects, so none of their addresses can be given to another."""

    def __init__(self, modules: dict[str, ModuleType]) -> None:
        self.objects: list[Any] = []
        self.checksums: list[int] = []
        own = (item for module in modules.values() for item in vars(module).items())
        waiting = [[value for name, value in own if not name.startswith("__")]]
        seen: set[int] = set()
        while waiting and len(seen) <= MOST_OBJECTS:
            objects = waiting.pop()
            self.objects += objects
            self.objects.append(Snapshot)
            if PLAIN.issuperset(map(type, objects)):
                continue
            for item in objects:
                if type(item) not in PLAIN and id(item) not in seen:
                    seen.add(id(item))
                    waiting.append(self.inside(item, modules))
        self.is_whole = not waiting

    def inside(self, item: Any, modules: dict[str, ModuleType]) -> list[Any]:
        kind = type(item)
        if issubclass(kind, (ModuleType, logging.Logger)):
            return []
        if issubclass(kind, type):
            return list(vars(item).values()) if item.__module__ in modules else []
        if kind is FunctionType:
            return [item.__closure__, item.__defaults__, item.__kwdefaults__, item.__dict__]
        if issubclass(kind, dict):
            return [*dict.keys(item), *gc.get_referents(item)]
        if issubclass(kind, (np.ndarray, bytearray)):
            array = np.asarray(item)
            if array.nbytes <= LARGEST_ARRAY:
                self.checksums.append(zlib.crc32(array.tobytes()))
        return gc.get_referents(item)

    def is_same_as(self, other: "Snapshot") -> bool:
        return (
            self.is_whole
            and len(self.objects) == len(other.objects)
            and all(map(operator.is_, self.objects, other.objects))
            and self.checksums == other.checksums
        )
