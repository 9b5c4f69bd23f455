"""numba's arithmetic, where Python's differs from it. One last bit is enough to change a run."""

import ast
import math
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fabric.policy.source import syntax_of_file

_LONGEST_SQUARING = 0x10000
# Where Python raises, C gives NaN or infinity, as numpy does.
_NUMPY_NAMES = {name: name for name in ("sqrt", "exp", "expm1", "log", "log2", "log10", "log1p", "sinh", "cosh")}
_NUMPY_NAMES |= {"pow": "float_power", "asin": "arcsin", "acos": "arccos", "atanh": "arctanh", "acosh": "arccosh"}


def _as_in_c(name: str) -> Callable[..., float]:
    def function(*values: float) -> float:
        try:
            return getattr(math, name)(*values)
        except (ValueError, OverflowError):
            return float(getattr(np, _NUMPY_NAMES[name])(*values))

    return function


_MATH = types.ModuleType("math")
vars(_MATH).update(vars(math) | {name: _as_in_c(name) for name in _NUMPY_NAMES})


def power(base: Any, exponent: Any) -> Any:
    """Whole powers are by repeated squaring, which rounds differently from the C library's `pow`."""
    if not isinstance(base, int | float | np.integer) or not isinstance(exponent, int | float | np.integer):
        return base**exponent
    if isinstance(exponent, float) or abs(int(exponent)) > _LONGEST_SQUARING:
        return _MATH.pow(base, exponent)
    result, left = 1.0 if isinstance(base, float) else 1, abs(int(exponent))
    while left:
        result, base, left = result * base if left & 1 else result, base * base, left >> 1
    return result if exponent >= 0 else 1 / result if isinstance(result, float) else int(1 / result)


def with_compiled_arithmetic(function: types.FunctionType) -> types.FunctionType:
    """Changes the function and its globals, so give it a copy. Its lines stay where they are."""
    namespace, code = function.__globals__, function.__code__
    replacements = {id(math): _MATH} | {id(getattr(math, name)): getattr(_MATH, name) for name in _NUMPY_NAMES}
    namespace.update({name: replacements[id(value)] for name, value in namespace.items() if id(value) in replacements})
    namespace.setdefault("pow", power)
    namespace["__power__"] = power
    syntax = ast.fix_missing_locations(_Powers().visit(syntax_of_file(code.co_filename)))
    twins = [
        twin
        for twin in _code_within(compile(syntax, code.co_filename, "exec"))
        if (twin.co_qualname, twin.co_firstlineno) == (code.co_qualname, code.co_firstlineno)
    ]
    if len(twins) == 1:
        function.__code__ = twins[0]
    return function


def _code_within(code: types.CodeType) -> Iterator[types.CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield inner
            yield from _code_within(inner)


class _Powers(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        is_folded = not any(isinstance(part, ast.Name) for part in ast.walk(node))  # by Python, before numba sees it
        self.generic_visit(node)
        if is_folded or not isinstance(node.op, ast.Pow):
            return node
        return ast.copy_location(ast.Call(ast.Name("__power__", ast.Load()), [node.left, node.right], []), node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if not isinstance(node.op, ast.Pow):
            return self.generic_visit(node)
        assignment = ast.parse(
            f"{ast.unparse(node.target)} = {ast.unparse(node.target)} ** ({ast.unparse(node.value)})"
        )
        for part in ast.walk(assignment):
            ast.copy_location(part, node)
        return self.visit(assignment.body[0])
