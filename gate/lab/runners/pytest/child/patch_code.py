"""Puts a mutant's code into the functions that are already loaded, so that nothing has to be imported again."""

from __future__ import annotations

import gc
import os
import warnings
from collections import defaultdict
from types import CodeType, FunctionType

from gate.lab.runners.pytest.child.channel import TREE
from gate.lab.runners.pytest.child.unwrap import inner_code


class CodePatcher:
    """Make it before forking: finding the functions takes longer than a trial does."""

    def __init__(self) -> None:
        self._functions: dict[str, list[FunctionType]] = defaultdict(list)
        gc.unfreeze()
        for each in gc.get_objects():
            if type(each) is FunctionType and each.__code__.co_filename.startswith(str(TREE)):
                self._functions[os.path.normpath(each.__code__.co_filename)].append(each)

    def swap(self, path: str, source: str) -> bool:
        """False if the mutant does not fit the loaded functions. A mutant keeps every line's number."""
        file = str(TREE / path)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            versions: dict[tuple[str, int], list[CodeType]] = defaultdict(list)
            for code in inner_code(compile(source, file, "exec", dont_inherit=True)):
                versions[code.co_name, code.co_firstlineno].append(code)
            for function in self._functions[file]:
                loaded = function.__code__
                found = versions[loaded.co_name, loaded.co_firstlineno]
                if not found or loaded in found:
                    continue
                if len(found) > 1 or found[0].co_freevars != loaded.co_freevars:
                    return False
                function.__code__ = found[0]
        return True
