"""A test's code in a small form that is the same for every language.

Each language lowers a test to steps, and each condition in them to a term. It only says how it spells things:
`walk` decides which checks can fail the test, and `claims.py` how much each one asks. Both of these tests

    if slow: return                      if (slow) return
    assert tax(100) == 20                expect(tax(100)).toBe(20)

become `If(slow, [Exit("return")]), Verify(tax(100) == 20)`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gate.languages import claims
from gate.languages.checks import Check, Checks, Claim
from gate.languages.claims import Term


class Verify(NamedTuple):
    """An assertion: of a condition, or with a claim that is no condition, such as that some code raises."""

    line: int
    text: str
    says: Term | Claim
    escapes: bool = False  # as `pytest.raises` does: only a catch of `everything` stops its failure


class Fail(NamedTuple):
    """Fails the test whenever it is reached, so under an `if` it asserts that the condition is false."""

    line: int
    text: str
    escapes: bool = False


class Act(NamedTuple):
    """Code that may raise an error. `name` and `text` are given for a call to elsewhere that stands as a statement."""

    name: str = ""
    text: str = ""


class Mock(NamedTuple):
    """Replaces what has this name with a mock."""

    name: str


class Exit(NamedTuple):
    word: str  # `return`, `break`, `continue`, or a call that ends the process


class If(NamedTuple):
    test: Term
    then: Steps
    otherwise: Steps = ()


class Loop(NamedTuple):
    """A loop, or a table of cases."""

    rounds: int | None  # None if the source does not show how many
    body: Steps = ()


class Nested(NamedTuple):
    """Steps whose exits skip nothing after them, such as one case of a `switch`."""

    body: Steps
    conditional: bool = False


class Closure(NamedTuple):
    """A function that is defined inside the test."""

    body: Steps
    is_called: bool = True


class Helper(NamedTuple):
    """A call to a function of the same file. Helpers may call each other, so each is lowered when it is reached."""

    function: Hashable
    body: Callable[[], Steps]
    otherwise: Steps = ()  # what the call counts as if it is not followed
    given: Mapping[str, Term] = {}  # the arguments, for those parameters that it never assigns


class Catch(NamedTuple):
    """Something that stops a failed check."""

    why: str  # worded to follow the check: "is swallowed by `except`"
    errors: bool = False  # whether it stops other errors too
    everything: bool = False  # whether it stops a failure that `escapes`


class Swallow(NamedTuple):
    catch: Catch
    body: Steps


class Handler(NamedTuple):
    catch: Catch | None  # None if it lets a failed check through
    body: Steps
    may_report: bool = True  # False if the error has no name, so that no call can be given it


class Try(NamedTuple):
    body: Steps
    handlers: Sequence[Handler]
    otherwise: Steps = ()
    final: Steps = ()


Step = Verify | Fail | Act | Mock | Exit | If | Loop | Nested | Closure | Helper | Swallow | Try
Steps = Sequence[Step]


_DEPTH = 4  # How many calls deep a helper is followed.
_MOST_HELPERS = 200  # Helpers that each call several others multiply.
# A string, or a name that is neither an attribute nor that of a named argument.
_WORD = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?<![.\w$])[\w$]+(?![\w$:]|=[^=])"""
_LONGEST = 1000  # An argument that is handed on from helper to helper may double each time.


def walk(function: Hashable, steps: Iterable[Step]) -> Checks:
    """The checks of a test. `function` stands for the test itself, in case a helper calls it."""
    walker = _Walker()
    walker.block(steps, _Route(callers=(function,)))
    return walker.found


class Arguments(NamedTuple):
    """What each parameter of a helper stands for, in one call.

    With `def check(net, wanted): assert tax(net) == wanted`, the call `check(100, 20)` reads as
    `assert tax(100) == 20`. So a check can be compared with itself after it has moved into a helper, or out of one.
    """

    given: Mapping[str, Term] = {}

    def passed_on(self, given: Mapping[str, Term]) -> Arguments:
        """The arguments of a call that the helper makes in its turn."""
        terms = {name: replace(self.term(term), alias=name) for name, term in given.items()}
        # The helper may fill a list that it is given, so only its spelling is known.
        terms |= {name: replace(term, op="", holds=None) for name, term in terms.items() if term.op in ("", "list")}
        return Arguments({name: term for name, term in terms.items() if 0 < len(term.text) <= _LONGEST})

    def text(self, code: str) -> str:
        if not self.given:
            return code
        return re.sub(_WORD, lambda word: self.given[word[0]].text if word[0] in self.given else word[0], code)

    def term(self, term: Term) -> Term:
        if not self.given or term.op == "literal":
            return term
        if not term.op and term.text in self.given:
            return self.given[term.text]
        return replace(
            term,
            parts=[self.term(part) for part in term.parts],
            spell=lambda: self.text(term.text),
            receiver=self.term(term.receiver) if term.receiver else None,
            options={name: self.term(option) for name, option in term.options.items()},
            origin=self.text(term.origin),
            alias=term.text,
        )

    def claim(self, claim: Claim) -> Claim:
        origins = (self.given[each].origin if each in self.given else "" for each in claim.subjects)
        return claim._replace(subjects=(*filter(None, origins), *map(self.text, claim.subjects)))


class _Branch(NamedTuple):
    test: Term
    holds: bool
    conditional: bool  # whether the `if` itself is reached only sometimes


