"""Has a pytest run's muted failures rechecked. That takes a process of its own, since tests patch clocks and sockets.

`rechecked` runs in pytest, and `python -m` of this module is the other process.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gate.errors import GateError
from gate.muting.terms import RECHECK_VARIABLE, Recheck, recheck_seconds
from gate.visitor import IS_VISITING, OWN_PYTHON, PYTHON_VARIABLE

if TYPE_CHECKING:
    import pytest

Muted = tuple[str, str, str]
"""A ledger's file, the test of one of its entries as the ledger spells it, and the test that failed, from the root."""

_TO_CLEAN_UP = 60


def rechecked(failures: Mapping[Muted, float], config: pytest.Config, env: Mapping[str, str]) -> list[Recheck]:
    """`failures` has the seconds that each took, and `env` the variables that pytest started with."""

    def unchecked(why: str) -> list[Recheck]:
        return [Recheck(test, "unchecked", why) for _, _, test in failures]

    folder = config.invocation_params.dir
    options = options_in(config.invocation_params.args, config.getoption("file_or_dir"), folder)
    paths, addopts = env.get("PYTHONPATH", ""), f"{env.get('PYTEST_ADDOPTS', '')} {shlex.join(options)}"
    try:
        if not (seconds := recheck_seconds(env)):
            return unchecked(f"{RECHECK_VARIABLE} is 0")
        done = subprocess.run(
            [OWN_PYTHON, "-m", __name__, folder, sys.executable, paths],
            input=json.dumps([[*each, took] for each, took in failures.items()]).encode(),
            capture_output=True,
            cwd=Path(__file__).parents[3],  # The project's folder, or its PYTHONPATH, could hide our modules.
            env={**env, "PYTEST_ADDOPTS": addopts, "PYTHONPATH": "" if IS_VISITING else paths},
            timeout=seconds + _TO_CLEAN_UP,
        )
        return [Recheck(*fields) for fields in json.loads(done.stdout.splitlines()[-1])]
    except (GateError, OSError, subprocess.TimeoutExpired) as error:
        return unchecked(str(error))
    except (ValueError, IndexError):
        return unchecked(f"the recheck failed: {done.stderr.decode(errors='replace').strip()[-300:]}")


def options_in(arguments: Sequence[str], tests: Sequence[str], folder: Path) -> list[str]:
    """The options of a pytest command, such as `-W error`, without its `tests`.

    One that names a path outside `folder` is left out too. It is usually a report, which a rerun must not overwrite.
    """
    options: list[list[str]] = [[]]
    left = list(tests)
    for word in reversed(arguments):  # From the end, so that `--cov tests tests` keeps its value.
        if word in left:
            left.remove(word)
        elif word != "--":
            options[-1].insert(0, word.replace(f"{folder}{os.sep}", ""))
            if word.startswith("-"):
                options.append([])
    kept = [option for option in reversed(options) if not any(map(_leads_out, option))]
    kept = [option for option in kept if not "".join(option).startswith("--quarantine-record")]
    return [word for option in kept for word in option]


def _leads_out(word: str) -> bool:
    if re.search(r"\w\w://", word):  # An address, such as that of the server under test.
        return False
    value = word.rpartition("=")[2]
    return any(os.path.isabs(part) or part.startswith(("..", "~", "$")) for part in (value, value.partition(":")[2]))


def _main(folder: str, python: str, paths: str) -> None:
    from gate.ledger import disk
    from gate.muting.hooks import Line
    from gate.muting.recheck import recheck
    from gate.muting.verdict import MutedFailure

    os.chdir(folder)
    os.environ.update({PYTHON_VARIABLE: python, "PYTHONPATH": paths})
    failures, cwd = [], Path.cwd()
    for file, listed, test, seconds in json.load(sys.stdin):
        ledger = disk.load(Path(file))
        entry = next(each for each in ledger.ledger.entries if each.spelled == listed)
        failures.append(MutedFailure(ledger, entry, test, Line(seconds=seconds, folder=str(cwd))))
    print(json.dumps(recheck(failures, cwd, recheck_seconds(os.environ))))


if __name__ == "__main__":
    _main(*sys.argv[1:])
