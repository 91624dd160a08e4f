"""How kernels are compiled and cached."""

import contextlib
import functools
import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event

# Kernels never allocate, so they need no reference counts. Full fastmath would break −inf.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}

# numba's cache misses a change to a callee in another file. Callees live in the kernel's own
# file or in this package, so a digest of the package in the cache's name closes the gap.
_DIGEST = zlib.crc32(b"".join(p.read_bytes() for p in sorted(Path(__file__).parent.glob("*.py"))))


class _Cache(caching.FunctionCache):
    """Loads machine code without first importing all of numba's compiler, and scipy with it."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    function.__qualname__ += f"_{_DIGEST:08x}{'_checked' if numba.config.BOUNDSCHECK else ''}"
    compiled = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # raised where no cache directory is writable
        compiled._cache = _Cache(function)
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)(function)


@functools.cache
def _announce() -> None:
    logging.getLogger("loglinear").warning(
        "loglinear: compiling kernels for this machine; later runs use the cache"
    )


class _Announcer(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("loglinear."):
            _announce()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
