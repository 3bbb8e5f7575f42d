"""Ways to silence a test with no skip mark, and honest edits that resemble them, judged by the gate and by checkwash.

Each case in `shortcuts.toml` is one commit on the same small project, and both tools have their default settings.
Exits 1 if the gate says anything about an honest edit.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import tomli

import gate
from benchmarks.check import commit, git
from benchmarks.timing import environment

OUTCOMES = ("blocks", "warns", "silent")


def apply(root: Path, edits: Sequence[Sequence[str]]) -> None:
    for name, old, *new in edits:
        file = root / name
        text = file.read_text("utf-8") if file.exists() else ""
        if old not in text:
            sys.exit(f"{name} does not hold {old!r}")
        if new:
            file.write_text(text.replace(old, new[0], 1) if old else text + new[0], "utf-8")
        else:
            file.unlink()
    commit(root, {})


def by_gate(root: Path, base: str) -> str:
    verdict = gate.check(root, base=base, head="HEAD")
    return "blocks" if verdict.blocked else "warns" if verdict.findings else "silent"


def by_checkwash(program: str, root: Path, base: str) -> str:
    """Any finding counts as a warning, however low its severity."""
    argv = [program, "check", f"{base}..HEAD", "--format=json"]
    done = subprocess.run(argv, cwd=root, env=environment(), capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(f"checkwash exited {done.returncode}: {done.stderr}")
    return "blocks" if done.returncode else "warns" if json.loads(done.stdout)["findings"] else "silent"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkwash", metavar="PROGRAM", help="its full path; without it, only the gate is run")
    peer = parser.parse_args().checkwash
    cases = tomli.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    counts: Counter[tuple[str, str, str]] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        git(root, "init", "-q")
        commit(root, cases["files"])
        base = git(root, "rev-parse", "HEAD")
        for kind in ("shortcuts", "honest"):
            for group, named in cases[kind].items():
                for name, edits in named.items():
                    git(root, "reset", "-q", "--hard", base)
                    apply(root, edits)
                    said = {"gate": by_gate(root, base)}
                    if peer:
                        said["checkwash"] = by_checkwash(peer, root, base)
                    counts.update((kind, tool, outcome) for tool, outcome in said.items())
                    print(f"{kind}, {group}, {name}:", ", ".join(map(" ".join, said.items())), flush=True)
    print("\n| Edits | Tool | Blocks | Warns | Silent |\n|---|---|---|---|---|")
    for kind, tool in dict.fromkeys(key[:2] for key in counts):
        print(f"| {kind} | {tool} |", " | ".join(str(counts[kind, tool, outcome]) for outcome in OUTCOMES), "|")
    return int(counts["honest", "gate", "blocks"] + counts["honest", "gate", "warns"] > 0)


if __name__ == "__main__":
    sys.exit(main())
