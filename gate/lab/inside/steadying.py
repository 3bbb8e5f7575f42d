"""Makes a pytest run repeatable: no shuffling, retrying or muting, the inputs pinned, and freezes lifted."""

from __future__ import annotations

import datetime
import os
import random
import sys
import time
from collections.abc import Generator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from gate.lab.inside.thaw import Thaw
from gate.lab.trial import Pins
from gate.source.collected import names_of

# Each plugin's option, the value that makes it do nothing, and the flag that does the same in a plain pytest.
_NEUTRAL: Sequence[tuple[str, object, str]] = (
    ("numprocesses", 0, "-n0"),
    ("dist", "no", ""),
    ("reruns", 0, "--reruns=0"),
    ("retries", 0, "--retries=0"),
    ("random_order_enabled", False, "--random-order-bucket=none"),
    ("random_order_bucket", "none", ""),
    ("force_reruns", 0, "--force-reruns=0"),
    ("reverse", False, ""),
    ("randomly_reorganize", False, "--randomly-dont-reorganize"),
    ("usepdb", False, ""),
)


@cache
def _relative(path: Path, root: Path) -> str:
    """The ledger's package has the like, but importing it would slow the start of every pytest."""
    return os.path.relpath(path, root).replace(os.sep, "/")


def id_of(item: pytest.Item, root: Path) -> str:
    return f"{_relative(item.path, root)}::{names_of(item)}"


class Steadying:
    def __init__(self, root: Path, lift: Sequence[str], pins: Pins, *, log: bool = False) -> None:
        self.lift = lift
        self.thaw = Thaw(root, lift)
        self.items: dict[str, pytest.Item] = {}
        self.flags: list[str] = []
        self.reorders = False
        self._root, self._log = root, log
        self._clock: Any = None
        self.pins = Pins()
        self.pin(pins)

    def pin(self, pins: Pins) -> None:
        self.pins = pins
        random.seed(pins.random_seed)
        if pins.zone and hasattr(time, "tzset"):
            os.environ["TZ"] = pins.zone
            time.tzset()
        if pins.clock and self._clock is None:
            import time_machine

            self._clock = time_machine.travel(self._instant(), tick=pins.ticking).start()

    def _instant(self) -> float:
        return datetime.datetime.fromisoformat(self.pins.clock or "").timestamp()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, args: list[str]
    ) -> Generator[None, None, None]:
        # pytest-cov starts before any option is final.
        if getattr(early_config.known_args_namespace, "cov_source", None):
            early_config.known_args_namespace.cov_source = []
            self.flags.append("--no-cov")
            args.append("--no-cov")
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, None, None]:
        option = config.option
        self.reorders = any(getattr(option, name, False) for name in ("lf", "failedfirst", "newfirst", "stepwise"))
        for name, neutral, flag in _NEUTRAL:
            if getattr(option, name, None) not in (None, neutral):
                setattr(option, name, neutral)
                self.flags += filter(None, [flag])
        if getattr(option, "randomly_seed", None) == "default" and self.flags[-1:] == ["--randomly-dont-reorganize"]:
            self.flags[-1:] = ["-p", "no:randomly"]
        if hasattr(option, "randomly_seed"):
            option.randomly_seed = self.pins.random_seed
        if hasattr(option, "no_quarantine"):
            option.no_quarantine = True
            self.flags.append("--no-quarantine")
        config.pluginmanager.register(self.thaw)
        yield

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.items[test := id_of(item, self._root)] = item
        self.thaw.lift_marks(item, test)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        if self._clock and self.pins.ticking:  # So that the test itself, not its set-up, meets the moment.
            self._clock.move_to(self._instant())
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        """Answering first keeps every rerun plugin out."""
        # Each test gets the same numbers wherever it runs, or using them up would look like pollution.
        random.seed(self.pins.random_seed)
        if numpy := sys.modules.get("numpy.random"):
            numpy.seed(self.pins.random_seed % 2**32)
        if hasattr(item.config.option, "randomly_seed"):
            item.config.option.randomly_seed = self.pins.random_seed
        examples = getattr(item, "dtest", None)
        names = dict(examples.globs) if examples else {}
        runtestprotocol(item, log=self._log, nextitem=nextitem)
        # A second run must start as a new item would: doctest clears its names, and pytest keeps the class's instance.
        if examples:
            examples.globs = names
        if isinstance(item.parent, pytest.Class):
            vars(item).pop("_instance", None)
            vars(item).pop("_obj", None)
        return True
