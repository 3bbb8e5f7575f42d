"""Reads `coverage-final.json`, Istanbul's format, which Vitest and Jest both write."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def executed(report: Path, tree: Path) -> dict[str, set[int]]:
    """The lines that ran inside a function, for each file of the tree. Loading a file runs the others."""
    files = json.loads(report.read_bytes()) if report.is_file() else {}
    return {
        Path(path).relative_to(tree).as_posix(): _lines(counts)
        for path, counts in files.items()
        if Path(path).is_relative_to(tree) and "node_modules" not in Path(path).relative_to(tree).parts
    }


def _lines(counts: Mapping[str, Any]) -> set[int]:
    called = [_span(function["loc"]) for key, function in counts["fnMap"].items() if counts["f"][key]]
    statements = [(_span(place), bool(counts["s"][key])) for key, place in counts["statementMap"].items()]
    missed = {line for span, ran in statements if not ran for line in span}
    begun = {span.start for span, ran in statements if ran}  # `if (x) return` ran, though its `return` did not.
    return {line for span in called for line in span if line in begun or line not in missed}


def _span(place: Mapping[str, Any]) -> range:
    return range(place["start"]["line"], place["end"]["line"] + 1)
