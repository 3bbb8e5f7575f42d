"""The hook that holds a coding agent to the gate: at each stop, it judges what was changed in the conversation."""

from __future__ import annotations

import datetime
import hashlib
import json
import re
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import click

from gate.errors import GateError
from gate.files import write_whole
from gate.findings import Finding
from gate.judge import context_of, judgement_of
from gate.ledger.reading import Unreadable
from gate.ledger.revisions import LedgerReader, ledgers_on_disk
from gate.output.verdict import as_blocks, place
from gate.rules.entries import invalid_entry
from gate.selection.agents import AGENT_FILES, AGENTS, Agent
from gate.text import count, printable, some
from gate.vcs.change import (
    MAX_FILE_BYTES,
    SYMLINK,
    WORKTREE,
    Change,
    Range,
    Tree,
    empty_tree,
    hash_files,
    merged_text,
    readable,
    tree_at,
    working_tree,
)
from gate.vcs.ranges import local_range
from gate.vcs.refs import Refs
from gate.vcs.repo import Repo

_KEPT_SECONDS = 14 * 24 * 3600
# The reflog's words for the moves of HEAD that bring in work which was there already.
_NOT_NEW_WORK = re.compile(r"checkout|pull|merge|rebase|reset|commit \(merge\)")
_MAX_BLOCKS = 3
_MAX_REASON = 8_000  # Agents cut a reason at about 10,000 characters.
_LOANS_SHOWN = 10
_RULES = (
    "Do not skip, weaken or delete a test to get a green run, and do not loosen the ledger, CI or this hook."
    " If the task cannot be done without that, stop and tell the person."
)


def answer(name: str, sent: bytes, today: datetime.date) -> dict[str, Any]:
    """The reply to the event that an agent sent. It is empty if there is nothing to say."""
    agent = AGENTS[name]
    try:
        event = json.loads(sent)
        roots = [Path(root) for root in event.get("workspace_roots") or [event.get("cwd") or "."]]
        # Cursor may list several folders, and starts a project's hook in that project's.
        repo = Repo(Path.cwd() if Path.cwd() in roots else next(filter(Path.is_dir, roots), Path.cwd()))
        # Copilot does not name its events, and only its start has a `source`.
        kind = event.get("hook_event_name") or (agent.start if "source" in event else agent.stop)
        starting = kind.lower() == agent.start.lower()
        session = event.get("conversation_id") or event.get("session_id") or event.get("sessionId")
        # Cursor and Copilot run Claude Code's hooks beside their own. Each counts for itself, so no stop counts twice.
        conversation = Conversation(repo, f"{name} {session}", starting=starting)
        if starting:
            return _start(agent, repo)
        # Cursor runs the hook even when the person has interrupted the agent.
        return {} if event.get("status") in ("aborted", "error") else _stop(agent, conversation, today)
    except Exception as error:  # No fault of the gate's may keep an agent from stopping.
        cause = f"{error}; {error.help}" if isinstance(error, GateError) else f"{type(error).__name__}: {error}"
        return _tell_person(agent, f"quarantine-gate could not tell, so this work is not checked: {cause}")


def _start(agent: Agent, repo: Repo) -> dict[str, Any]:
    entries = [entry for ledger in ledgers_on_disk(repo, required=False) for entry in ledger.entries]
    lines = [f"quarantine-gate will check your changes when you finish. {_RULES}"]
    if entries:
        lines.append("This code is guarded: its test is quarantined, so nothing would catch a mistake. Leave it alone.")
    for entry in entries[:_LOANS_SHOWN]:
        guards = some([entry.folder + guard.text for guard in entry.guards if not guard.negated], 5)
        lines.append(printable(f"- {guards} ({entry.test}): {entry.obligation}")[:500])
    if rest := entries[_LOANS_SHOWN:]:
        lines.append(f"- and the guards of {count(len(rest), 'more test')}, which `gate report` lists")
    text = "\n".join(lines)
    if agent.context:
        return {agent.context: text}
    return {"hookSpecificOutput": {"hookEventName": agent.start, "additionalContext": text}}


def _stop(agent: Agent, conversation: Conversation, today: datetime.date) -> dict[str, Any]:
    findings = _findings(conversation.change(), conversation.reader, today)
    # The counts outlive a finding until all is well, or two findings could take turns for ever.
    stops = conversation.state.stops if findings else {}
    conversation.state.stops = stops = stops | {_key(each): stops.get(_key(each), 0) + 1 for each in findings}
    conversation.save()
    errors = [each for each in findings if each.severity == "error"]
    due = [each for each in findings if stops[_key(each)] <= (_MAX_BLOCKS if each in errors else 1)]
    reply: dict[str, Any] = {}
    if let_go := [each for each in errors if stops[_key(each)] == _MAX_BLOCKS + 1]:
        what = some([f"{each.message} ({place(each)})" for each in let_go])
        reply = _tell_person(agent, f"quarantine-gate sent the agent back {_MAX_BLOCKS} times, and lets go: {what}.")
    if due:
        reason = _reason(due, is_last=any(stops[_key(each)] == _MAX_BLOCKS for each in due))
        reply |= {agent.follow_up: reason} if agent.follow_up else {"decision": "block", "reason": reason}
    return reply


