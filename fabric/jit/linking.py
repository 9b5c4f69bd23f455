"""Object code, and loading it into this process."""

import builtins
import sys
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any, NamedTuple

_HELPERS = {"numba._helperlib": "numba_", "numba._dynfunc": "numba_", "numba.core.runtime._nrt_python": "NRT_"}


class Compiled(NamedTuple):
    symbol: str
    object_code: bytes
    live: Any = None  # set for code that works only as numba loaded it, which cannot be kept

    def to_bytes(self) -> bytes:
        return self.symbol.encode() + b"\0" + self.object_code

    @classmethod
    def from_bytes(cls, body: bytes) -> "Compiled":
        symbol, _, object_code = body.partition(b"\0")
        return cls(symbol.decode(), object_code)


def link(compiled: Compiled) -> tuple[int, Any]:
    """The function's address, and what keeps its code alive."""
    if compiled.live is not None:
        return compiled.live.address, compiled.live

    import llvmlite.binding as llvm

    _declare_helpers()
    machine = llvm.Target.from_default_triple().create_target_machine()
    loader = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=True)  # keeps code near its data
    loader.add_object_file(llvm.ObjectFileRef.from_data(compiled.object_code))
    loader.finalize_object()
    return loader.get_function_address(compiled.symbol), loader


@cache
def _declare_helpers() -> None:
    """Tell the linker of the C functions that numba's code calls. To import all of numba would slow every start."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.add_symbol("_Py_NoneStruct", id(None))
    for value in vars(builtins).values():
        if isinstance(value, type) and issubclass(value, BaseException):
            llvm.add_symbol(f"PyExc_{value.__name__}", id(value))
    for module, prefix in _HELPERS.items():
        for name, address in _extension(module).c_helpers.items():
            llvm.add_symbol(name if name.startswith("_") else prefix + name, address)


def _extension(name: str) -> Any:
    if name not in sys.modules:
        numba: Any = find_spec("numba")
        folder = Path(numba.origin).parent.joinpath(*name.split(".")[1:-1])
        spec: Any = PathFinder.find_spec(name, [str(folder)])
        sys.modules[name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
    return sys.modules[name]
