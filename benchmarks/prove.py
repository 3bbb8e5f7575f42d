"""`gate prove` on the example project, beside one pytest run of its substitute. Exits 1 if the target is missed."""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks.timing import Command, begin, compare, measure

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/shop"
TEST, SUBSTITUTE = "tests/test_orders.py::test_settles_invoice", "tests/test_props.py::test_lines_sum_to_total"
MAX_SECONDS = 10


def main() -> int:
    pairs = begin(__doc__, 5, f"pytest {version('pytest')}")
    with tempfile.TemporaryDirectory(prefix="gate-bench-") as folder:
        root = shutil.copytree(EXAMPLE, Path(folder, "shop"))
        prove = Command(
            [sys.executable, "-m", "gate", "prove", TEST, "--substitute", SUBSTITUTE, "--format=json"], root
        )
        output = measure(prove).output
        mutants = len(json.loads(output[output.index("{") :])["proofs"][0]["mutants"])
        timed = compare(prove, Command([sys.executable, "-m", "pytest", SUBSTITUTE], root), pairs)
    met = timed.seconds < MAX_SECONDS
    print("| Mutants | pytest | gate prove | Ratio (quartiles) | Target |\n" + "|---" * 5 + "|")
    print(
        f"| {mutants} | {timed.floor_seconds:.2f} s | {timed.seconds:.2f} s"
        f" | {timed.ratio:.1f} ({timed.quartiles[0]:.1f} to {timed.quartiles[1]:.1f})"
        f" | under {MAX_SECONDS} s: {'met' if met else 'MISSED'} |"
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
