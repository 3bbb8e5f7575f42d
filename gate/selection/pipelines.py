"""Finds the test runs in a CI service's YAML file.

The services all nest steps in jobs, and differ mostly in the names of their keys. So one walk serves them all: it reads
each `run` or `script` as shell, and hands down what the job around it says, such as `continue-on-error: true`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from gate.selection.commands import GATE, WRAPPER, Invocation, Shell, run_with, runs_in, without_unread_notes
from gate.selection.settings import grouped, words_of

_SCRIPTS = frozenset("run script command commands cmd bash sh pwsh powershell test_script before_script".split())
_UNHEEDING = ("continue-on-error", "allow_failure", "continueOnError", "soft_fail", "ignore_error", "failure")
_CONDITIONS = ("if", "condition", "enabled", "when")
_RETRIES = ("retry", "max_attempts", "attempt_limit", "retryCountOnTaskFailure")
_TRUE = r"true|yes|on|ignore|!\s*false|always\(\)|(\d+) *== *\1|true\s*\|\|.*"
_NEVER = (
    r"false|no|off|0|never|manual|!\s*(?:true|always\(\))|false\s*&&[^|]*|[^|]*&&\s*false"
    r"|(\d+) *== *(?!\1$)\d+|failure\(\)|cancelled\(\)"  # The last two never hold in a run that would pass.
)
_ON_A_CHANGE = frozenset("push pull_request pull_request_target merge_group workflow_call workflow_run".split())
_MAX_NODES = 100_000  # Aliases can make a small file stand for a huge one.
_TOO_MANY = f"stands for over {_MAX_NODES:,} YAML values"


def jobs_in(path: str, text: str) -> dict[str, list[Invocation]]:
    """The test runs in a CI service's file, by job."""
    return grouped((run.job, run) for root in _documents(text) for run in _Pipeline(path, text, root).runs())


def hooks_in(text: str) -> list[Invocation]:
    """The hooks that run the gate, in pre-commit's settings."""
    found = []
    repos = (repo for root in _documents(text) for repo in _items(_own(root).get("repos")))
    for hook in (_own(each) for repo in repos for each in _items(_own(repo).get("hooks"))):
        args, entry = _texts(hook.get("args")), _text(hook.get("entry"))
        if re.search(r"\bgate check", entry):
            runs = list(runs_in(" ".join([entry, *args]), Shell(pipefail=True, errexit=True), _line(hook["entry"])))
        elif _text(hook.get("id")).startswith("quarantine-gate") and not entry:
            runs = [replace(run_with(GATE, args, f"id: {_text(hook['id'])}"), line=_line(hook["id"]))]
        else:
            continue
        is_manual = _texts(hook.get("stages")) == ["manual"]
        found += [replace(run, disabled="stages: [manual]") if is_manual else run for run in runs]
    return found


def _documents(text: str) -> list[Node]:
    try:
        if next(islice(yaml.parse(text, yaml.SafeLoader), _MAX_NODES, None), None):
            raise OverflowError(_TOO_MANY)
        roots = list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError("it is not valid YAML" + (f" at line {mark.line + 1}" if mark else "")) from error
    left = _MAX_NODES
    for root in roots:
        left = _spend(root, left)
    return roots


def _spend(node: Node, left: int) -> int:
    """Takes the size of a node, with its aliases spelt out, from the budget `left`. 20 characters count as a value."""
    if isinstance(node, ScalarNode):
        left -= len(node.value) // 20
    else:
        for child in chain.from_iterable(node.value) if isinstance(node, MappingNode) else node.value:
            left = _spend(child, left)
    if left <= 0:
        raise OverflowError(_TOO_MANY)
    return left - 1


