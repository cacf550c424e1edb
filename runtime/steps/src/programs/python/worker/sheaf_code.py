"""Runs a user's code from the sources that sheaf hashed, never from the files as they are now."""

import importlib
import linecache
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from sheaf_reads import miss
from sheaf_sources import candidates
from sheaf_state import Snapshot

MOST_COPIES = 16
MOST_FRAMES = 4

Kept = TypeVar("Kept")


def remember(recent: dict[str, Kept], key: str, value: Kept, most: int) -> Kept:
    """Puts a value last, and forgets the one that has gone unused for longest."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > most:
        del recent[next(iter(recent))]
    return value


class Copy:
    """The user's modules, imported once."""

    def __init__(self) -> None:
        self.modules: dict[str, ModuleType] = {}
        self.imported: Snapshot | None = None
        # The function and the values that it last ran for.
        self.user = ""
        # Fitted models, by the digests of their pickles.
        self.models: dict[str, Any] = {}


class Code:
    """One version of a file and its local modules, and the importer for them.

    Variants take turns with one copy of the modules for as long as none leaves anything in it.
    What a variant leaves may depend on its values, so it then keeps that copy to itself.
    """

    active: "Code | None" = None

    def __init__(self, file: str, sources: dict[str, str]) -> None:
        self.file, self.sources = Path(file).absolute(), sources
        name = self.file.stem.replace(".", "_")
        self.name = name if candidates(name) else f"{name}_"
        self.copy = self.shared = Copy()
        self.owned: dict[str, Copy] = {}

    def enter(self, user: str) -> ModuleType:
        """Makes one user's copy the one that `import` finds, and gives the file's module."""
        if Code.active:
            sys.meta_path.remove(Code.active)
            sys.path.remove(str(Code.active.file.parent))
            for name in Code.active.copy.modules:
                sys.modules.pop(name, None)
        Code.active, self.copy = self, self.copy_for(user)
        self.copy.user = user
        sys.meta_path.insert(0, self)
        sys.path.append(str(self.file.parent))
        sys.modules.update(self.copy.modules)
        if self.copy.imported is None:
            importlib.import_module(self.name)
            self.copy.imported = Snapshot(self.copy.modules)
        return self.copy.modules[self.name]

    def copy_for(self, user: str) -> Copy:
        if user in self.owned:
            return remember(self.owned, user, self.owned[user], MOST_COPIES)
        shared = self.shared
        if shared.imported is None:
            self.shared = Copy()
        elif shared.user != user and not shared.imported.is_same_as(Snapshot(shared.modules)):
            remember(self.owned, shared.user, shared, MOST_COPIES)
            self.shared = Copy()
        return self.shared

    def abandon(self) -> None:
        """A call that was cut short may have left half of something, which no later one may see."""
        self.owned.pop(self.copy.user, None)
        self.copy.user = "abandoned"

    def path_of(self, name: str) -> str | None:
        paths = [self.file.name] if name == self.name else candidates(name)
        return next((path for path in paths if path in self.sources), None)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is not None and name.partition(".")[0] not in self.copy.modules:
            return None
        root, found, folder = self.file.parent, self.path_of(name), name.replace(".", "/")
        if not found and any((root / path).is_file() for path in candidates(name)):
            miss("module", name)
        is_package = any(path.startswith(f"{folder}/") for path in self.sources)
        if not found and not is_package:
            return None
        spec = ModuleSpec(name, self, origin=found and str(root / found))  # type: ignore[arg-type]
        spec.has_location = bool(found)
        spec.submodule_search_locations = [str(root / folder)] if is_package else None
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        self.copy.modules[module.__name__] = module
        if path := self.path_of(module.__name__):
            source, file = self.sources[path], str(self.file.parent / path)
            linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
            try:
                exec(compile(source.encode(), file, "exec"), vars(module))
            except BaseException:
                del self.copy.modules[module.__name__]
                raise

    def place(self, error: BaseException) -> str:
        """The frames of a traceback that are in the user's files, the innermost first."""
        own = {str(self.file.parent / path): path for path in self.sources}
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in own]
        return "; called from ".join(
            f'File "{own[frame.filename]}", line {frame.lineno}, in {frame.name}: {frame.line}'
            for frame in frames[::-1][:MOST_FRAMES]
        )
