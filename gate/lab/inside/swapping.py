"""Puts a mutant's code into the functions that are already loaded, so that nothing has to be imported again."""

from __future__ import annotations

import gc
import os
import warnings
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType, FunctionType

from gate.lab.inside.channel import TREE


class Swapper:
    """Make it before forking: finding the functions takes longer than a trial does."""

    def __init__(self) -> None:
        self._functions: dict[str, list[FunctionType]] = defaultdict(list)
        gc.unfreeze()
        for each in gc.get_objects():
            if type(each) is FunctionType and each.__code__.co_filename.startswith(str(TREE)):
                self._functions[os.path.normpath(each.__code__.co_filename)].append(each)
        gc.freeze()

    def swap(self, path: str, source: str) -> bool:
        """False if the mutant does not fit the loaded functions. A mutant keeps every line's number."""
        file = str(TREE / path)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = compile(source, file, "exec", dont_inherit=True)
        versions: dict[tuple[str, int], list[CodeType]] = defaultdict(list)
        for code in _inner(module):
            versions[code.co_name, code.co_firstlineno].append(code)
        for function in self._functions[file]:
            found = versions[function.__code__.co_name, function.__code__.co_firstlineno]
            if len(found) == 1:
                if found[0].co_freevars != function.__code__.co_freevars:
                    return False
                function.__code__ = found[0]
        return True


def _inner(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _inner(constant)
