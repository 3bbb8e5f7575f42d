"""The process that `gate.lab.worker` starts. It imports pytest, and only then reads what to collect.

Asked to `spawn`, it hands the work to a fork and waits for more: a new pytest, without the cost of starting one.
"""

from __future__ import annotations

import gc
import json
import os
import sys
from importlib import import_module

from gate.lab.inside import channel


def main() -> None:
    orders = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    gc.disable()  # Starting pytest makes little garbage. The session turns it back on.
    import pytest
    from _pytest.config import default_plugins

    from gate.lab.inside.confine import confine
    from gate.lab.inside.forking import Origin
    from gate.lab.inside.session import Session

    for name in default_plugins:
        import_module(f"_pytest.{name}")
    origin = Origin(orders)
    for setup in map(json.loads, orders):
        if setup.get("spawn") and not origin.fork():
            continue
        confine()
        paths = [os.path.relpath(channel.TREE / path) for path in setup["collect"]]
        sys.argv = ["pytest", *(f"./{path}" if path.startswith("-") else path for path in paths)]
        sys.exit(pytest.main(sys.argv[1:], plugins=[Session(setup, orders)]))


if __name__ == "__main__":
    main()