class _Route(NamedTuple):
    """How a place in a test is reached, and what becomes of a failure there."""

    unreachable: str = ""  # why it never is
    conditional: bool = False
    catch: Catch = Catch("")  # all that is around it, as one
    branch: _Branch | None = None  # the nearest `if` in the same function
    callers: tuple[Hashable, ...] = ()
    arguments: Arguments = Arguments()

    def never(self, why: str) -> _Route:
        return self._replace(unreachable=self.unreachable or why)

    def sometimes(self) -> _Route:
        return self._replace(conditional=True)

    def caught(self, by: Catch) -> _Route:
        outer = self.catch
        return self._replace(catch=Catch(by.why, by.errors or outer.errors, by.everything or outer.everything))


class _Walker:
    def __init__(self) -> None:
        self.found = Checks()
        self._followed = 0

    def block(self, steps: Iterable[Step], route: _Route) -> _Route:
        """Returns how the code after the steps is reached."""
        for step in steps:
            route = self._step(step, route)
        return route

    def _step(self, step: Step, route: _Route) -> _Route:
        put = route.arguments
        match step:
            case Verify(_, text, Term() as condition):
                self._add(step, claims.of_condition(put.text(text), put.term(condition)), route)
            case Verify(_, text, Claim() as claim):
                self._add(step, [(put.text(text), put.claim(claim))], route)
            case Fail() if route.branch:
                test, holds, conditional = route.branch
                denied = claims.of_condition(f"if {test.text}", test, holds=not holds)
                self._add(step, denied, route._replace(conditional=conditional))
            case Fail(_, text):
                self._add(step, [(text, Claim())], route)
            case Act(name, text) if not route.unreachable:
                self.found.acts = self.found.acts or not route.catch.errors
                if text and not route.catch.why:
                    self.found.calls.append((name, put.text(text)))
            case Mock(name):
                self.found.mocked.add(name)
            case Exit(word):
                return route.never(f"comes after `{word}`")
            case If():
                return self._if(step._replace(test=put.term(step.test)), route)
            case Loop(rounds, body):
                self.found.repeats += 1
                self.found.cases += rounds or 0
                self.block(body, route.never("is in a loop over nothing") if rounds == 0 else route)
            case Nested(body, conditional):
                self.block(body, route.sometimes() if conditional else route)
            case Closure(body, is_called):
                inside = route if is_called else route.never("is in a function that is never called")
                self.block(body, inside._replace(branch=None))
            case Helper():
                self._helper(step, route)
            case Swallow(catch, body):
                self.block(body, route.caught(catch))
            case Try():
                return self._try(step, route)
        return route

    def _add(self, step: Verify | Fail, made: Iterable[tuple[str, Claim]], route: _Route) -> None:
        swallowed = "" if step.escapes and not route.catch.everything else route.catch.why
        for text, claim in made:
            dead = route.unreachable or swallowed or claim.void
            into = self.found.dead if dead else self.found.live
            into.append(Check(step.line, text, claim, dead, route.conditional))

    def _if(self, step: If, route: _Route) -> _Route:
        taken = claims.truth(step.test)
        then, then_leaves = self._branch(step.then, step.test, True, taken, route)
        otherwise, otherwise_leaves = self._branch(step.otherwise, step.test, False, taken, route)
        if taken is not None:
            return (then if taken else otherwise)._replace(branch=route.branch)
        if then.unreachable and otherwise.unreachable:
            return route.never(then.unreachable)
        return route.sometimes() if then_leaves or otherwise_leaves else route

    def _branch(self, body: Steps, test: Term, holds: bool, taken: bool | None, route: _Route) -> tuple[_Route, bool]:
        """How the code after one branch is reached, and whether the branch leaves without checking anything."""
        inside = route._replace(branch=_Branch(test, holds, route.conditional))
        if taken is None:
            inside = inside.sometimes()
        elif taken != holds:
            inside = inside.never("is in a branch that is never taken")
        live = len(self.found.live)
        after = self.block(body, inside)
        return after, bool(after.unreachable) and len(self.found.live) == live

    def _helper(self, step: Helper, route: _Route) -> None:
        if step.function in route.callers or len(route.callers) > _DEPTH or self._followed > _MOST_HELPERS:
            self.block(step.otherwise, route)
        else:
            self._followed += 1
            callers, arguments = (*route.callers, step.function), route.arguments.passed_on(step.given)
            self.block(step.body(), route._replace(branch=None, callers=callers, arguments=arguments))

    def _try(self, step: Try, route: _Route) -> _Route:
        found, inside = self.found, route
        first = next((handler for handler in step.handlers if handler.catch), None)
        for handler in step.handlers:
            live, calls, acts = len(found.live), len(found.calls), found.acts
            self.block(handler.body, route._replace(conditional=True, branch=None))
            if handler is first and handler.catch and len(found.live) == live:
                if handler.may_report and len(found.calls) > calls:  # It may hand the failure on, as to `done`.
                    inside = route.sometimes()
                else:
                    inside = route.caught(handler.catch)
                    found.acts, found.calls[calls:] = acts, []
        if any(isinstance(each, Exit) and each.word == "return" for each in step.final):
            inside = inside.caught(Catch("is swallowed by `return` in `finally`", errors=True, everything=True))
        after = self.block(step.body, inside)
        self.block(step.otherwise, route.never(after.unreachable))
        final = self.block(step.final, route)
        return final if step.handlers else final.never(after.unreachable)