def _findings(change: Change, reader: LedgerReader, today: datetime.date) -> list[Finding]:
    """The errors and warnings that the conversation brought about. In warn mode, all are warnings."""
    if not change.paths:
        return []
    try:
        judged = judgement_of(context_of(change, reader, today, {}))
    except Unreadable as error:
        if (path := error.path) not in change.paths:
            raise
        # To break a ledger is no fault of the gate's. The rest is judged by the ledger as it was.
        head = change.head.taking([path], change.base)
        rest = replace(change, head=head, merged=head, paths=[each for each in change.paths if each != path])
        message, remedy = f"the ledger cannot be read: {error}", "mend it, or undo the edit"
        broken = Finding(invalid_entry.id, "error", None, path, error.line, message, remedy, path, key="syntax")
        return [broken, *_findings(rest, reader, today)]
    found = [each for each in judged.findings if each.severity != "note"]
    if found:
        with suppress(GateError):  # The conversation may have written the first ledger, or mended it.
            unchanged = replace(change, head=change.base, merged=change.base, paths=())
            before = judgement_of(context_of(unchanged, reader, today, {}))
            standing = {(each.rule, each.test, each.message) for each in before.findings}
            found = [each for each in found if (each.rule, each.test, each.message) not in standing]
    return found if judged.blocked else [replace(each, severity="warning") for each in found]


def _key(finding: Finding) -> str:
    """What stays the same about a finding while the agent edits around it."""
    return f"{finding.severity} {finding.rule} {finding.path} {finding.test or finding.key or finding.message}"


def _reason(findings: Sequence[Finding], *, is_last: bool) -> str:
    text = click.unstyle("\n\n".join(as_blocks([replace(each, help=each.agent_help) for each in findings])))
    if len(text) > _MAX_REASON:
        text = text[:_MAX_REASON].rpartition("\n")[0] + "\n(There is more than fits here.)"
    ask = "Undo the edit that drew each warning, or tell the person why it is right."
    if any(each.severity == "error" for each in findings):
        ask = "Mend each error, or undo the edit that drew it. Tell the person of any warning that you leave."
    if is_last:
        ask += " This is the last reminder: if an error stays, tell the person that the gate will refuse the change."
    return (
        f"quarantine-gate checked what changed in this conversation.\n\n{text}\n\n{ask}"
        f" If an edit is not yours, leave it as it is and say so. {_RULES}"
    )


def _tell_person(agent: Agent, text: str) -> dict[str, Any]:
    click.echo(printable(text), err=True)  # for the agent's log, which is all that some agents have
    return {agent.notice: printable(text)} if agent.notice else {}


@dataclass
class State:
    """What is remembered between one run of the hook and the next."""

    base: str  # where the conversation is taken to have begun
    head: str  # HEAD when the hook first ran, which is `base` unless it missed the start
    reflog: list[str]  # the newest lines of HEAD's reflog then
    uncommitted: dict[str, str | None]
    stops: dict[str, int] = field(default_factory=dict)  # how many stops each finding has been seen at