class _Pipeline:
    def __init__(self, path: str, text: str, root: Node) -> None:
        self._watched = set(re.findall(r"\bsteps\.([\w-]+)\.outcome", text))  # Later steps ask how these ended.
        self._is_github = bool(re.search(r"(?:^|/)\.(?:github|gitea|forgejo)/", path))
        self._root, self._left = root, _MAX_NODES
        self._top: dict[str, Node] = {}
        self._top = self._members(root)

    def runs(self) -> Iterator[Invocation]:
        around = Invocation("", "")
        if self._is_github and (on := self._top.get("on")):
            events = list(self._members(on)) or _texts(on)
            if _ON_A_CHANGE.isdisjoint(events):
                around = replace(around, disabled=f"on: {', '.join(events)}")
        return self._walk(self._root, (), around, Shell(pipefail=not self._is_github, errexit=True))

    def _members(self, node: Node | None) -> dict[str, Node]:
        """A mapping's keys, with those that it takes from `<<` and from GitLab's `extends`."""
        own = _own(node)
        parents = [*_items(own.pop("<<", None)), *(self._top.get(_text(each)) for each in _items(own.get("extends")))]
        self._left -= sum(map(bool, parents)) * max(1, len(own))  # `extends` multiplies as aliases do.
        if self._left < 0:
            raise OverflowError(_TOO_MANY)
        return {key: value for parent in parents for key, value in self._members(parent).items()} | own

    def _walk(self, node: Node, keys: tuple[str, ...], around: Invocation, shell: Shell) -> Iterator[Invocation]:
        """The runs in a node that these keys lead to. `around` has what they inherit from their step, job and file."""
        for item in node.value if isinstance(node, SequenceNode) else ():
            yield from self._walk(item, keys, around, shell)
        if not (members := self._members(node)):
            return
        around, shell = self._terms(around, members), self._shell(shell, members)
        for key, value in members.items():
            if key.startswith(".") and not keys:  # It is a template, which runs only where a job extends it.
                continue
            for run in self._runs_under(key, members, shell):
                run = replace(run, job=around.job, disabled=around.disabled, reruns=max(run.reruns, around.reruns))
                yield run.discarded(around.unheeded, in_doubt=around.in_doubt)
            inner = replace(around, job=key) if keys in ((), ("jobs",)) else around
            yield from self._walk(value, (*keys, key), inner, shell)

    def _runs_under(self, key: str, members: dict[str, Node], shell: Shell) -> Iterator[Invocation]:
        value = members[key]
        if key == "uses" and re.search(r"quarantine-gate|^\./?$", _text(value)):
            inputs = {name: _said(each) for name, each in self._members(members.get("with")).items()}
            if inputs.get("check", "").lower() != "false":
                flags = [f"--{name}={each}" for name, each in inputs.items()]
                yield replace(run_with(GATE, flags, f"uses: {_text(value)}"), line=_line(value))
        elif key == "uses" and re.search(r"^\./|\.ya?ml@|\btox|\bnox", _text(value)):
            yield Invocation(WRAPPER, f"uses: {_text(value)}", line=_line(value))
        for script in _items(value) if key in _SCRIPTS else ():
            self._left = _spend(script, self._left)
            is_block = getattr(script, "style", None) in ("|", ">")
            # On GitHub each script has a shell to itself. Elsewhere the next one may read its variables.
            text = without_unread_notes(_text(script)) if self._is_github else _text(script)
            yield from runs_in(text, shell, _line(script) + 1 if is_block else _line(script))

    def _terms(self, around: Invocation, members: dict[str, Node]) -> Invocation:
        """What the runs in a job or step with these keys inherit: whether they run, are heeded, and are retried."""
        for key, node in members.items():
            value = _said(node)
            if key in _UNHEEDING and re.fullmatch(_TRUE, value.lower()):
                around = replace(around, unheeded=f"{key}: {value}", in_doubt=_said(members.get("id")) in self._watched)
            elif key == "allow_failure" and "1" in _texts(self._members(node).get("exit_codes")):
                around = replace(around, unheeded=f"{key}: exit_codes: 1")
            elif key in _CONDITIONS and re.fullmatch(_NEVER, value.lower()):
                around = replace(around, disabled=f"{key}: {value}")
            elif key in _RETRIES:
                table = self._members(node)
                # A retry for a runner's own failure reruns no test that failed.
                reasons = set(_texts(table.get("when"))) or {"always"}
                times = value or _text(table.get("max"))
                if times.isdecimal() and reasons & {"always", "script_failure"}:
                    around = replace(around, reruns=int(times[:9]))
        rules = [self._members(rule) for rule in _items(members.get("rules"))]
        if rules and all(_text(rule.get("when")) in ("never", "manual") for rule in rules):
            around = replace(around, disabled=f"when: {_text(rules[-1].get('when'))}")
        if rules and all(_text(rule.get("allow_failure")) == "true" for rule in rules):
            around = replace(around, unheeded="allow_failure: true")
        return around

    def _shell(self, shell: Shell, members: dict[str, Node]) -> Shell:
        """The shell in a job or step with these keys."""
        for key in ("env", "variables", "environment"):
            if added := self._members(members.get(key)).get("PYTEST_ADDOPTS"):
                shell = shell._replace(added=words_of(_text(added)))
        if self._is_github and "windows" in _text(members.get("runs-on")):  # PowerShell keeps a program's exit code.
            shell = shell._replace(pipefail=True)
        defaults = self._members(self._members(members.get("defaults")).get("run"))
        named = _text(members.get("shell") or defaults.get("shell"))
        if re.match(r"\S*\b(?:ba)?sh ", named):  # As in `bash -l {0}`, which has only the options that it names.
            return Shell(added=shell.added).after(named.split())
        return shell._replace(pipefail=named != "sh", errexit=True) if named else shell


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1


def _said(node: Node | None) -> str:
    """A value, without GitHub's `${{ }}` around it."""
    return re.sub(r"^\$\{\{|\}\}$", "", _text(node)).strip()


def _own(node: Node | None) -> dict[str, Node]:
    """The keys that a mapping spells out itself."""
    return {_text(key): value for key, value in node.value} if isinstance(node, MappingNode) else {}


def _text(node: Node | None) -> str:
    return str(node.value).strip() if isinstance(node, ScalarNode) else ""


def _texts(node: Node | None) -> list[str]:
    return [_text(each) for each in _items(node)]


def _items(node: Node | None) -> list[Node]:
    """A list's items, with those of the lists in it. Anything else is a list of one."""
    if not isinstance(node, SequenceNode):
        return [node] if node else []
    return [inner for item in node.value for inner in (item.value if isinstance(item, SequenceNode) else [item])]
