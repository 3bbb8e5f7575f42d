"""Lets a test fail on its first attempt, whichever plugin, setting or conftest.py would retry it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

# The options of pytest-rerunfailures. Retries that are only defeated below would still wait out their delay.
_OPTIONS = ("reruns", "force_reruns")


@contextmanager
def no_retries(item: pytest.Item) -> Iterator[None]:
    """Other tests keep their retries: without those, one might leave behind what no real run does."""
    option = item.config.option
    options = {name: getattr(option, name) for name in _OPTIONS if hasattr(option, name)}
    own: dict[str, Any] = {
        name: vars(item)[name] for name in ("runtest", "iter_markers_with_node") if name in vars(item)
    }
    run, markers = item.runtest, item.iter_markers_with_node
    failures: list[BaseException] = []

    def run_until_it_fails() -> None:
        __tracebackhide__ = True
        if failures:
            raise failures[0]
        try:
            run()
        except BaseException as error:
            failures.append(error)
            raise

    def other_markers(name: str | None = None) -> Iterator[Any]:
        return ((node, mark) for node, mark in markers(name) if mark.name != "flaky")

    vars(option).update(dict.fromkeys(options, 0))
    vars(item).update(runtest=run_until_it_fails, iter_markers_with_node=other_markers)
    try:
        yield
    finally:
        failures.clear()
        vars(option).update(options)
        del vars(item)["runtest"], vars(item)["iter_markers_with_node"]
        vars(item).update(own)
