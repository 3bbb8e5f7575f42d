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
from gate.secrets import mask, mask_data
from gate.testid import names_of
from gate.text import MUTED

_LINES = 40
_WIDTH = 500
_START = pytest.StashKey[list[Any]]()


class FailureRecorder:
    """Saves each failure with its seeds, zone and output, and the order in which each process ran its tests.

    Ids are relative to the repository's top. A failure names its process, and its position in that one's order.
    """

    def __init__(self, config: pytest.Config, file: Path) -> None:
        self._config = config
        self._file = file
        self._root = top_of(config.rootpath) or config.rootpath
        self._process = getattr(config, "workerinput", {}).get("workerid", "main")
        self._orders: dict[str, list[str]] = defaultdict(list)
        self._starts: dict[str, list[Any]] = {}
        self._places: dict[str, dict[str, Any]] = {}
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
            item.stash[_START] = [self._process, f"{relative(item.path, self._root)}::{names_of(item)}", call.start]
        muted = report.skipped and getattr(report, "wasxfail", "").startswith(MUTED)
        if report.failed or muted:
            report.quarantine_failure = self._conditions(call.start)
        # A rerun plugin holds back the report of the setup, so that a subtest's may come first.
        if call.when == "setup" or report.failed or muted:
            report.quarantine_start = item.stash.get(_START, None)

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
        start = getattr(report, "quarantine_start", None)
        if start and start != self._starts.get(report.nodeid):
            process, test, _ = self._starts[report.nodeid] = start
            position = len(self._orders[process])
            self._places[report.nodeid] = {
                "test": test,
                "nodeid": report.nodeid,
                "position": position,
                "process": process,
            }
            self._orders[process].append(test)
        conditions = getattr(report, "quarantine_failure", None)
        if report.failed and report.when not in ("setup", "call", "teardown"):  # xdist's word of a crashed worker
            conditions = self._conditions(time.time())
        if conditions and report.nodeid in self._places:
            texts = (report.capstdout, report.capstderr, report.longreprtext)
            lines = [line for text in texts for line in mask(text).splitlines()]
            output = [line[:_WIDTH] for line in lines[-_LINES:]]
            self._failures.append({**self._places[report.nodeid], **conditions, "output": output})

    def pytest_sessionfinish(self) -> None:
        if self._process == "main":
            self._save()

    def _save(self) -> None:
        latest_last = sorted(self._failures, key=lambda failure: failure["position"])
        ends = {failure["process"]: failure["position"] + 1 for failure in latest_last}
        orders = {process: self._orders[process][:end] for process, end in ends.items()}
        record = mask_data({"version": 1, "failures": self._failures, "orders": orders})
        self._file.write_text(json.dumps(record, indent=1), "utf-8")
