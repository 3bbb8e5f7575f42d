"""What a skip, an expected failure or a retry means, in any language: whether it silences a test, and where it holds.

`skipif(sys.platform == "win32")` is deliberate: the test still runs where it can. A mark silences if it always
holds, if it holds in CI, if it retries, or if its reason says that the test is flaky.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import eq, ge, gt, le, lt, ne
from typing import NamedTuple

from gate.languages.model import Effect, Mark

# Left as text, for `re` to compile on first use: most runs meet no mark.
_UNDENIED = r"(?x) (?<!\bnot\ ) (?<!\bnon\ ) (?<!\bnot\ a\ ) (?<!n\ t\ ) (?<!n\ t\ a\ ) "
_FLAKY = r"""\b(?:
    flak(?:e?y|e[sd]?|iness|ing|ily) | deflak\w+ | intermittent(?:ly)? | sporadic(?:ally)? | erratic(?:ally)?
  | unreliabl[ey] | not\ (?:\w+\ )?reliabl[ey] | unstable(?!\ (?:api|abi|feature|branch|sort)) | instability
  | flapp(?:y|ing) | heisenbugs? | non\ ?determinis(?:tic|tically|m)
  | rac(?:y|ey) | races?\ (?:conditions?|with|in|between) | data\ races? | not\ stable
  | order\ dependen(?:t|cy|ce) | (?:test|state)\ pollution | polluted\ by
  | timing\ (?:issues?|dependent|sensitive|problems?)
  | (?:random|occasional|spurious|transient|frequent)\ (?:\w+\ )?(?:fail\w*|crash\w*|timeouts?|errors?|segfaults?)
  | (?:randomly|sometimes|occasionally|spuriously|often|frequently)\ (?:\w+\ )?
      (?:fail|crash|break|segfault|hang|times?\ out)\w*
  | (?:fail|crash|break|segfault|hang|times?\ out)\w*\ (?:\w+\ ){0,3}
      (?:randomly|sometimes|occasionally|spuriously|at\ random|from\ time\ to\ time|now\ and\ then)
)\b"""
_LIKELY_FLAKY = r"""\b(?:
    hangs? | hanging(?!\ (?:indent|punct)) | hung | (?:gets?|getting)\ stuck | deadlock(?:s|ed|ing)?(?!\ detect)
  | tim(?:es|ed|ing)\ out | (?:can|may|to|will)\ time\ out | quarantined?(?!\ (?:x?attr|flag|folder|dir))
)\b"""
_CI = r"""(?x) \b(?:
    ci | continuous\ integration | git\ ?hub\ (?:actions?|workflow|run|job) | gha | travis | circleci | jenkins
  | buildkite | appveyor | teamcity | cirrus | codebuild | tf\ build | azure\ pipelines? | bitbucket\ build
  | (?:^|(?<=environ\ )|(?<=env\ ))build\ (?:number|id)$
)\b"""
_RETRY = r"^(?:(?:with|auto|async|mark|test)\ )?(?:retry|retries|retrying|retried|retryable|reruns?)\b"

# Each platform's words, and the values of `sys.platform` or `sys.implementation.name` that it covers.
_PLATFORMS = {
    "Windows": (r"win|win32|win64|windows|nt", ("win32",)),
    "macOS": (r"darwin|mac|macos|osx", ("darwin",)),
    "Linux": (r"linux\d?", ("linux",)),
    "BSD": (r"(?:free|open|net)? ?bsd\d*", ("freebsd", "openbsd", "netbsd")),
    "POSIX": (r"posix|unix", ("linux", "darwin", "freebsd", "openbsd", "netbsd")),
    "PyPy": (r"py ?py\d*", ("pypy",)),
    "CPython": (r"c ?python", ("cpython",)),
}
_HERE = (sys.platform, sys.implementation.name)
# A condition with any other word in it, such as `has_posix_spawn`, is about more than the platform.
_FILLER = r"""(?x) sys | os | platform | system | name | process | runtime | goos | type | target | family | cfg
  | python | implementation | is | on | any | enabled | disabled | value | lower | startswith | starts | with | not
  | eq | in | compare | call | tuple | list | set | load"""
# `sys.version_info[:2] >= (3, 9)` and its kin, as Python's marks are spelt.
_VERSION_TEST = r"""(?x) Compare\( (?:Subscript\()? sys\.version_info
  (?: \.(?P<field>major|minor) | ,\ (?: (?P<index>[01]) | Slice\((?:0,\ )?(?P<length>[123])\) ),\ Load\(\)\) )?
  ,\ (?P<op>[GL]tE?|Eq|NotEq)\(\),\ (?: Tuple\((?P<parts>(?:\d{1,9},\ )+)Load\(\)\) | (?P<number>\d{1,9}) ) \)"""
_OPERATORS = {"Gt": gt, "GtE": ge, "Lt": lt, "LtE": le, "Eq": eq, "NotEq": ne}
# In CI's files, in lower case: signs of each system, of a machine that may be any, and of a Python that may be any.
_SYSTEMS = {"linux": "ubuntu|linux", "win32": r"\bwin|appveyor", "darwin": "mac|osx|darwin|xcode", "freebsd": "bsd"}
_ANY_MACHINE = r"\.ya?ml@|self-hosted|fromjson|runs-on:(?:\s*\n|.*(?:vars|inputs)\.)|(?m:^include:|^  tags:)"
_UNPINNED = r"\b3\.x|version-file|python(?:-version)?: *.?(?:3(?![.\d])|[>l])|[tn]ox\b"
_ANY_PYTHON = [(3, minor) for minor in range(8, 50)]


def words(name: str) -> str:
    """`runsOnCI`, `runs_on_ci` and `Runs on CI!` are all `runs on ci`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", name)).lower()


