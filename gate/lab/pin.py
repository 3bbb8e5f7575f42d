"""A pytest plugin for the commands that `gate matrix` prints, where a plain pytest cannot set the conditions.

Load it with `-p gate.lab.pin`. The tests run in the order of the command line, with no retry, freeze or quarantine.
"""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path

import pytest

from gate.lab.runners.pytest.child.controls import Controls, id_of
from gate.lab.trial import Pins
from gate.testid import covers


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pin", "quarantine-gate's pinned conditions")
    group.addoption("--pin-random", type=int, default=1, metavar="SEED", help="Seed `random` and numpy.")
    group.addoption("--pin-clock", metavar="INSTANT", help="Freeze the clock at this ISO instant.")
    group.addoption("--pin-ticking", action="store_true", help="Let the clock run on from there.")
    group.addoption("--pin-times", type=int, default=1, metavar="N", help="Run the last test N times in this process.")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> Generator[None, None, None]:
    given = early_config.known_args_namespace
    named = [argument.removeprefix("./") for argument in given.file_or_dir]
    pins = Pins(random_seed=given.pin_random, clock=given.pin_clock, ticking=given.pin_ticking)
    controls = Controls(early_config.invocation_params.dir, named[-1:], pins)
    early_config.pluginmanager.register(controls)
    early_config.pluginmanager.register(_InOrder(controls, named, early_config.invocation_params.dir))
    yield


class _InOrder:
    def __init__(self, controls: Controls, named: list[str], root: Path) -> None:
        self._controls, self._named, self._root = controls, named, root

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        """A file that is named before the last argument is only imported."""
        items = self._controls.items | {id_of(item, self._root): item for item in session.items}
        *earlier, last = self._named or [""]
        # A function stands for all its parameters.
        before = [item for wide in earlier if "::" in wide for test, item in items.items() if covers(wide, test)]
        subjects = [item for test, item in items.items() if covers(last, test)]
        order = [*before, *subjects * session.config.option.pin_times]
        session.testscollected = len(order)
        for at, (item, following) in enumerate(zip(order, [*order[1:], None], strict=False)):
            self._controls.run(item, following, turn=at - len(before))
        return True
