"""`--quarantine-record`: what it takes to run a failure again on another machine."""

from __future__ import annotations

import datetime
import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from gate.ledger.disk import relative, top_of
from gate.source.collected import names_of

_LINES = 40
_WIDTH = 500


class Recorder:
    """Ids are relative to the repository's top. Each process has one order, and a failure names its place in it."""

    def __init__(self, config: pytest.Config, file: Path) -> None:
        self._config = config
        self._file = file
        self._root = top_of(config.rootpath) or config.rootpath
        self._process = getattr(config, "workerinput", {}).get("workerid", "main")
        self._orders: dict[str, list[str]] = defaultdict(list)
        self._failures: list[dict[str, Any]] = []
        if self._process == "main":
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                self._save()
            except OSError as error:
                raise pytest.UsageError(f"--quarantine-record: {error}") from None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if call.when == "setup":
            report.quarantine_start = [self._process, f"{relative(item.path, self._root)}::{names_of(item)}"]
        muted = report.skipped and getattr(report, "wasxfail", "").startswith("quarantined")
        if report.failed or muted:
            report.quarantine_failure = {"process": self._process, **self._conditions(call.start)}

    def _conditions(self, moment: float) -> dict[str, object]:
        seed = getattr(self._config.option, "randomly_seed", None)
        hash_seed = os.environ.get("PYTHONHASHSEED", "")
        zone = os.environ.get("TZ") or os.path.realpath("/etc/localtime").partition("zoneinfo/")[2] or time.tzname[0]
        return {
            "seeds": {
                "hash": int(hash_seed) if hash_seed.isdecimal() else None,
                "random": seed if type(seed) is int else None,
            },
            "zone": zone,
            "time": datetime.datetime.fromtimestamp(moment, datetime.timezone.utc).isoformat(timespec="seconds"),
            "platform": sys.platform,
        }

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if start := getattr(report, "quarantine_start", None):
            self._orders[start[0]].append(start[1])
        if failure := getattr(report, "quarantine_failure", None):
            order = self._orders[failure["process"]]
            lines = [
                line for text in (report.capstdout, report.capstderr, report.longreprtext) for line in text.splitlines()
            ]
            output = [line[:_WIDTH] for line in lines[-_LINES:]]
            self._failures.append(
                {"test": order[-1], "nodeid": report.nodeid, "position": len(order) - 1, **failure, "output": output}
            )

    def pytest_sessionfinish(self) -> None:
        if self._process == "main":
            self._save()

    def _save(self) -> None:
        ends = {failure["process"]: failure["position"] + 1 for failure in self._failures}
        orders = {process: self._orders[process][:end] for process, end in ends.items()}
        self._file.write_text(
            json.dumps({"version": 1, "failures": self._failures, "orders": orders}, indent=1), "utf-8"
        )
