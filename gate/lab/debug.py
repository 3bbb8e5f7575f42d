"""The text that `--debug` logs for a trial. It holds no environment variable but those that the lab sets."""

from __future__ import annotations

import textwrap

from gate.lab.trial import Result, Trial


def described(trial: Trial, result: Result, seconds: float) -> str:
    blank = Trial((), ())
    how = {name: value for name, value in trial._asdict().items() if value != getattr(blank, name)}
    how |= {"conditions": trial.conditions.as_table(), "mutant": trial.mutant and trial.mutant[0]}
    lines = [f"trial, {seconds:.3f} s", *(f"  {name}: {value}" for name, value in how.items() if value)]
    for run in filter(None, (result.lost_to, *result.runs)):
        lines.append(f"  {run.outcome}: {run.test} {run.message}".rstrip())
        lines += [_quoted(text) for text in (run.detail, run.output) if text.strip()]
    return "\n".join([*lines, "  output:", _quoted(result.output)] if result.output.strip() else lines)


def _quoted(text: str) -> str:
    return textwrap.indent(text.strip("\n"), "    | ", lambda line: True)
