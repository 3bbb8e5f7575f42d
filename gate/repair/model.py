"""Asks a model for a patch or for drafts of a substitute, and reads the diff in its answer."""

from __future__ import annotations

import io
import re
import subprocess
import textwrap
from collections.abc import Collection, Mapping, Sequence

from gate.errors import GateError, Refusal
from gate.evidence.failure import Source
from gate.lab.diagnose.diagnosis import Diagnosis
from gate.languages.mutants import source_of
from gate.repair.patches import Patch
from gate.secrets import mask
from gate.testid import is_pytests, parse_id

_WHOLE_FILE, _ALL_CODE = 20_000, 80_000
_DRAFTS_CODE = 24_000
_SECONDS = 600
_DRAFTING = """\
A flaky test is going into quarantine, and needs a stable substitute meanwhile.
Propose up to five candidate invariants of the code under test: properties that hold whatever the order of tests,
the clock or the random seed, and that a wrong change to this code would break.
Give each as one sentence about behaviour, followed by a short {form} that checks it.
Do not fix the flaky test or the code. Do not propose an assertion that is true by construction."""
_FIXING = """\
Fix the cause of this flaky test, with the small patch that its maintainer would write.
Answer with one unified diff, with paths as they are given below. Edit only source files that exist.
Do not weaken, skip, retry, reorder or remove any test, and do not touch settings or CI.
The patch will be tried with the cause forced, so a sleep will not do."""
_OF_FILES = re.compile(r"(?m)^((new|deleted) file mode|(old|new) mode|(rename|copy) from|GIT binary patch)\b.*")
_OTHERS_FRAME = re.compile(r'(?m)^  File ".*(site-packages|gate.lab).*\n(    .*\n)*')
_INDENTED = re.compile(r"(?ms)^( +)```(diff|patch)$.*?^\1```")
_HEADER = re.compile(r"(?m)^--- .*\n\+\+\+ \"?([^\t\n\"]*).*\n")
_HUNK = re.compile(r"(?m)^@@(?: -(\d{1,9}))?.*\n((?:[-+ \\].*\n|\n)*)")


def question(found: Diagnosis, code: Mapping[str, Sequence[str]], source: Source) -> str:
    """What `gate fix` asks. `code` has the files to show, and for a long one the definitions that matter."""
    why = found.explanation
    facts = [found.summary, *why.culprits, *why.changes, *map(str, why.places), found.first_move]
    shown = "\n\n".join(
        f"### {path}\n{mask(source_of(path, source(path), names if len(source(path)) > _WHOLE_FILE else ['*']))}"
        for path, names in code.items()
    )
    parts = {
        "The flaky test": found.test,
        f"Its cause: {found.attribution}": "\n".join(filter(None, facts)),
        "Its failure": f"{found.message}\n{_OTHERS_FRAME.sub('', found.failure.detail) if found.failure else ''}",
        "The code": shown[:_ALL_CODE],
    }
    return _prompt(_FIXING, parts)


def drafts_question(source: Source, test: str, obligation: str, failure: str, code: Mapping[str, Sequence[str]]) -> str:
    """What `gate suggest` asks. `code` has the definitions that the test executes, by file."""
    path, names, _ = parse_id(test)
    task = _DRAFTING.format(form="pytest function" if is_pytests(test) else "test, for the flaky test's runner,")
    shown = "\n\n".join(f"# {file}\n{mask(source_of(file, source(file), found))}" for file, found in code.items())
    parts = {
        "The flaky test": f"# {test}\n{source_of(path, source(path), ['.'.join(names) or '*'])}",
        "What it promises": obligation,
        "Its failure": failure or "It did not fail in these runs.",
        "The code under test": shown[:_DRAFTS_CODE],
    }
    return _prompt(task, parts)


def _prompt(task: str, parts: Mapping[str, str]) -> str:
    return mask("\n\n".join([task, *(f"## {title}\n{text}" for title, text in parts.items() if text)]))


def ask_model(command: str, question: str) -> str:
    """The model's answer. The command is the user's own shell line, and the prompt its standard input."""
    try:
        done = subprocess.run(
            command, shell=True, input=question.encode(errors="replace"), capture_output=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise GateError(f"the model command gave no answer in {_SECONDS} s", "try it by hand") from None
    answer = done.stdout.decode(errors="replace").strip()
    if done.returncode or not answer:
        cause = f"exited with {done.returncode}" if done.returncode else "printed nothing"
        raise GateError(
            f"the model command {cause}\n{done.stderr[-1000:].decode(errors='replace')}",
            "it must read a prompt on standard input and print its answer",
        )
    return answer


def patch_in(answer: str, tracked: Collection[str], source: Source) -> Patch:
    """The patch in a model's answer. Models miscount a diff's lines, so each hunk is placed by what it quotes."""
    answer = _INDENTED.sub(lambda fenced: textwrap.dedent(fenced[0]), answer.replace("\r\n", "\n")) + "\n"
    if header := _OF_FILES.search(answer):
        raise Refusal(f"it does more than edit tracked files: {header[0]}")
    patch: dict[str, bytes] = {}
    _, *parts = _HEADER.split(answer)
    for name, hunks in zip(map(str.strip, parts[::2]), parts[1::2], strict=True):
        path = name.removeprefix("./") if name in tracked else re.sub(r"^[ab.]/", "", name)
        if path not in tracked:
            raise Refusal(f"it touches {path}, which is no tracked file in the tree")
        for start, body in reversed(_HUNK.findall(hunks)):  # So that the line numbers of the rest still hold.
            patch[path] = _applied(path, patch.get(path, source(path)), body.rstrip().split("\n"), int(start or 0))
    if not patch:
        raise Refusal("the answer holds no unified diff")
    return patch


def _applied(path: str, content: bytes, hunk: Sequence[str], start: int) -> bytes:
    """A file after one hunk. It keeps its own line ends, and its own text of each line that the hunk only quotes."""
    lines, end = io.BytesIO(content).readlines(), b"\r\n" if b"\r\n" in content else b"\n"
    seen = [mask(line.decode("utf-8-sig", "replace")).rstrip() for line in lines]
    hunk = [row for row in hunk if not row.startswith("\\")]
    quoted = [mask(row[1:]).rstrip() for row in hunk if not row.startswith("+")]
    places = [at for at in range(len(lines) + 1) if seen[at : at + len(quoted)] == quoted]
    if not places or (places[1:] and not start):
        raise Refusal(f"a hunk quotes lines that are not in {path}, or not just once:\n" + "\n".join(quoted[:10]))
    at = min(places, key=lambda at: abs(at + bool(quoted) - start))
    old, new = iter(lines[at:]), lines[:at]
    for row in hunk:
        line = row[1:].encode() + end if row.startswith("+") else next(old)
        if not row.startswith("-"):
            new.append(line if line.endswith(b"\n") else line + end)
    return b"".join([*new, *old])
