"""What an assertion claims: what it looks at, how few values pass it, and whether it could ever be false.

Assertion libraries name their functions much alike in every language, so `assertEqual(a, b)`, `assert_eq!(a, b)` and
`expect(a).toBe(b)` are all read as the condition `a == b`.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from gate.languages.checks import SAME_SIDES, Claim, Strictness
from gate.languages.marks import words

_CHECK = r"\b(?:assert\w*|expect|expects|should|verify|check|ensure|require|must)\b"
_INERT = r"""(?x) p?print\w* | eprint\w* | dbg | sleep | Sleep | TODO
  | (?:console|logging|logger|log|LOG|LOGGER|warnings|traceback|System\.(?:out|err))\.(?!Fatal|Panic)\w+
  | (?:time|asyncio|Thread)\.[sS]leep | fmt\.Print\w*
  | \w+\.(?:Logf?|Helper|Parallel|printStackTrace) | Promise\.resolve | Ok | \.(?:debug|info|warning|exception)"""
# The first that matches counts.
_STRICTNESS = (
    (Strictness.PARTIAL, r"\b(?:almost|close|approx\w*|delta|epsilon|within|allclose|containing)\b"),
    (Strictness.EXACT, r"\bcalled (?:\w+ )?with\b|\bsnapshot\b|\bno error\b|\bnot (?:to )?(?:have been |be )?called\b"),
    (
        Strictness.VAGUE,
        r"\bne\b|\bnot (?:\w+ ){0,2}(?:equals?|be|null|none|nil|same|empty|zero|undefined)\b|\bis not$"
        r"|\b(?:truthy|falsy|ok|defined|exists?|instance|instanceof|type|anything|some|called$)\b",
    ),
    (
        Strictness.PARTIAL,
        r"\b(?:contains?|match(?:es)?|in|includes?|greater|less|above|below|least|most|length|len|size|property"
        r"|regexp?|subset|starts|ends|startswith|endswith|prefix|suffix|times|once|positive|negative)\b",
    ),
    (Strictness.EXACT, r"\b(?:eq|eql|equals?|exactly|same|be|is|null|none|nil|empty|undefined)\b"),
)
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda item, among: item in among,
    "not in": lambda item, among: item not in among,
}
_OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">", "in": "not in", "not in": "in"}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
_LOGIC = ("and", "or", "not", *_COMPARISONS)
# These match a matcher's name without its filler: `isGreaterThanOrEqualTo` is `greater equal`.
_FILLER = frozenset("debug assert that to be is should strict deep than as or not resolves".split())
_RELATIONS = {
    "==": r"(?:(?:array|iterable|list|dict|tuple|set|sequence) )?(?:eq|eql|equal[fs]?|equal values|same|exactly)",
    "!=": "ne",
    ">": "greater|above",
    ">=": "greater equal",
    "<": "less|below",
    "<=": "less equal",
    "in": "in",
}
_BARE_ASSERT = r"(?:debug )?assert|check|require|ensure|(?:to be |is )?ok"
_TYPE_TESTS = ("isinstance", "hasattr", "callable", "bool", "len")
_LOSSY = frozenset(
    "round floor ceil trunc abs bool any all sum min max set frozenset sorted sort toSorted keys"
    " lower upper casefold strip trim toLowerCase toUpperCase ToLower TrimSpace".split()
)
_TOLERANCES = ("rel", "abs", "rel_tol", "abs_tol", "rtol", "atol", "delta")
_DIGITS = ("places", "decimal")
_ROUNDING = 1e-6  # pytest's default tolerance. One that is no wider only allows for floating point.
_LONGEST_MESSAGE = 200  # Each half of `a and b` gets a copy of the text around the condition.


@dataclass(frozen=True, eq=False)
class Term:
    """An expression.

    `op` is `and`, `or`, `not`, a comparison (`==`, `!=`, `<`, `<=`, `>`, `>=`, `in`, `not in`), `chain` for
    `a < b < c`, `-`, `call`, `list`, `literal`, or `arithmetic` for a sum of literals. It is empty for anything else.
    """

    op: str
    parts: Sequence[Term] = ()
    spell: Callable[[], str] = str
    line: int = 0  # where its value is computed
    value: Any = None  # of a literal
    holds: bool | None = None  # its truth, if the language alone settles it: a Python tuple is true unless empty
    name: str = ""  # of the function that a call names
    receiver: Term | None = None  # of a method
    options: Mapping[str, Term] = field(default_factory=dict)  # a call's named arguments
    origin: str = ""  # for a variable that is assigned only once, the text of its value
    alias: str = ""  # how a helper spells it, before its arguments are put in

    @cached_property
    def text(self) -> str:
        """On one line, and the same however the source is laid out."""
        return self.spell()


def literal(value: Any) -> Term:
    return Term("literal", value=value, holds=bool(value))


@lru_cache(maxsize=4096)
def sounds_like_check(name: str) -> bool:
    """Whether a function is named like an assertion, as `assert_valid`, `checkTotals` and `mustParse` are."""
    return bool(re.search(_CHECK, words(name)))


def is_inert(name: str) -> bool:
    """Whether a call by this dotted name only prints or waits."""
    return bool(re.fullmatch(_INERT, name))


def ends_process(name: str) -> bool:
    """Whether nothing runs after a call by this dotted name."""
    return bool(re.fullmatch(r"(?:sys|os|pytest|(?:std\.)?process|System)\._?[eE]xit|exitProcess", name))


@lru_cache(maxsize=4096)
def strictness_of(name: str) -> Strictness | None:
    """How strict a matcher is, going by its name, such as `assertIn`, `not.toBeNull` or `assert_eq`."""
    spelt = words(name)
    return next((strictness for strictness, pattern in _STRICTNESS if re.search(pattern, spelt)), None)


def truth(term: Term) -> bool | None:
    """Whether a condition always holds, never holds, or (None) depends on something."""
    match term:
        case Term("not", [inner]):
            return None if (known := truth(inner)) is None else not known
        case Term("call", [inner], name="bool", receiver=None):
            return truth(inner)
        case Term("and" | "or", parts):
            decisive = term.op == "or"
            truths = [truth(part) for part in parts]
            opposed = {_meaning(part, True) for part in parts} & {_meaning(part, False) for part in parts}
            if decisive in truths or opposed:
                return decisive
            return None if None in truths else not decisive
        case Term(">=" | "<", [Term("call", name="len", receiver=None), Term("literal", value=0)]):
            return term.op == ">="
        case Term(">", [Term("call", name="len", receiver=None), Term("literal", value=-1)]):
            return True
        case Term("==" | "!=", [Term(holds=True), Term("literal", value=None)]):
            return term.op == "!="
        case Term("call", [Term("", holds=True)], name="callable", receiver=None):
            return True
        case Term(op, [left, right]) if op in _COMPARISONS:
            with suppress(ValueError, TypeError):
                return bool(_COMPARISONS[op](_value(left), _value(right)))
    return term.holds


def _value(term: Term) -> Any:
    if term.op not in ("literal", "list"):
        raise ValueError("it is not a constant")
    return [_value(part) for part in term.parts] if term.op == "list" else term.value


def _meaning(term: Term, holds: bool) -> tuple[object, ...]:
    """A key under which `not a == b` and `a != b` are the same."""
    term, holds = _peeled(term, holds)
    if term.op in _COMPARISONS:
        return term.op if holds else _OPPOSITE[term.op], *(part.text for part in term.parts)
    return holds, term.text


def _peeled(term: Term, holds: bool) -> tuple[Term, bool]:
    """The condition inside `not a` or `(a and b) == True`, and how it must come out."""
    match term:
        case Term("not", [inner]):
            return _peeled(inner, not holds)
        case Term("==", [inner, Term(value=bool(wanted))] | [Term(value=bool(wanted)), inner]) if inner.op in _LOGIC:
            return _peeled(inner, holds == wanted)
    return term, holds


def of_condition(text: str, term: Term, *, holds: bool = True) -> Iterator[tuple[str, Claim]]:
    """The checks that a condition comes out as `holds`, each with its text. `assert a and b` makes two."""
    term, holds = _peeled(term, holds)
    if term.op == ("and" if holds else "or"):
        before, _, after = text.partition(term.text)
        for part in term.parts:
            own = before[-_LONGEST_MESSAGE:] + part.text + after[:_LONGEST_MESSAGE]
            yield from of_condition(own, part, holds=holds)
    else:
        claim = _claim(term, holds)
        yield text, claim._replace(void="always holds") if truth(term) is holds else claim


def _claim(term: Term, holds: bool) -> Claim:
    term, holds = _peeled(term, holds)
    match term:
        case Term("and" | "or", parts):
            subjects = (subject for part in parts for subject in _claim(part, holds).subjects)
            return Claim(tuple(subjects), Strictness.VAGUE, len(parts) - 1)
        case Term(op, [left, right]) if op in _COMPARISONS:
            op = op if holds else _OPPOSITE[op]
            if left.op == "literal" and op in _MIRRORED:
                left, op, right = right, _MIRRORED[op], left
            return _circular(left, op, right) or _compared(left, op, right)
        case _ if not holds:  # `not rows` is how linters spell `rows == []`.
            return _claim(term, True)._replace(strictness=None, is_flag=True)
        case Term("chain", operands):
            return about(operands, Strictness.EXACT if term.name == "==" else Strictness.PARTIAL)
        case Term("call", [subject, *_], name=name, receiver=None) if name in _TYPE_TESTS:
            return about([subject], Strictness.VAGUE)
        case Term("call", operands, name="isclose" | "allclose"):
            return about(operands, Strictness.EXACT, _tolerance(term.options))
        case Term("call", [argument], name=name, receiver=Term() as receiver) if strictness_of(name):  # a.equals(b)
            return about([term, receiver, argument], strictness_of(name))
        case Term("call", [_, _, *_] as operands, name=name) if strictness_of(name):  # reflect.DeepEqual(a, b)
            return about([term, *operands], strictness_of(name))
        case Term("call", [argument]):
            return about([term, argument], Strictness.VAGUE)._replace(is_flag=True)
    return about([term], Strictness.VAGUE)._replace(is_flag=True)


def _circular(left: Term, op: str, right: Term) -> Claim | None:
    """The claim of a comparison that learns nothing, or little, about the code under test."""
    if op not in ("==", "<=", ">="):
        return None
    if {left.op, right.op} <= {"literal", "arithmetic"} and "arithmetic" in (left.op, right.op):
        return Claim(void="compares only constants")
    if left.op != "literal" and (left.text, left.alias) == (right.text, right.alias):
        return _compared(left, op, right)._replace(void=SAME_SIDES)
    # `expected = f(x)`, and on the next line `assert f(x) == expected`.
    if abs(left.line - right.line) == 1 and (left.origin or left.text) == (right.origin or right.text):
        return about([left, right], Strictness.VAGUE)
    return None


def _compared(left: Term, op: str, right: Term) -> Claim:
    sides = [left, right]
    match left, op, right:
        case _, "==", Term(value=bool()):  # Exact, yet linters ask for `assert x` in its place.
            return about(sides, None)._replace(is_flag=True)
        case _, "==", _ if wildcard := _wildcard(right):
            return about(sides, wildcard)
        case _, "==", _ if wholes := _wholes(left):
            return about([*sides, *wholes], Strictness.PARTIAL)
        case Term("call", [subject], name="type", receiver=None), _, _:
            return about([subject], Strictness.VAGUE)
        case Term("call", name="len"), "==", Term("literal", value=0):  # No looser than `rows == []`.
            return about(sides, Strictness.PARTIAL)
        case Term("call", [subject], name="len"), _, _:
            return about([*sides, subject], Strictness.PARTIAL if op == "==" else Strictness.VAGUE)
        case Term("call", [Term("-", operands)], name="abs"), "<" | "<=", _:
            return about(operands, Strictness.EXACT, _tolerance({"abs": right}))
        case Term("call", name="abs"), "<" | "<=", _:
            return about(sides, Strictness.PARTIAL, _tolerance({"abs": right}))
        case _, "==", _:
            allowed = (_tolerance(side.options) for side in sides if re.search("approx|close|almost", side.name))
            return about(sides, Strictness.EXACT, max(allowed, default=0))
        case _, "!=", _:
            return about(sides, Strictness.VAGUE)
        case _, "in", Term("list", answers):
            return about(sides, Strictness.EXACT, len(answers) - 1)
    return about(sides, Strictness.PARTIAL)


def _wholes(term: Term) -> list[Term]:
    """The values of which a term keeps only something, as `sorted(rows)` drops the order of `rows`."""
    if term.op != "call" or term.name not in _LOSSY:
        return []
    whole = term.parts[0] if term.parts else term.receiver
    return [whole, *_wholes(whole)] if whole else []


def _wildcard(expected: Term) -> Strictness | None:
    """The strictness of a value that equals many others, such as `mock.ANY` or `expect.objectContaining(...)`."""
    if re.match(r"(?:\w+\.)*ANY$|expect\.any", expected.text):
        return Strictness.VAGUE
    return Strictness.PARTIAL if expected.op == "call" and expected.text.startswith("expect.") else None


def of_matcher(name: str, operands: Sequence[Term], options: Mapping[str, Term]) -> Term | Claim:
    """What a library's matcher says, as a condition if it is one. `name` may be a chain: `not toBe`."""
    spelt = words(name).split()
    condition = _condition(spelt, operands)
    if condition is None:
        return of_helper(name, operands, options)
    return Term("not", [condition]) if "not" in spelt else condition