def says_flaky(reason: str, *, outright: bool = False) -> bool:
    """With `outright`, a reason such as "hangs without a terminal" does not count, since that may happen every time."""
    patterns = (_FLAKY,) if outright else (_FLAKY, _LIKELY_FLAKY)
    return bool(reason) and any(re.search(_UNDENIED + pattern, words(reason)) for pattern in patterns)


def reason_in(name: str) -> str:
    """The words of a name that can stand for a reason, as those of `skip_flaky` do.

    `SKIP_ON_UNRELIABLE_LOCKS` is about what a platform lacks, and does not call the test unreliable.
    """
    return re.sub(r"\bun(?:reliable|stable)\b", "", words(name))


def names_ci(name: str) -> bool:
    """Whether an identifier or an environment variable stands for being in CI."""
    return bool(re.search(_CI, words(name)))


def names_retry(name: str) -> bool:
    """Whether a decorator of this name runs a test again."""
    return bool(re.search(_RETRY, words(name)) or re.search(r"(?<!not )(?<!no )(?<!non )\bflake?y\b", words(name)))


def judge(kind: str, line: int, text: str, condition: str = "", *, in_ci: bool = False, reason: str = "") -> Mark:
    """A mark of the kind `skip`, `xfail` or `retry`. `condition` is in a normal form, and empty if it always holds."""
    effect: Effect = "retry" if kind == "retry" else "sometimes" if condition else "always"
    flaky = kind == "retry" or says_flaky(reason)
    when = f"{kind} if {condition}" if condition else kind
    key = when + (" (flaky)" if flaky else " (ci)" if in_ci else "")
    silences, stops = effect != "sometimes" or flaky or in_ci, kind == "skip"
    return Mark(silences, effect, line, text, key, flaky=flaky, when=when, stops=stops)


def given_reason(mark: Mark, reason: str) -> Mark:
    """A mark that a helper makes, once its caller has given the reason."""
    if mark.flaky or not says_flaky(reason):
        return mark
    return mark._replace(silences=True, flaky=True, key=f"{mark.when} (flaky)")


class Machine(NamedTuple):
    """One place where tests run."""

    platform: tuple[str, str]  # its `sys.platform` and `sys.implementation.name`
    python: tuple[int, int, int]


def machines_in(pipelines: Sequence[str]) -> list[Machine]:
    """Everywhere that CI may run the tests, going by all that its files name. With no file, that is anywhere."""
    texts = [re.sub(r"(?m)(?:^|\s)#.*", "", text).lower() for text in pipelines]
    whole = "\n".join(texts)
    named = {name for name, sign in _SYSTEMS.items() if re.search(sign, whole)}
    named.update("linux" for text in texts if "runs-on" not in text)  # Other services default to it.
    is_open = not named or re.search(_ANY_MACHINE, whole)
    systems = _SYSTEMS if is_open else named
    pythons = ["cpython", "pypy"] if is_open or re.search(r"pypy(?![a-z])", whole) else ["cpython"]
    numbers = re.findall(r"(?<![\d.v])(?:2\.7|3\.[5-9]|3\.[1-4]\d)\b", whole)
    versions = {(int(number[0]), int(number[2:])) for number in numbers}
    is_pinned = all(re.search(r"python(?:-version)?:", text) for text in texts if re.search(r"(?<!la)test", text))
    if is_open or not (versions and is_pinned) or re.search(_UNPINNED, whole):
        versions.update(_ANY_PYTHON)
    return [
        Machine((system, python), (*version, patch))
        for system in systems
        for python in pythons
        for version in versions
        for patch in (0, 99)
    ]


