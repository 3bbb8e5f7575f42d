"""Reads the tests of a file: their names and marks (`outline`), and their code (`bodies`).

A language says which nodes are tests and marks. This works out the rest, such as the conditions around a `t.Skip()`,
the marks that a test gets from its groups and helpers, and whether the code that declares a test is ever reached.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Literal, NamedTuple

from tree_sitter import Node

from gate.languages import claims
from gate.languages.checks import Bodies, Body, Checks, Idle
from gate.languages.marks import judge, names_ci
from gate.languages.model import Declared, Located, Mark, Names, Outline
from gate.languages.steps import Act, Catch, Nested, Step, Swallow, walk
from gate.languages.trees import nodes
from gate.languages.trees.definitions import Definition, TreeModule
from gate.languages.trees.lowering import EXITS, VARIABLES, File, Lowering
from gate.languages.trees.nodes import field, text

Role = Literal["group", "test", "maybe-test", "helper", "set-up"]
Kind = Literal["skip", "xfail", "retry", "only"]

ANY_TEXT = "\0"  # In a template, it stands for the part of a name that is computed.
_MAX_BLOCKS = 50  # groups, tests and functions, one inside another
_MAX_DEPTH = 500  # levels of syntax above a block or a mark
_EXPECTED = Catch("is now expected to fail")
_TRUE = ("true", "1", "! false", "all ( )")
_FALSE = ("false", "0", "! true", "any ( )", "null", "undefined", "! 1")


class Sign(NamedTuple):
    """A mark as it is written."""

    node: Node
    kind: Kind
    text: str
    conditions: Sequence[list[str]] = ()  # the tokens of each that it states itself
    reasons: Sequence[Node] = ()


class Block(NamedTuple):
    """A test, a group of tests, or a function that tests may call."""

    node: Node
    role: Role
    name: str
    code: Sequence[Node] = ()
    signs: Sequence[Sign] = ()  # those on the declaration, as opposed to calls in its body
    template: str | None = None  # its name with `ANY_TEXT` in it, if some of that is computed
    open: bool = False  # whether it may hold tests, or go by names, that the source does not show


class _Scope:
    """A block, and what was found in it outside any inner block."""

    def __init__(self, block: Block, outer: _Scope | None) -> None:
        self.block = block
        self.chain: list[_Scope] = [*(outer.chain if outer else ()), self]
        self.open = block.open
        self.marks: list[Mark] = []
        self.calls: list[tuple[str, Node]] = []

    @property
    def names(self) -> Names:
        blocks = (scope.block for scope in self.chain)
        return tuple(block.name for block in blocks if block.name and block.role not in ("helper", "set-up"))

    @property
    def template(self) -> tuple[str, ...] | None:
        """Its names, if some are computed. A function that declares tests may be called in any group at all."""
        blocks = [scope.block for scope in self.chain if scope.block.name]
        if all(block.template is None and block.role != "helper" for block in blocks):
            return None
        return tuple(ANY_TEXT if block.role == "helper" else block.template or block.name for block in blocks)


class Reader(File):
    """Reads one file. A language gives `block` and `FAILS`, and overrides any of the methods up to `outline`."""

    NO_TEST = "it is no longer declared as a test"

    def __init__(self, root: Node, path: str = "") -> None:
        super().__init__(root)
        self.root = root
        self.path = path
        self._scopes = [_Scope(Block(root, "group", ""), None)]  # `outline` adds the others.
        self._helper_scopes: dict[str, list[_Scope]] = defaultdict(list)
        self._marked: list[Node] = []
        self._focused: dict[_Scope, Mark] = {}

    def block(self, node: Node) -> Block | None:
        """The test, group or function that this node declares, if any."""
        raise NotImplementedError

    def sign(self, node: Node, around: Block) -> Sign | None:
        """A statement that marks the block around it, such as `t.Skip()`."""
        return None

    def callee(self, node: Node) -> str | None:
        """The name of the function, if this is a call that may be to one of the same file."""
        receiver, name, _ = nodes.call(node)
        return name if receiver in ("", "this") else None

    def opens(self, node: Node, around: Block) -> bool:
        """Whether this may declare tests that the source does not show."""
        return False

    def inside(self, node: Node) -> list[Node]:
        return node.named_children

    def idle(self, test: Block) -> Idle | None:
        """Why a test that the outline lists does not run."""
        return self.unreached(test.node)

    def no_test(self, function: Block) -> Idle:
        """Why a function is not a test."""
        return Idle(self.NO_TEST, function.role != "maybe-test", (function.name,))

    def declared(self, test: Block) -> Iterator[Step]:
        """What a test's declaration adds to its body: a failure that it expects, or a table of cases."""
        return iter(())

    def expects_failure(self, test: Block) -> bool:
        """Whether its declaration makes a failed check a pass."""
        return False

    def code(self, function: Block) -> str:
        return text(function.node)

    def outline(self) -> Outline:
        found = Outline(exact=not self.root.has_error)
        found.unparsed = nodes.error_line(self.root)
        self._find_scopes()
        has_focus = {outer for scope in self._focused for outer in scope.chain}
        for scope in self._scopes:
            block, names = scope.block, scope.names
            marks = [mark for outer in scope.chain for mark in (*outer.marks, *self._borrowed(outer))]
            if scope.open:
                found.open[names] = tuple(marks)
            if block.role in ("helper", "set-up") or not block.name:
                continue
            if template := scope.template:
                found.templates[names] = template
            if block.role == "group":
                found.groups[names] = nodes.line(block.node)
                continue
            if scope not in has_focus and not any(outer in self._focused for outer in scope.chain):
                marks += list(self._focused.values())[:1]
            into = found.tests if block.role == "test" else found.helpers
            if names in into:  # Runners allow a title twice, and report both under it.
                marks += into[names].marks
            line, tokens = nodes.line(block.node), partial(self._tokens, block)
            doc = partial(nodes.comment_above, block.node)
            into[names] = Declared(names, line, tuple(dict.fromkeys(marks)), (), tokens, block.node, doc)
        return found

    def _find_scopes(self) -> None:
        pending = [(self.root, self._scopes[0], 0)]
        while pending:
            node, scope, depth = pending.pop()
            block = self.block(node)
            sign = None if block else self.sign(node, scope.block)
            if (block and len(scope.chain) > _MAX_BLOCKS) or ((block or sign) and depth > _MAX_DEPTH):
                raise OverflowError(f"nests tests over {_MAX_BLOCKS} blocks or {_MAX_DEPTH} levels of syntax deep")
            if block:
                scope = _Scope(block, scope)
                self._scopes.append(scope)
                if block.role in ("helper", "maybe-test"):
                    self.helpers.setdefault(block.name, []).append(node)
                if block.role == "helper":
                    self._helper_scopes[block.name].append(scope)
                for each in block.signs:
                    self._add(each, scope, [])
            elif sign:
                owner = scope.chain[-2] if scope.block.role == "set-up" else scope
                self._add(sign, owner, nodes.governing(node, scope.block.node))
            else:
                if name := self.callee(node):
                    scope.calls.append((name, node))
                scope.open = scope.open or self.opens(node, scope.block)
            children = self.inside(nodes.copy(node))
            pending += [(child, scope, depth + 1) for child in reversed(children) if child.child_count]
        for scope in self._scopes:
            if scope.block.role == "set-up":
                scope.chain[-2].calls += scope.calls

    def _add(self, sign: Sign, scope: _Scope, around: list[list[str]]) -> None:
        line = nodes.line(sign.node)
        if sign.kind == "only":
            self._focused[scope] = judge("skip", line, f"{sign.text} on another test")
            return
        self._marked.append(sign.node)
        given = nodes.tokens(sign.reasons)
        reason = " ".join(word for word in self._with_values(given) if word.startswith('"'))
        if mark := self._judge(sign.kind, line, sign.text, [*around, *sign.conditions], reason):
            texts = (word[1:-1] for word in given if word[0] == '"' and not any(word in it for it in sign.conditions))
            scope.marks.append(mark._replace(reason=next(texts, "")))

    def _judge(self, kind: str, line: int, text: str, heads: list[list[str]], reason: str) -> Mark | None:
        """The mark that holds under the conditions in `heads`. None if they never hold."""
        spelt = [" ".join(head) for head in heads]
        if any(each in _FALSE for each in spelt):
            return None
        condition = " && ".join(each for each in spelt if each not in _TRUE)
        words = re.findall(r"\w+", " ".join(self._with_values([word for head in heads for word in head])))
        mark = judge(kind, line, text, condition, in_ci=any(map(names_ci, words)), reason=reason)
        return mark._replace(key="retry (flaky)") if kind == "retry" else mark

    def _borrowed(self, scope: _Scope) -> Iterator[Mark]:
        """The marks that a block gets by calling functions of the same file, directly or through others."""
        pending: list[tuple[_Scope, list[tuple[Node, Node]]]] = [(scope, [])]
        seen = {scope}
        while pending:
            caller, path = pending.pop()
            for name, call in caller.calls:
                for helper in self._helper_scopes.get(name, ()):
                    if helper not in seen:
                        seen.add(helper)
                        calls = [*path, (call, caller.block.node)]
                        pending.append((helper, calls))
                        yield from filter(None, (self._through(mark, calls) for mark in helper.marks))

    def _through(self, mark: Mark, calls: list[tuple[Node, Node]]) -> Mark | None:
        """A helper's mark as its caller gets it: a call under an `if` makes a plain skip a conditional one."""
        heads = [head for call, top in calls for head in nodes.governing(call, top)]
        if heads and mark.effect == "always":
            return self._judge("skip", nodes.line(calls[0][0]), mark.text, heads, "flaky" if mark.flaky else "")
        return mark

    def _with_values(self, words: list[str]) -> list[str]:
        """Some tokens, followed by those of the values that the file gives to the names among them."""
        return [*words, *nodes.tokens(value for word in words for value in self._variables.get(word, ()))]

    @cached_property
    def _variables(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = defaultdict(list)
        for node in nodes.walk(self.root):
            if node.type in VARIABLES:
                found[nodes.first_name(node)] += nodes.parts(node)[-1:]
        return found

    @cached_property
    def _only_for_marks(self) -> set[Node]:
        return {nodes.statement_of(node) for node in self._marked}

    def _tokens(self, block: Block) -> tuple[str, ...]:
        return tuple(nodes.tokens(block.code, self._only_for_marks))

    def bodies(self) -> Bodies:
        outline = self.outline()
        declarations: dict[Names, list[Block]] = defaultdict(list)  # Runners allow a title twice.
        for scope in self._scopes:
            if scope.block.role == "test" and scope.names in outline.tests:
                declarations[scope.names].append(scope.block)
        tests = {}
        for names, blocks in declarations.items():
            code = "\n".join(map(self.code, blocks))
            reasons = [self.idle(block) for block in blocks]
            line, marks = nodes.line(blocks[0].node), outline.tests[names].marks
            idle = reasons[0] if all(reasons) else None
            tests[names] = Body(names, line, code, idle, marks, partial(self._checks, blocks))
        shared = self.shared({block.node for blocks in declarations.values() for block in blocks})
        others = cache(lambda: [*self._non_tests(), *self._comments()])
        return Bodies(tests, others, self._used, shared, outline.exact, self._helper_bodies)

    def _helper_bodies(self) -> list[Body]:
        def checks(node: Node) -> Checks:
            function = field(node, "value") or node
            return walk(function, Lowering(function, self).block([function]))

        return [
            Body((name,), nodes.line(node), text(node), read=partial(checks, node))
            for name, (node, *overloads) in self.helpers.items()
            if not overloads
        ]

    def unreached(self, node: Node) -> Idle | None:
        """Why the code around a declaration never gets to it."""
        while parent := node.parent:
            condition = field(parent, "condition") if parent.type in nodes.IFS else None
            if condition and node.start_byte >= condition.end_byte:
                is_first = node in nodes.branches(parent)[:1]
                if claims.truth(self.values.condition(condition)) is (not is_first):
                    return Idle("it is declared in a branch that is never taken")
            elif parent.type in nodes.LOOPS and self.values.rounds(parent) == 0:
                return Idle("it is declared in a loop over nothing")
            elif node.start_byte > self._first_exits.get(parent, node.end_byte) and "function" not in node.type:
                return Idle("it is declared after `return`")
            node = parent
        return None

    @cached_property
    def _first_exits(self) -> dict[Node, int]:
        """Where each block's first `return` starts."""
        found: dict[Node, int] = {}
        for node in nodes.walk(self.root):
            if node.type in EXITS and node.parent and node.parent.type in ("statement_block", "statement_list"):
                found.setdefault(node.parent, node.start_byte)
        return found

    def _checks(self, blocks: Sequence[Block]) -> Checks:
        steps: list[Step] = []
        for block in blocks:
            body = Lowering(block.node, self).block(block.code)
            steps += self.declared(block)
            steps.append(Swallow(_EXPECTED, body) if self.expects_failure(block) else Nested(body))
            if not block.code or block.code[-1].type in ("identifier", "member_expression"):
                steps.append(Act())  # Its body is a function from elsewhere, or it has none.
        return walk(blocks[0].node, steps)

    def shared(self, tests: Collection[Node]) -> dict[str, str]:
        """The text of each function and variable outside the tests."""
        helpers = {node: name for name, functions in self.helpers.items() for node in functions}
        found: dict[str, str] = defaultdict(str)
        pending = [nodes.copy(self.root)]
        while pending:
            node = pending.pop()
            if node in helpers or node.type in VARIABLES:
                found[helpers.get(node) or nodes.first_name(node)] += text(node)
            elif node not in tests:
                pending += node.named_children
        return dict(found)

    def _non_tests(self) -> Iterator[Body]:
        for scope in self._scopes:
            if (block := scope.block).role in ("helper", "maybe-test"):
                names = scope.names if block.role == "maybe-test" else (*scope.names, block.name)
                yield Body(names, nodes.line(block.node), text(block.node), self.no_test(block))

    def _comments(self) -> Iterator[Body]:
        """Each run of comments with no code between them."""
        runs: list[list[Node]] = []
        for node in filter(nodes.is_comment, nodes.walk(self.root)):
            if runs and node.start_byte < runs[-1][-1].end_byte:  # Rust's doc comments have parts.
                continue
            if runs and runs[-1][-1].next_sibling == node:
                runs[-1].append(node)
            else:
                runs.append([node])
        for run in runs:
            yield Body((), nodes.line(run[0]), "\n".join(map(text, run)), Idle("it is commented out"))

    def _used(self) -> frozenset[str]:
        """Every name but those that are only declared, and the files that are imported."""
        declared = Counter(scope.block.name for scope in self._scopes)
        imported = re.findall(r"""(?:from|import|require\()\s*['"][^'"\n]*?([^/'"\n]+)['"]""", text(self.root))
        whole = (re.sub(r"(?:\.[cm]?[jt]sx?)?$", ".*", name, count=1) for name in imported)
        return frozenset((*(self.values.mentions - declared), *whole))


class TreeParser(NamedTuple):
    """The `Parser` of a language that tree-sitter reads."""

    reader: type[Reader]
    find: Callable[[str, Outline, Names, str | None, object], Located]
    definitions: Callable[[Node], Iterable[Definition]]
    grammar: str
    other_grammars: Mapping[str, str] = {}  # by extension

    def parse(self, path: str, content: bytes) -> Node:
        return nodes.parse(self.other_grammars.get(path[path.rfind(".") :], self.grammar), content)

    def outline(self, path: str, content: bytes) -> Outline:
        return self.reader(self.parse(path, content), path).outline()

    def bodies(self, path: str, content: bytes, settings: object) -> Bodies:
        return self.reader(self.parse(path, content), path).bodies()

    def module(self, path: str, content: bytes) -> TreeModule:
        return TreeModule(self.parse(path, content), self.definitions)


def condition_in(arguments: Sequence[Node], *, unless: bool = False) -> list[list[str]]:
    """The condition among a mark's arguments, if it has one. JUnit 4 puts the message first."""
    given = [nodes.tokens([nodes.unwrapped(each)]) for each in arguments if not nodes.is_string(each)]
    return [nodes.negated(each) if unless else each for each in given[:1]]


def idle_under(
    spelt: str, holds: Callable[[Collection[str]], bool], usual: Collection[str], others: Collection[str]
) -> Idle | None:
    """Why a condition on the build, such as Go's `//go:build` or Rust's `#[cfg]`, keeps a test from running.

    `holds` evaluates it, given the flags that are set. `usual` are those of a plain run on Linux. `others` are those
    that another platform or a common option may set: if one of them meets the condition, the test still runs somewhere.
    """
    if holds(usual):
        return None
    elsewhere = holds({*usual, *others}) or holds(set(others)) or any(holds({flag, "test"}) for flag in others)
    if elsewhere:
        return Idle(f"`{spelt}` leaves it out of a plain run on Linux", certain=False)
    return Idle(f"`{spelt}` leaves it out")