def _condition(spelt: list[str], operands: Sequence[Term]) -> Term | None:
    name, core = " ".join(spelt), " ".join(word for word in spelt if word not in _FILLER)
    says_is = "be" in spelt or "is" in spelt
    match core, operands:
        case "true" | "false", [subject, *_] if says_is:
            return Term("==", [subject, literal(core == "true")])
        case "true" | "truef" | "truthy", [subject, *_]:
            return subject
        case "false" | "falsef", [subject, *_]:
            return Term("not", [subject])
        case "falsy", [subject, *_] if subject.op in ("literal", *_LOGIC):
            return Term("not", [subject])
        case "none" | "null" | "nil" | "defined", [subject, *_]:
            return Term("!=" if core == "defined" else "==", [subject, literal(None)])
        case _, [subject, *rest] if re.fullmatch(_BARE_ASSERT, name) or (name == "assert that" and not rest):
            return subject
        case _, [left, right, *rest]:
            op = next((op for op, pattern in _RELATIONS.items() if re.fullmatch(pattern, core)), None)
            op = "==" if says_is and not core else op
            # In `assertEquals("why", 1.5, rate(), 0.1)`, the first two are not what is compared.
            is_shifted = left.op == right.op == "literal" and any(each.op != "literal" for each in rest)
            if op and not is_shifted and not _margin(operands):
                return Term(op, [left, right])
    return None