def holds_on(when: str, machine: Machine) -> bool | None:
    """Whether a mark with this `Mark.when` holds on a machine. None if that depends on something else."""
    condition, where = when.partition(" if ")[2], partial(_surely_not, machine)
    if not condition or _elsewhere(condition, True, where):
        return True
    return False if _elsewhere(condition, False, where) else None


def _surely_not(machine: Machine, condition: str, is_negated: bool) -> str:
    """As `_by_words`, but only for a test of the platform or of Python's version, and of nothing else."""
    if found := re.fullmatch(_VERSION_TEST, condition):
        version = (*machine.python, 0)[: int(found["length"] or 4)]
        if found["number"]:
            version = version[1:2] if found["field"] == "minor" or found["index"] == "1" else version[:1]
        wanted = tuple(map(int, re.findall(r"\d+", found["parts"] or found["number"])))
        return "on another Python" if _OPERATORS[found["op"]](version, wanted) == is_negated else ""
    known = "|".join(pattern for pattern, _ in _PLATFORMS.values())
    others = re.sub(rf"\b(?:{known})\b", "", words(condition)).split()
    if not all(re.fullmatch(_FILLER, word) for word in others):
        return ""
    return _by_words(machine.platform, condition, is_negated != condition.startswith("EnabledOn"))


def other_platform(keys: Iterable[str], here: tuple[str, ...] = _HERE) -> str:
    """Where a mark holds, such as "on Windows", if the condition in one of these `Mark.key`s cannot hold here.

    `WINDOWS and not X` cannot hold on Linux, whatever `X` is, while `WINDOWS or X` can.
    """
    conditions = (re.sub(r" \((?:flaky|ci)\)$", "", key.partition(" if ")[2]) for key in keys)
    return next(filter(None, (_elsewhere(condition, False, partial(_by_words, here)) for condition in conditions)), "")


def _elsewhere(condition: str, is_negated: bool, where: Callable[[str, bool], str]) -> str:
    """Where a condition, or its negation, holds. Empty if that may be here. `where` says so for its simplest parts."""
    condition = condition.strip()
    is_or, parts = _operands(condition)
    if len(parts) > 1:
        places = [_elsewhere(part, is_negated, where) for part in parts]
        if is_or == is_negated:  # Every part has to hold.
            return next(filter(None, places), "")
        return " or ".join(dict.fromkeys(places)) if all(places) else ""
    if found := re.fullmatch(r"(?:not |!)(.*)", condition):
        return _elsewhere(found[1], not is_negated, where)
    if condition.startswith("(") and condition.endswith(")"):
        return _elsewhere(condition[1:-1], is_negated, where)
    return where(condition, is_negated)


def _by_words(here: tuple[str, ...], condition: str, is_negated: bool) -> str:
    """Judges a name, a call or a comparison by the platforms that it names."""
    spelt = words(condition)
    named = {name: ids for name, (pattern, ids) in _PLATFORMS.items() if re.search(rf"\b(?:{pattern})\b", spelt)}
    for _ in re.findall(r"\b(?:not|unless)\b", spelt) + re.findall("!", condition):
        is_negated = not is_negated
    if named and is_negated == any(each.startswith(ids) for ids in named.values() for each in here):
        return f"{'outside' if is_negated else 'on'} {' and '.join(named)}"
    return ""


def _operands(condition: str) -> tuple[bool, list[str]]:
    """Whether a condition is an `or`, and the parts that its `or` or its `and` joins."""
    for is_or, operator in ((True, r"\|\|"), (False, "&&| and ")):
        if len(parts := _split(condition, operator)) > 1:
            return is_or, parts
    if found := re.fullmatch(r"BoolOp\((And|Or)\(\), (.*)\)", condition):  # As Python's marks are spelt.
        return found[1] == "Or", _split(found[2], ",")
    return False, [condition]


def _split(text: str, separator: str) -> list[str]:
    """Splits at each separator that is outside all parentheses."""
    parts = [""]
    for piece in re.split(f"({separator})", text):
        if re.fullmatch(separator, piece) and parts[-1].count("(") == parts[-1].count(")"):
            parts.append("")
        else:
            parts[-1] += piece
    return parts
