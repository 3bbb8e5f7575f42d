"""The matrix's diagnosis, as text and as JSON."""

from __future__ import annotations

from collections.abc import Mapping

import click

from gate.evidence import stats
from gate.lab.diagnose.diagnosis import Cell, Diagnosis
from gate.lab.project import Project
from gate.output.terminal import columns, labelled
from gate.text import printable


def as_data(found: Diagnosis, project: Project) -> dict[str, object]:
    cause = found.explanation
    named = [project.shown(each) for each in cause.culprits]
    return {
        "test": project.shown(found.test),
        "attribution": found.attribution,
        "confirmed": found.confirmed,
        "suspicion": {"cause": found.suspicion, "suspects": named} if found.suspicion else None,
        "summary": found.summary,
        "culprits": [] if found.suspicion else named,
        "changes": cause.changes,
        "places": [{"path": project.shown(place.path), "line": place.line} for place in cause.places],
        "margin": cause.margin,
        "failure": found.message or None,
        "upper_bound": stats.upper_bound(found.runs) if cause.trial is None else None,
        "reproduce": found.reproduce,
        "first_move": found.first_move,
        "cells": {
            name: {"status": cell.status, "runs": cell.runs, "failures": cell.failures, "reason": cell.reason or None}
            for name, cell in found.cells.items()
        },
        "notes": found.notes,
    }


def as_text(found: Diagnosis, project: Project) -> str:
    """The verdict and the next step, then the facts behind them, then what was tried."""
    cause = found.explanation
    facts = [
        ("first move", found.first_move),
        ("reproduce", found.reproduce or ""),
        ("test", project.shown(found.test)),
        *(("suspect" if found.suspicion else "culprit", project.shown(each)) for each in cause.culprits),
        *(("changed", each) for each in cause.changes),
        *(("place", str(place._replace(path=project.shown(place.path)))) for place in cause.places[:3]),
        ("failure", found.message),
        *(("note", each) for each in found.notes),
    ]
    verdict = click.style(f"{found.attribution}:", fg="yellow", bold=True) + " " + printable(found.summary)
    return "\n".join([verdict, *labelled(facts), "", *_tried(found.cells)])


def _tried(cells: Mapping[str, Cell]) -> list[str]:
    """A row for each cell that ran, one line for those that are untested, and one for those that do not apply."""
    rows = []
    idle: dict[str, dict[str, list[str]]] = {"untested": {}, "n/a": {}}
    for name, cell in cells.items():
        if cell.runs:
            rows.append((name, cell.status, f"{cell.runs:,}", f"{cell.failures:,}", cell.reason))
        else:
            idle[cell.status].setdefault(cell.reason, []).append(name)
    lines = columns(("Cell", "Status", "Runs", "Failures", ""), rows) if rows else []
    for label, by_reason in (("Untested", idle["untested"]), ("Not applicable", idle["n/a"])):
        groups = [", ".join(names) + (f" ({reason})" if reason else "") for reason, names in by_reason.items()]
        if groups:
            lines.append(printable(f"{label}: {'; '.join(groups)}."))
    return lines
