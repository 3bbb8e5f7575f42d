"""The several spellings of one test's id. Runners join titles with a space, an arrow, `::` or a slash."""

from __future__ import annotations

import re
from collections.abc import Sequence

_JOINT = re.compile("::| [>\u203a] ")


def stands_for(wide: str, test: str) -> bool:
    """Whether an id names a test, or the file, block or parent that holds it."""
    return test == wide or test.startswith((f"{wide}::", f"{wide} > ")) or is_subtest(test, wide)


def is_subtest(test: str, parent: str) -> bool:
    return ".go::" in parent and test.startswith(f"{parent}/")


def meant_by(typed: str, collected: Sequence[str]) -> list[str]:
    """The collected tests that an id stands for. A subtest that only a run can show stands for itself."""
    if exact := [test for test in collected if test == typed] or [
        test for test in collected if stands_for(typed, test)
    ]:
        return exact
    file, _, title = typed.partition("::")
    if file.endswith(".go"):
        spelt = f"{file}::" + re.sub(r"\s", "_", title.replace("::", "/"))
        return [spelt] if any(stands_for(test, spelt) for test in collected) else []
    chains = {test: _JOINT.split(test.partition("::")[2]) for test in collected if test.startswith(f"{file}::")}
    wanted = _flat(_JOINT.split(title))
    starts = [test for test, chain in chains.items() if any(_flat(chain[: n + 1]) == wanted for n in range(len(chain)))]
    return starts or [
        test for test, chain in chains.items() if any(_flat(chain[n:]) == wanted for n in range(len(chain)))
    ]


def _flat(titles: Sequence[str]) -> str:
    return " ".join(" ".join(titles).split())