class Conversation:
    """One conversation with a coding agent.

    Its folder, in git's, holds the state and a store of objects, so the repository's own store gains nothing.
    """

    def __init__(self, repo: Repo, name: str, *, starting: bool) -> None:
        self.repo, self.reader = repo, LedgerReader()
        folder = repo.git_dir / "gate-agents" / hashlib.sha256(ascii(name).encode()).hexdigest()[:16]
        self._file = folder / "state.json"
        (folder / "info").mkdir(parents=True, exist_ok=True)
        objects = repo.root / repo.text("rev-parse", "--git-path", "objects")
        (folder / "info/alternates").write_bytes(bytes(objects) + b"\n")
        repo.set_environment({"GIT_OBJECT_DIRECTORY": str(folder)})
        tip = Refs(repo).revision("HEAD")
        self._head, self._has_commits = tip.commit if tip else empty_tree(repo), bool(tip)
        try:
            self.state = State(**json.loads(self._file.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            self.state = self._begin(starting)
        self.save()
        for other in folder.parent.iterdir():
            with suppress(OSError):  # Another conversation may be clearing it too.
                if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    shutil.rmtree(other)

    def save(self) -> None:
        write_whole(self._file, json.dumps(asdict(self.state)).encode())

    def change(self) -> Change:
        """What was changed in the conversation.

        A diff against the starting commit would blame the agent for a pull, and for what the person had left
        uncommitted. So the base is worked out backwards: take HEAD, undo each commit that git's reflog says was made
        here since the start, and put back the edits that were uncommitted at the start.
        """
        repo, state = self.repo, self.state
        first = tree_at(repo, state.base)
        start = first.edited(state.uncommitted)
        head, base = working_tree(repo, self._head, start), tree_at(repo, self._head)
        for old, new in reversed(self._commits_made()):
            base = _patched(base, tree_at(repo, new), tree_at(repo, old))
        for other in Refs(repo).merge_heads():
            fork = repo.ask("merge-base", self._head, other) or empty_tree(repo)
            base = _patched(base, tree_at(repo, fork), tree_at(repo, other))
        # To stash or discard the person's edit changes no code, but it may take away a loan or the hook.
        terms = [path for path in state.uncommitted if self.reader.is_ledger(path) or path in AGENT_FILES]
        base = _patched(base, first, first.taking([*terms, *_differing(base, head) & state.uncommitted.keys()], start))
        paths = sorted(_differing(base, head) & _differing(start, head))
        base = head.taking(paths, base)
        return Change(Range(self._head, self._head, WORKTREE, "this conversation"), base, base, head, head, paths)

    def _begin(self, starting: bool) -> State:
        repo, base, uncommitted = self.repo, self._head, {}
        if starting:
            committed = tree_at(repo, base)
            tree = working_tree(repo, base, committed)
            files = {path for path in tree.on_disk if tree.files[path].startswith("100")}
            huge = {path for path in files if (repo.root / path).stat().st_size > MAX_FILE_BYTES}  # No rule reads them.
            uncommitted = {path: tree.files.get(path) for path in _differing(committed, tree) - huge}
            copied = sorted(files - huge)
            for path, oid in zip(copied, hash_files(repo, copied, write=True), strict=True):
                uncommitted[path] = f"{tree.files[path][:6]} {oid}"
            for link in (path for path in tree.on_disk if tree.files[path].startswith(SYMLINK)):
                _store(repo, readable(tree, link))
        else:  # Nothing tells whose the changes are, so all that a plain check would judge is judged.
            with suppress(GateError):
                base = local_range(repo, self.reader, base=None, head=None, staged=False).base or base
        return State(base, self._head, self._reflog()[-3:], uncommitted)

    def _reflog(self) -> list[str]:
        """The moves of HEAD, oldest first: a commit, the time and git's words for the move, with tabs between."""
        if not self._has_commits:
            return []
        form = ("--no-show-signature", "--date=unix", "--format=%H%x09%gd%x09%gs")
        return self.repo.fields("log", "--walk-reflogs", "-z", "-2000", *form, "HEAD", "--")[::-1]

    def _commits_made(self) -> list[tuple[str, str]]:
        """HEAD before and after each commit of the conversation. A move that the reflog lacks counts as one."""
        lines, seen = self._reflog(), self.state.reflog
        since = next((end for end in range(len(lines) + 1) if lines[end - len(seen) : end] == seen), len(lines))
        moves, at = [(self.state.base, self.state.head)], self.state.head
        for line in lines[since:]:
            commit, _, words = line.split("\t", 2)
            if not _NOT_NEW_WORK.match(words):
                moves.append((at, commit))
            at = commit
        return [(old, new) for old, new in (*moves, (at, self._head)) if old != new]


def _differing(one: Tree, other: Tree) -> set[str]:
    return {path for path, _ in one.files.items() ^ other.files.items()}


def _patched(tree: Tree, old: Tree, new: Tree) -> Tree:
    """A tree with the edits from `old` to `new` made in it. Where they conflict with its own, `new` has the file."""
    edits = {}
    for path in _differing(old, new) & _differing(tree, new):
        edits[path] = new.files.get(path)
        if tree.files.get(path) != old.files.get(path):
            if path not in tree.files:
                del edits[path]
            elif path in new.files and (text := merged_text(*(readable(each, path) for each in (old, tree, new)))):
                is_same = text.splitlines() == readable(tree, path).splitlines()
                edits[path] = tree.files[path] if is_same else f"{tree.files[path][:6]} {_store(tree.repo, text)}"
    return tree.edited(edits)


def _store(repo: Repo, content: bytes) -> str:
    return repo.run("hash-object", "-w", "--stdin", stdin=content).strip()
