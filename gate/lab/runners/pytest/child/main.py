"""The process that a `PytestProcess` starts. It imports pytest, and only then reads what to collect.

Asked to work `in_fork`, it hands the work to a fork and waits for more: a new pytest, without the cost of starting one.
"""

from __future__ import annotations

import gc
import os
import sys
from contextlib import suppress
from importlib import import_module

from gate.lab.runners.pytest.child.channel import TREE, ForkPoint, finish_work, import_from_the_copy, leave
from gate.lab.runners.pytest.messages import Collect, Preload, decode
from gate.lab.shell import as_path


def main() -> None:
    orders = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    gc.disable()  # Starting pytest makes little garbage. The session turns it back on.
    import pytest
    from _pytest.config import default_plugins

    from gate.lab.runners.pytest.child.collection import Collector

    for name in default_plugins:
        import_module(f"_pytest.{name}")
    origin = ForkPoint(orders)
    for order in map(decode, orders):
        if isinstance(order, Preload):
            for name in order.libraries:
                with suppress(ImportError):
                    import_module(name)
            continue
        assert isinstance(order, Collect)
        if order.in_fork and not origin.fork():
            continue
        import_from_the_copy()
        sys.argv = ["pytest", *(as_path(os.path.relpath(TREE / path)) for path in order.paths)]
        session = Collector(order, orders)
        pytest.main(sys.argv[1:], plugins=[session])
        if not session.leaves_state:
            leave(properly=False)
        finish_work()
        gc.unfreeze()  # A file that a test left open is written out only when it is freed.
        return
    os._exit(0)


if __name__ == "__main__":
    main()
