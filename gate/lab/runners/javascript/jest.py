"""The preset for Jest."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gate.lab.conditions.scheduling import Shuffle
from gate.lab.project import Project
from gate.lab.runners.javascript.common import NO_TEST, NodePreset, coverage_in, literal, report_in
from gate.lab.runners.javascript.report import Case, Report, Thrown
from gate.lab.runners.preset import Site
from gate.lab.runners.runner import Step

_REPORTER = Path(__file__).with_name("jest_reporter.cjs")
_PROGRESS = "progress.jsonl"
_FIRST_TO_SHUFFLE = (29, 5)
_CHECK = re.compile(r"(Error: )?(expect|assert)[.(]|AssertionError")


class Jest(NodePreset):
    name, program, oldest = "Jest", "bin/jest.js", (27, 0)

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        if self.release < _FIRST_TO_SHUFFLE:
            self.conditions = tuple(kind for kind in self.conditions if kind is not Shuffle)
        self._in_order = ["--randomize=false"] if Shuffle in self.conditions else []

    def selecting(self, files: Sequence[str], titles: str, shuffle: Shuffle | None) -> list[str]:
        order = ["--randomize", f"--seed={shuffle.shuffle}"] if shuffle else self._in_order
        return ["--runTestsByPath", *files, "-t", titles, *order]

    def listing(self, site: Site, paths: Sequence[str]) -> list[str]:
        patterns = [literal((site.tree / path).as_posix()) for path in paths]
        return [*patterns, "-t", NO_TEST, *self._in_order]

    def watched(self, site: Site, step: Step, *, cover: bool) -> Step:
        flags = ["--json", f"--outputFile={report_in(site)}", "--reporters=default", f"--reporters={_REPORTER}"]
        flags += ["--bail=0", "--forceExit", "--watchman=false", f"--cacheDirectory={site.cache}"]
        if cover:
            flags += ["--coverage", "--coverageReporters=json", f"--coverageDirectory={coverage_in(site)}"]
        else:
            flags += ["--coverage=false"]
        return Step({**step.variables, "GATE_LAB_PROGRESS": str(site.scratch / _PROGRESS)}, [*step.argv, *flags])

    def report(self, site: Site) -> Report | None:
        if not report_in(site).is_file():
            return _before_the_crash(site.scratch / _PROGRESS)
        suites = json.loads(report_in(site).read_bytes())["testResults"]
        cases = [_case(suite["name"], test) for suite in suites for test in suite["assertionResults"]]
        failed = [suite for suite in suites if suite["status"] == "failed"]
        return Report(cases, {suite["name"]: suite["message"] for suite in failed if not suite["assertionResults"]})


def _before_the_crash(progress: Path) -> Report | None:
    """The tests that ended, and the one that had only started."""
    notes = [json.loads(line) for line in progress.read_bytes().splitlines()] if progress.is_file() else []
    kept = [note for note in notes if note["status"] != "unfinished" or note is notes[-1]]
    return Report([_case(note["path"], note) for note in kept]) if kept else None


def _case(file: str, test: Mapping[str, Any]) -> Case:
    """Jest has no flag against `jest.retryTimes` in a set-up file, so a test that needed a retry has failed."""
    outcome = test["status"] if test["status"] in ("passed", "failed", "unfinished") else "skipped"
    texts = test["failureMessages"] or test.get("retryReasons") or []
    if not texts and (test.get("invocations") or 1) > 1:
        texts = ["it failed, and passed on a retry"]
    by_matcher = any(isinstance(each, dict) and "matcherResult" in each for each in test.get("failureDetails", [])[:1])
    errors = [Thrown(text, by_matcher or bool(_CHECK.match(text))) for text in texts[:1]]
    return Case(file, [*test["ancestorTitles"], test["title"]], outcome, errors)
