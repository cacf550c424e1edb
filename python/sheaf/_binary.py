"""The binary that came in the same wheel, and its exit statuses as exceptions."""

import functools
import importlib.metadata
import os
import sys


class SheafError(Exception):
    """Its text is what the binary printed."""


class CompileError(SheafError):
    """The pipeline, a parameter or an option is wrong."""


class RunError(SheafError):
    """The run, or a prediction, failed."""


class VariantWarning(UserWarning):
    """Some variants failed. Their rows say why, and the others are complete."""


@functools.cache
def executable() -> str:
    """Found through the wheel's record, since its folder need not be on the PATH."""
    for file in importlib.metadata.files("sheaf") or []:
        if file.name == "sheaf":
            return str(file.locate())
    raise SheafError("the `sheaf` binary is missing; install the wheel again")


def environment() -> dict[str, str]:
    """`python` steps run in this interpreter, with its packages, unless another is set."""
    return {"SHEAF_PYTHON": sys.executable, **os.environ}


def failure(status: int, printed: str) -> SheafError:
    kind = CompileError if status == 2 else RunError
    killed = f"sheaf was ended by signal {-status}" if status < 0 else ""
    return kind(f"{printed}{killed}".strip().removeprefix("error: "))
