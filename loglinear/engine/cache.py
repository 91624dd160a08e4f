"""numba's cache of machine code, made quick to load and harmless when it fails.

All use of numba's private parts is here. Whatever goes wrong, the kernel is compiled instead.
"""

import contextlib
import pickle
import zlib

from numba import types
from numba.core import caching, serialize
from numba.core.base import BaseContext
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult

Signature = tuple[types.Type, ...]


class _Checksummed(caching.CompileResultCacheImpl):
    """Damaged machine code would crash the process, or give wrong numbers."""

    def reduce(self, compiled: CompileResult) -> tuple[int, bytes]:
        data = serialize.dumps(super().reduce(compiled))
        return zlib.crc32(data), data

    def rebuild(self, context: BaseContext, stored: tuple[int, bytes]) -> CompileResult | None:
        checksum, data = stored
        return (
            super().rebuild(context, pickle.loads(data)) if zlib.crc32(data) == checksum else None
        )


class KernelCache(caching.FunctionCache):
    """The cache of a function whose name holds its digest."""

    _impl_class = _Checksummed

    def load_overload(self, signature: Signature, context: BaseContext) -> CompileResult | None:
        # The private method skips importing all of numba's compiler, and scipy with it.
        for load in (getattr(self, "_load_overload", None), super().load_overload):
            with contextlib.suppress(Exception):
                found = load(signature, context)  # type: ignore[misc]
                # Two processes that save at once can leave one's code under the other's entry.
                return found if found and found.signature.args == tuple(signature) else None
        with contextlib.suppress(Exception):
            self.flush()  # nothing can be added to a damaged index
        return None

    def save_overload(self, signature: Signature, compiled: CompileResult) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)

    def _index_key(self, signature: Signature, codegen: Codegen) -> tuple[object, ...]:
        """Without numba's pickle of the closure, which differs in every process."""
        return signature, _fields(signature), codegen.magic_tuple()


def _fields(kinds: Signature) -> tuple[object, ...]:
    """The fields of named tuples, whose order is compiled in but is no part of their type."""
    tuples = (kind for kind in kinds if isinstance(kind, types.BaseTuple))
    return tuple((getattr(kind, "fields", None), _fields(kind.types)) for kind in tuples)
