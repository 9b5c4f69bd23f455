"""Libraries that only some features need, and how to install them."""

import shlex
import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from fabric.inputs.errors import InputError

# By extra: who needs it, and what pyproject.toml asks for.
EXTRAS = {
    "dask": ("running on a cluster needs Dask", ["dask[distributed]>=2024.8", "dask-jobqueue>=0.9"]),
    "learn": ("the environment needs Gymnasium", ["gymnasium>=1.0"]),
    "tune": ("tune needs Optuna", ["optuna>=4.0"]),
}


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        need, requirements = EXTRAS[extra]
        raise InputError(f"{need} ({error}); install it with: {_install_command(requirements)}") from None


def _install_command(requirements: list[str]) -> str:
    """It names the libraries, as no index has fabricsim; and this Python, as the shell's pip may be another's."""
    if find_spec("pip") is None:  # as in an environment that uv made
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements])
    return shlex.join([sys.executable, "-m", "pip", "install", *requirements])
