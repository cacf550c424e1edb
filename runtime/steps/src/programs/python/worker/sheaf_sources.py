"""Finds the files that a user's code is made of, and those that it stands on."""

import ast
import os
import site
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

INSTALLED = [*site.getsitepackages(), site.getusersitepackages()]
PREFIXES = tuple(os.path.join(path, "") for path in [*INSTALLED, os.path.dirname(os.__file__)])


def candidates(name: str) -> list[str]:
    """Where a module's source may be, from the folder of the user's file."""
    if name.partition(".")[0] in sys.stdlib_module_names:
        return []
    stem = name.replace(".", "/")
    return [f"{stem}/__init__.py", f"{stem}.py"]


def imports(path: str, source: str) -> Iterator[str]:
    """Every module that an `import` in the source may mean, wherever it stands."""
    for node in ast.walk(ast.parse(source.encode(), path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = PurePosixPath(path).parts[: -node.level] if node.level else ()
            base = [*package, *filter(None, [node.module])]
            yield from (".".join([*base, alias.name]) for alias in node.names)


def collect(file: Path, modules: list[str]) -> tuple[dict[str, str], list[str]]:
    """The sources of a file, of `modules`, and of the local modules that those import; and the
    paths at which a module was looked for in vain."""
    sources = {file.name: file.read_bytes().decode()}
    waiting, absent = [*modules, *imports(file.name, sources[file.name])], set()
    while waiting:
        name = waiting.pop()
        waiting += filter(None, [name.rpartition(".")[0]])
        for path in set(candidates(name)) - sources.keys():
            if (file.parent / path).is_file():
                sources[path] = (file.parent / path).read_bytes().decode()
                waiting += imports(path, sources[path])
            else:
                absent.add(str(file.parent / path))
    return sources, sorted(absent)


class Surroundings:
    """The folders that packages are installed in, and the modules that come from elsewhere, such
    as `PYTHONPATH`. They are imported once, so a change to them makes this process useless."""

    def __init__(self) -> None:
        self.stamps = {path: stamp(path) for path in INSTALLED}

    def notice(self, own: set[str]) -> None:
        for name, module in list(sys.modules.items()):
            path = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(path, str) and name not in own and not path.startswith(PREFIXES):
                self.stamps.setdefault(path, stamp(path))

    def have_changed(self) -> bool:
        return any(stamp(path) != known for path, known in self.stamps.items())


def stamp(path: str) -> int | None:
    return os.stat(path).st_ctime_ns if os.path.exists(path) else None
