"""The code that services which are already running execute for one test."""

from __future__ import annotations

import json
import os
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch
from urllib.parse import unquote

from gate.languages.python.mutants import functions_in
from gate.languages.python.syntax import lines_of, parse
from gate.otel import ROLL, TRUNCATED
from gate.selection.suite import is_test_file
from gate.text import some

_QUIET_SECONDS = 0.3
_MOST_SECONDS = 5


class Reported(NamedTuple):
    """`silent` services reported nothing, which is not the same as executing nothing."""

    definitions: dict[str, list[str]]
    heard: list[str]
    silent: list[str]
    notes: list[str]


@contextmanager
def tracing(folder: Path) -> Iterator[Path]:
    """Asks the services for a new trace, and makes the trials that start meanwhile run in it."""
    inbox = folder / secrets.token_hex(16)
    inbox.mkdir()
    inbox.chmod(folder.stat().st_mode)  # The services may run as other users.
    plugins = ",".join(filter(None, (os.environ.get("PYTEST_PLUGINS"), "gate.lab.runners.pytest.child.otel_plugin")))
    try:
        with patch.dict(os.environ, PYTEST_PLUGINS=plugins, GATE_LAB_TRACE=inbox.name):
            yield inbox
    finally:
        shutil.rmtree(inbox, ignore_errors=True)


def reported(inbox: Path, expected: Sequence[str], root: Path, files: Collection[str]) -> Reported:
    _settle(inbox)
    functions: dict[str, set[tuple[int, str]]] = defaultdict(set)
    heard, notes = set(), []
    for file in sorted(inbox.iterdir()):
        service = unquote(file.name.rpartition(".")[0])
        for line in file.read_bytes().splitlines():
            with suppress(ValueError):  # A line may be half written.
                match json.loads(line):
                    case [str(path), int(number), str(name)]:
                        heard.add(service)
                        functions[path].add((number, name))
                    case word if word == TRUNCATED:
                        notes.append(f"The service {service} ran more functions than it records, so some are missing.")
    definitions, lost = {}, []
    for path, found in sorted(functions.items()):
        # In a container the service's root may be a folder of the repository.
        places = [path] if path in files else [file for file in files if file.endswith(f"/{path}")]
        if len(places) != 1:
            lost.append(path)
        elif not is_test_file(places[0]) and (names := _named((root / places[0]).read_bytes(), found)):
            definitions[places[0]] = names
    if lost:
        notes.append(f"No one file of this repository matches what the services call {some(lost)}.")
    enrolled = sorted(unquote(file.name) for file in (inbox.parent / ROLL).glob("*"))
    silent = [service for service in dict.fromkeys((*expected, *enrolled)) if service not in heard]
    return Reported(definitions, sorted(heard), silent, notes)


def _named(content: bytes, functions: Collection[tuple[int, str]]) -> list[str]:
    """By name where Python gives one, since the file may have been edited after the service started."""
    names = {name.partition(".<locals>")[0] for _, name in functions}
    lines = {line for line, name in functions if not name}
    defined = functions_in(parse(content)[0])
    return list(dict.fromkeys(name for name, node in defined if name in names or lines.intersection(lines_of(node))))


def _settle(inbox: Path) -> None:
    """A service may go on working after it has answered."""
    end, size = time.monotonic() + _MOST_SECONDS, -1
    while size != (size := sum(file.stat().st_size for file in inbox.iterdir())) and time.monotonic() < end:
        time.sleep(_QUIET_SECONDS)