def of_helper(name: str, operands: Sequence[Term], options: Mapping[str, Term]) -> Claim:
    """The claim of an assertion that is known only by its name, such as `assertAlmostEqual` or `toContain`."""
    sides = operands[:2]
    if any(isinstance(side.value, bool) for side in sides):
        return about(sides, None)
    if re.search("lmost|[cC]lose", name):
        return about(sides, Strictness.EXACT, _tolerance(options) or _margin(operands))
    margin = _margin(operands) if re.search("(?i)equal|delta|epsilon|within|approx", name) else 0
    return about(sides, (_wildcard(sides[1]) if sides[1:] else None) or strictness_of(name), margin)


def raises(kinds: Sequence[str], *, has_message: bool = False) -> Claim:
    """The claim that some code raises one of these kinds of error. With none, any will do."""
    is_broad = not kinds or not {"Exception", "BaseException", "Warning", "Throwable", "Error"}.isdisjoint(kinds)
    strictness = Strictness.EXACT if has_message else Strictness.VAGUE if is_broad else Strictness.PARTIAL
    return Claim(("raises",), strictness, max(len(kinds) - 1, 0))


def about(operands: Sequence[Term], strictness: Strictness | None, tolerance: float = 0) -> Claim:
    """A claim about those operands that are not literals. A variable stands for its value, and for itself."""
    looked_at = [each for each in operands if each.op != "literal" and each.text]
    subjects = (*(each.origin or each.text for each in looked_at), *(each.text for each in looked_at if each.origin))
    variable = looked_at[0].text if looked_at and looked_at[0].origin else ""
    return Claim(subjects, strictness, tolerance, variable=variable)


def _margin(operands: Sequence[Term]) -> float:
    """The error that a third operand allows, as in `assertEquals(a, b, 0.1)` or `isCloseTo(b, within(0.1))`."""
    match operands:
        case [_, _, Term("call", [margin], name="within" | "offset"), *_] | [_, _, margin, *_]:
            return _tolerance({"delta": margin})
    return 0


def _tolerance(options: Mapping[str, Term]) -> float:
    """The widest error that the options of `approx(...)`, `isclose(...)` and their kin allow."""
    numbers = {key: term.value if isinstance(term.value, int | float) else 0 for key, term in options.items()}
    allowed = [numbers[key] for key in _TOLERANCES if key in numbers]
    allowed += [0.1 ** min(max(numbers[key], -99), 99) for key in _DIGITS if key in numbers]
    return max((each for each in allowed if each > _ROUNDING), default=0)
