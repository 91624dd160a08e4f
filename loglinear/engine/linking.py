"""Compile a function that only kernels call no further than they need.

numba optimises each function and makes machine code of it, and then does both again inside every
caller. This uses private parts of numba to skip the first round. If they change, it runs after all.
"""

from types import FunctionType, SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.errors import TypingError


class _ForLinking(JITCodeLibrary):
    """LLVM code that never reaches the execution engine by itself."""

    codegen = SimpleNamespace(set_env=lambda name, env: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class Inlined(Compiler):
    """A `pipeline_class` for `njit`."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._arguments = arguments

    def compile_extra(self, function: FunctionType) -> CompileResult:
        try:
            self.state.library = _ForLinking(self.state.targetctx.codegen(), function.__qualname__)
            return super().compile_extra(function)
        except TypingError:
            raise
        except Exception:
            return Compiler(*self._arguments).compile_extra(function)
