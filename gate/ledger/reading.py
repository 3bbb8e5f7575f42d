"""From a ledger's bytes to the model, with all of its faults."""

from __future__ import annotations

from typing import Any

from gate.ledger import values
from gate.ledger.guards import make_guard
from gate.ledger.model import (
    LEVELS,
    MAX_ENTRIES,
    MAX_RUNNERS,
    VERSION,
    Entry,
    Exemption,
    Ledger,
    Policy,
    Replay,
    RuleLevels,
    RunnerTable,
    folder_of,
)
from gate.ledger.runners import read_runner, runner_of
from gate.ledger.syntax import TooNew, decode, parse, plain_key, too_many
from gate.ledger.tables import Readers, Table
from gate.testid import is_source_path

TOP = ("version", "policy", "quarantine", "exempt", "runner")
REQUIRED = ("test", "obligation", "attribution", "substitute", "guards", "expires")
REPLAY: Readers = {
    "date": values.date,
    "commit": values.label,
    "runs": values.whole_number,
    "failures": values.whole_number,
}
POLICY: Readers = {
    "mode": values.one_of("block", "warn"),
    "max_days": values.whole_number,
    "max_entries": values.whole_number,
    "expired_blocks": values.one_of("all", "guards"),
    "min_replay_runs": values.whole_number,
    "require": lambda value: tuple(map(plain_key, values.texts(value))),
    "trunks": lambda value: tuple(map(values.pattern, values.texts(value))),
    "never": lambda value: tuple(map(values.pattern, values.texts(value))),
    "wake": values.boolean,
}
_LEVELS: Readers = dict.fromkeys(RuleLevels._fields, values.one_of(*LEVELS))
_PLATFORMS = {"windows": "win32", "macos": "darwin", "mac": "darwin", "osx": "darwin"}
_PLAIN_FIELDS: Readers = {
    "obligation": values.text,
    "attribution": values.attribution,
    "expires": values.date,
    "owner": values.label,
    "issue": values.label,
    "note": values.text,
    "opened": values.date,
    "action": values.one_of("mute", "skip", "keep"),
    "platforms": lambda value: tuple(_PLATFORMS.get(name.lower(), name.lower()) for name in values.texts(value)),
    "matrix": values.table,
    "proof": values.table,
}
FIELDS = tuple(dict.fromkeys((*REQUIRED, *_PLAIN_FIELDS, "replay")))


def read_ledger(content: bytes, path: str) -> Ledger:
    """Parse the ledger at `path`. Its ids and guards come out relative to the same root as `path`."""
    data, lines = parse(decode(content, path), path)
    top = Table(data, (), lines)
    _check_version(top, path)
    top.unknown(TOP, kept=False)
    settings = top.child("policy")
    levels = settings.child("rules")
    policy = Policy(**settings.read(POLICY), rules=RuleLevels(**levels.read(_LEVELS)))
    settings.unknown((*POLICY, "rules"), kept=False)
    levels.unknown(_LEVELS, kept=False)
    # The table reads `removed-test` as `removed_test`, and users know the rule by its id.
    misset = [fault._replace(message=_dashed(fault.message), help=_dashed(fault.help)) for fault in levels.faults]
    rows, exempt = list(top.rows("quarantine")), list(top.rows("exempt"))
    if max(len(rows), len(exempt)) > MAX_ENTRIES:
        raise too_many(path)
    commands = list(top.rows("runner"))
    if len(commands) > MAX_RUNNERS:
        top.fault("runner", f"there are more than {MAX_RUNNERS} [[runner]] tables", "join those of one command")
        commands = []
    runners = tuple(filter(None, [read_runner(row, folder_of(path)) for row in commands]))
    listed: dict[str, int] = {}
    exempted: dict[str, int] = {}
    return Ledger(
        path,
        policy,
        tuple(_entry(row, path, listed, runners) for row in rows),
        tuple(_exemption(row, path, exempted) for row in exempt),
        (*top.faults, *settings.faults, *misset, *(fault for row in commands for fault in row.faults)),
        {key: settings.line(key) for key in settings.data}
        | {f"rules.{_dashed(key)}": levels.line(key) for key in levels.data},
        runners,
    )


def _dashed(text: str) -> str:
    return text.replace("_", "-")


def _check_version(top: Table, path: str) -> None:
    version = top.data.get("version", VERSION)
    number = str(version).strip().partition(".")[0]
    if number.isdecimal() and float(number) > VERSION:
        cause = f"it is format version {version}, and this gate reads up to {VERSION}"
        raise TooNew(path, None, cause, "upgrade quarantine-gate")
    if number != str(VERSION):
        top.fault("version", f"`version` is {version}", f"write `version = {VERSION}`, or leave it out")


def _entry(row: Table, path: str, seen: dict[str, int], runners: tuple[RunnerTable, ...]) -> Entry:
    folder = folder_of(path)
    readers: Readers = {
        "test": lambda value: values.test_id(values.text(value), folder),
        "substitute": lambda _: row.each("substitute", lambda item: values.test_id(item, folder)),
        "guards": lambda _: row.each("guards", lambda item: make_guard(values.guard(item), folder)),
        **_PLAIN_FIELDS,
    }
    found = row.read(readers, REQUIRED)
    for key in ("substitute", "guards"):
        if found.get(key) == () and all(fault.key != key for fault in row.faults):
            row.fault(key, f"`{key}` is empty", "fill it in")
    if found.get("guards") and all(guard.negated for guard in found["guards"]):
        row.fault("guards", "`guards` has only negations, so it guards nothing", "add what the test protects")
    unknown = row.unknown(FIELDS, REQUIRED, kept=True)
    replay = tuple(filter(None, [_replay(run, row) for run in row.rows("replay")]))
    test = found.pop("test", "")
    runner = runner_of(runners, test)
    return Entry(**_record(row, path, test, seen), **found, replay=replay, unknown=unknown, runner=runner)


def _replay(run: Table, entry: Table) -> Replay | None:
    found = run.read(REPLAY, REPLAY)
    run.unknown((*REPLAY, "seeds"), REPLAY, kept=True)
    if found.get("failures", 0) > found.get("runs", float("inf")):
        run.fault("failures", "`failures` is more than `runs`", "correct the counts")
    entry.faults += [fault._replace(key="replay", message=f"in a replay row, {fault.message}") for fault in run.faults]
    return Replay(**found) if all(fault.warning for fault in run.faults) else None


def _exemption(row: Table, path: str, seen: dict[str, int]) -> Exemption:
    readers: Readers = {
        "test": lambda value: values.test_id(values.text(value), folder_of(path)),
        "reason": values.text,
    }
    found = row.read(readers, readers)
    row.unknown((*readers, "owner", "issue", "note"), readers, kept=True)
    return Exemption(**_record(row, path, found.pop("test", ""), seen), **found)


def _record(row: Table, path: str, test: str, seen: dict[str, int]) -> dict[str, Any]:
    spelled = values.relative_id(test, folder_of(path))
    if test in seen:
        row.fault("test", f"duplicate: {spelled} is already listed on line {seen[test]}", "keep one of the two")
    elif test:
        seen[test] = row.line()
        if "::" not in test and not is_source_path(test):
            remedy = "write it as path/to/test_file.py::test_name, or as classname::name"
            row.fault("test", f'`test` is "{test}", which may not be a test id', remedy, warning=True)
    return {
        "test": test,
        "ledger": path,
        "spelled": spelled,
        "line": row.line(),
        "lines": {key: row.line(key) for key in row.data},
        "faults": tuple(row.faults),
    }
