"""Which tests a runner's own settings select."""

from typing import NamedTuple


class Exclusion(NamedTuple):
    """The setting that leaves a test out."""

    path: str
    line: int
    words: str  # a short spelling, for messages: `--deselect tests/test_a.py::test_b`
    param: str | None = None  # the one parameter that it leaves out, if not the whole test
