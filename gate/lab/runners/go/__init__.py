"""Runs trials under `go test`. This file holds what the catalog knows of it before any test runs."""

from __future__ import annotations

import re
from pathlib import Path

from gate.lab.project import Project
from gate.lab.runners.runner import Family, Harness, Preset
from gate.lab.shell import Step
from gate.languages import catalog


def _go_test(project: Project, file: str) -> Preset:
    from gate.lab.runners.go.preset import Go  # Only a project that needs it waits for the import.

    return Go(project)


def _hook(folder: Path, command: Step) -> dict[str, str]:
    from gate.lab.runners.go.hook import variables

    return variables(folder, command)


def _tripwire(content: bytes) -> bytes:
    """The build constraints stay, since they may leave the file out."""
    return b"\n\n".join([*re.findall(rb"(?m)^(?://go:build .*|package \w+)", content)[:2], b"func (\n"])


GO = Family(
    names=("Go",),
    language=catalog.GO,
    harness=Harness(r"go\.(mod|sum|work)", ("testdata",), rb'(?m)^(import)?\s*"testing"\s*$'),
    preset=_go_test,
    hook=_hook,
    tripwire=_tripwire,
)
