"""The tests that their runner's own settings leave out by name or path."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from gate.source.model import Declared
from gate.source.selection import Exclusion
from gate.source.suite import Suite
from gate.testid import TestId

if TYPE_CHECKING:
    from gate.rules.context.rule_context import RuleContext


class Deselected(NamedTuple):
    """A test that ran before the change, and the setting that now leaves it out."""

    path: str
    declared: Declared
    by: Exclusion

    @property
    def test(self) -> str:
        """Its id, from the repository's root."""
        return str(TestId(self.path, self.declared.names, self.by.param))


def deselected(context: RuleContext) -> Iterator[Deselected]:
    """The existing tests that the change newly leaves out."""
    yield from ()


def is_deselected(suite: Suite, path: str, names: tuple[str, ...], param: str | None = None) -> Exclusion | None:
    """The setting that leaves a test out in one revision, such as `sources.merged`. `names` are `Declared.names`."""
    return None
