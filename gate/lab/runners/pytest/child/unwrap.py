"""Takes a freeze out of a function that is already defined, and leaves its other decorators as they are."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any


def layers(function: Any) -> Iterator[FunctionType]:
    """A function's wrappers from the outside in, and then the function."""
    for _ in range(50):
        if not isinstance(function, FunctionType):
            return
        yield function
        function = vars(function).get("__wrapped__")


def without(function: Any, unwanted: Callable[[FunctionType], bool]) -> Any:
    """The function, minus some of its wrappers."""
    found = list(layers(function))
    for layer in found[-2::-1]:
        if not unwanted(layer):
            continue
        at, inner = found.index(layer), vars(layer)["__wrapped__"]
        found.remove(layer)
        if at == 0:  # What was marked on the outside has to stay on the outside.
            vars(inner).update({name: value for name, value in vars(layer).items() if name == "pytestmark"})
            return inner
        vars(found[at - 1])["__wrapped__"] = inner
        for cell in found[at - 1].__closure__ or ():
            with suppress(ValueError):
                if cell.cell_contents is layer:
                    cell.cell_contents = inner
    return function


def is_made_by(layer: FunctionType, decorator: Any) -> bool:
    code = getattr(decorator, "__code__", None)
    return isinstance(code, CodeType) and layer.__code__ in inner_code(code)


def drop_raises(module: ModuleType, file: Path, lines: Collection[int]) -> None:
    """`raise SkipTest` calls nothing that could be replaced, so the functions that hold one get new code."""

    class Dropping(ast.NodeTransformer):
        def visit_Raise(self, node: ast.Raise) -> ast.stmt:
            if node.lineno not in lines:
                return node
            # In an `except`, the failure that the skip stood for is raised again.
            return ast.copy_location(ast.Raise() if node in handling else ast.Pass(), node)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(file.read_bytes())
        handling = {node for each in ast.walk(tree) if isinstance(each, ast.ExceptHandler) for node in ast.walk(each)}
        tree = Dropping().visit(tree)
        codes = inner_code(compile(tree, str(file), "exec", dont_inherit=True))
    versions = {(code.co_name, code.co_firstlineno): code for code in codes}
    classes = [each for each in vars(module).values() if isinstance(each, type)]
    for member in [each for owner in (module, *classes) for each in vars(owner).values()]:
        for function in layers(member.__func__ if isinstance(member, classmethod | staticmethod) else member):
            old = function.__code__
            new = versions.get((old.co_name, old.co_firstlineno))
            holds_one = function.__globals__ is vars(module) and any(line in lines for *_, line in old.co_lines())
            if new and holds_one and new.co_freevars == old.co_freevars:
                function.__code__ = new


def inner_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from inner_code(constant)
