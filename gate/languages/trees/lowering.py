"""Translates a test's syntax tree into the steps and terms that every language shares (see `steps.py`).

One translation serves all these languages, since their grammars name statements much alike. Expressions are read
from their tokens and not from their tree, because the inside of Rust's `assert!(a == b)` has no tree.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise, takewhile
from typing import ClassVar, NamedTuple

from tree_sitter import Node

from gate.languages import claims
from gate.languages import steps as code
from gate.languages.checks import NOT_AWAITED, Claim, Strictness
from gate.languages.claims import Term, sounds_like_check
from gate.languages.marks import words
from gate.languages.steps import Act, Catch, Step, Steps
from gate.languages.trees import nodes
from gate.languages.trees.nodes import ARGUMENTS, field, parts, text, unwrapped

Code = Sequence[str]  # An expression's tokens, with its commas.

VARIABLES = frozenset(
    "variable_declarator const_spec var_spec short_var_declaration property_declaration let_declaration "
    "const_item".split()
)
_LISTS = ("array", "array_expression", "array_initializer", "literal_value")
_NOTHING = r"""(?x) (?:List|Set|Stream)\.of\(\)
  | (?:\w+\.)?(?:empty(?:List|Set)|listOf|setOf|arrayOf|asList)(?:<.*>)?\(\)
  | vec!\[\] | Vec::new\(\) | 0 | 0\.\.0 | 0until0 | .*\.slice\(0,0\) | .*\[0?:0\]"""
_WORDS = {"true": True, "false": False, "null": None, "nil": None, "undefined": None}
_NO_LITERAL = object()
_NUMBER = r"-?\d[\d_]*\.?\d*(?:e-?\d+)?"
_COMPARISONS = (("==", "===", "!=", "!=="), ("<", "<=", ">", ">="))  # Those that bind loosest come first.
_DOTS = (".", "?.", "::")
_CALLS_DEEP = 3  # No claim depends on the arguments of a call that is nested further.
_BINDING = (
    r"assignment|declarator|(?:short_var|let|^variable)_declaration|var_spec|param|pattern|arrow_function"
    r"|update_|postfix_|(?:inc|dec|for_in|enhanced_for)_statement|range_clause|for_expression"
)


def code_of(node: Node | None) -> list[str]:
    return nodes.tokens([node], keep=(",",)) if node else []


def spelt(code: Code) -> str:
    """The code on one line, as a formatter might write it."""
    found, before = [], "("
    for token, after in zip(code, [*code[1:], ""], strict=False):
        if token == "," and after in (")", "]", "}"):
            continue
        tight = token in (".", "?.", "::", ",", ")", "]", ":") or before in (".", "?.", "::", "(", "[", "!", "&")
        is_call = token in ("(", "[", "!") and bool(re.match(r"[\w)\]]", before)) and before != "await"
        found.append(token if tight or is_call else f" {token}")
        before = token
    return "".join(found)


def split(code: Code, sign: str) -> list[Code]:
    """The pieces that a sign separates. One inside brackets does not count."""
    cuts = [-1, *(index for index in _outer(code) if code[index] == sign), len(code)]
    return [code[start + 1 : end] for start, end in pairwise(cuts)]


def _bare(code: Code) -> Code:
    while len(code) > 2 and code[0] == "(" and _outer(code) == [0, len(code) - 1]:
        code = code[1:-1]
    return code


def _literal(code: Code) -> object:
    text = "".join(code)
    if text in _WORDS:
        return _WORDS[text]
    if re.fullmatch(_NUMBER, text):
        return float(text.replace("_", ""))
    return text[1:-1] if len(code) == 1 and text.startswith('"') and "$" not in text else _NO_LITERAL


def _outer(code: Code) -> list[int]:
    """The places of the tokens that are inside no brackets, the outermost brackets included."""
    found, depth = [], 0
    for index, token in enumerate(code):
        depth -= token in (")", "]", "}")
        if not depth:
            found.append(index)
        depth += token in ("(", "[", "{")
    return found


def term(code: Code, line: int = 0, variable: Callable[[str, bool], Term | None] = lambda *_: None) -> Term:
    """The term that some tokens spell. `variable` is asked about each name, and told whether the name stands alone."""

    def lower(code: Code, calls: int = 0, is_whole: bool = False) -> Term:
        code = _bare(code)
        made = partial(Term, spell=partial(spelt, code), line=line)
        outer = _outer(code)
        signs = {code[at] for at in outer}
        if (value := _literal(code)) is not _NO_LITERAL:
            return made("literal", value=value, holds=bool(value))
        if len(code) == 1:
            return variable(code[0], is_whole) or made("")
        if not code or calls > _CALLS_DEEP or signs & {"=>", "->"} or {"?", ":"} <= signs:
            return made("")
        for sign, op in (("||", "or"), ("&&", "and")):
            if sign in signs:
                return made(op, [lower(piece, calls) for piece in split(code, sign)])
        for comparisons in _COMPARISONS:
            if len(found := [code[at] for at in outer if code[at] in comparisons]) == 1:
                return made(found[0][:2], [lower(piece, calls) for piece in split(code, found[0])])
        if re.fullmatch(r"\d[\d+*-]+", "".join(code)):
            return made("arithmetic")
        if "-" in signs and len(pieces := split(code, "-")) == 2 and pieces[0]:
            return made("-", [lower(piece, calls) for piece in pieces])
        if not all(re.match(r"""[\w$"'()\[\]{}.!?]|::""", sign) and sign not in ("!=", "!==", "??") for sign in signs):
            return made("")  # It has some other operator, so it is no single call.
        if code[0] == "!":
            return made("not", [lower(code[1:], calls, is_whole)])
        if code[0] == "typeof":
            return made("call", [lower(code[1:], calls + 1)], name="type")
        if code[-1] == "length" and code[-2] in _DOTS:
            return made("call", [lower(code[:-2], calls + 1)], name="len")
        if code[-1] != ")" or len(outer) < 3:
            return made("")
        *before, name = code[: outer[-2]]
        given = [lower(each, calls + 1) for each in split(code[outer[-2] + 1 : -1], ",") if each]
        receiver = lower(before[:-1], calls + 1) if before and before[-1] in _DOTS else None
        if receiver and not given and name in ("len", "size", "abs"):
            return made("call", [receiver], name="abs" if name == "abs" else "len")
        return made("call", given, name=name.lower() if name in ("Abs", "Round") else name, receiver=receiver)

    return lower(code, is_whole=True)


class TreeValues:
    """What is known of the variables in a function or a file: after `const rows = []`, that `rows` is empty.

    A value is trusted only if the name is mentioned once after its declaration, since any other use may change it.
    """

    def __init__(self, top: Node, outer: TreeValues | None = None) -> None:
        self._top = top
        self._outer = outer
        self._origins: dict[str, Term] = {}

    @cached_property
    def mentions(self) -> Counter[str]:
        return Counter(nodes.tokens([self._top]))

    @cached_property
    def _declared(self) -> dict[str, Node]:
        found = {}
        for node in nodes.walk(self._top):
            if node.type in VARIABLES and any(each.type[-1] == "=" for each in node.children):
                value = parts(node)[-1]
                values = parts(value) if value.type == "expression_list" else [value]
                if len(values) == 1 and not any(each.type.endswith("pattern") for each in parts(node)):
                    found[nodes.first_name(node)] = values[0]
        return found

    def _value(self, name: str) -> Node | None:
        if self.mentions[name] == 1 and self._outer:
            return self._outer._value(name)
        return self._declared.get(name) if self.mentions[name] == 2 else None

    def term(self, code: Code, line: int = 0) -> Term:
        """`code` as a term, with what is known of the variables in it."""
        return term(code, line, self._variable)

    def condition(self, node: Node) -> Term:
        return self.term(code_of(unwrapped(node)), nodes.line(node))

    def _variable(self, name: str, is_whole: bool) -> Term | None:
        """Another file may set a variable of this one, so only a flag that stands alone is taken from outside."""
        value = self._value(name) if is_whole or self.mentions[name] > 1 else None
        if value and len(code := code_of(value)) == 1 and (fixed := term(code)).op == "literal":
            return fixed
        if name not in self._origins and name in self._declared and self._assignments[name] <= 1:
            value = self._declared[name]
            self._origins[name] = Term("", (), partial(str, name), nodes.line(value), origin=spelt(code_of(value)))
        return self._origins.get(name)

    @cached_property
    def _assignments(self) -> Counter[str]:
        return Counter(name for name, sign in pairwise(nodes.tokens([self._top])) if sign in ("=", ":=", "+=", "++"))

    def rows(self, node: Node | None) -> int | None:
        """How many items a list has, if that shows."""
        if node is None:
            return None
        node = unwrapped(node)
        if node.type == "identifier":
            node = self._value(text(node)) or node
        if node.type == "as_expression":
            node = parts(node)[0]
        if node.type == "composite_literal" and not re.match(r"\[\w", text(node)):  # `[3]int{}` has three.
            node = field(node, "body") or node
        elif node.type == "array_creation_expression":
            node = field(node, "value") or node
        if node.type in _LISTS and not field(node, "length"):
            return None if parts(node, "spread_element") else len(parts(node))
        return 0 if re.fullmatch(_NOTHING, "".join(code_of(node))) else None

    def rounds(self, loop: Node) -> int | None:
        """How many times a loop runs, if that shows."""
        head = next(iter(parts(loop, "range_clause", "for_clause")), loop)
        if condition := field(head, "condition"):
            test = code_of(unwrapped(condition))
            start = code_of(field(head, "initializer") or field(head, "init"))
            counts_nothing = test[1:] == ["<", "0"] and start[-1:] == ["0"]
            return 0 if counts_nothing or claims.truth(self.term(test)) is False else None
        # Kotlin's grammar has no name for the list, which comes before the body.
        return self.rows(field(head, "right") or field(head, "value") or next(iter(parts(loop)[-2:-1]), None))


_CALLS = ("call_expression", "method_invocation", "macro_invocation")
EXITS = ("return_statement", "return_expression")
_FUNCTIONS = frozenset(
    "arrow_function function_expression generator_function function_declaration func_literal lambda_expression "
    "lambda_literal closure_expression function_item method_definition method_declaration".split()
)
_JUMPS = (*EXITS, "continue_statement", "break_statement", "continue_expression", "break_expression")
_BLOCKS = ("block", "statement_block", "statement_list", "function_body", "else_clause", "expression_statement")
_FINALLY = ("finally_clause", "finally_block")
_ACTING = frozenset(
    "new_expression object_creation_expression await_expression subscript_expression index_expression "
    "try_expression receive_statement send_statement jsx_element jsx_self_closing_element type_alias_declaration "
    "type_annotation satisfies_expression".split()
)
_EACH = ("forEach", "each", "for_each")
_MOCKING = ("mock", "doMock", "spyOn", "stub", "mocked", "mockk", "mockkObject")
_NEVER_BUILT = r"#\[cfg\((?:any\(\)|false|FALSE|not\((?:test|all\(\))\))\)\]"
_FINDER = r"(?:get|find)(?:All)?By(?:Role|Text|LabelText|PlaceholderText|AltText|DisplayValue|Title|TestId)"
_PROMISING = frozenset(("resolves", "rejects", "doesNotReject", "eventually", "poll", "toPass"))
_PLAYWRIGHT_WAITS = r"""(?x) toBe(?:Attached|Checked|Disabled|Editable|Empty|Enabled|Focused|Hidden|InViewport|Visible)
  | toContainText | toHave(?:Attribute|Class|Count|CSS|Id|Screenshot|Text|Title|URL|Values?)"""
_DEFERRING = ("setTimeout", "setImmediate", "setInterval", "waitFor")
_DEFAULT_DIGITS = 2  # of `toBeCloseTo`


class File:
    """What the functions of one file share. A language's `Reader` is one, and says how a test fails in it."""

    FAILS: ClassVar[str]  # a pattern for the dotted names of the calls that fail a test whenever they are reached
    CATCHES: ClassVar[str] = ""  # a pattern for the head of a `catch` that stops only a failed check
    CATCHES_ALL: ClassVar[str] = ""  # a pattern for the head of a `catch` that stops every error

    def __init__(self, root: Node) -> None:
        self.values = TreeValues(root)
        self.helpers: dict[str, list[Node]] = {}  # the functions of each name

    def is_handle(self, name: str) -> bool:
        """Whether a name stands for the running test, like Go's `t`."""
        return False


class _Link(NamedTuple):
    """One step of `expect(total).not.toBe(0)`. A step that is no call has no arguments."""

    name: str
    arguments: Sequence[Code] | None = None


class Lowering:
    """Translates one function: a test, or a helper that it calls."""

    def __init__(self, function: Node, file: File) -> None:
        self._function = function
        self._file = file
        self._values = TreeValues(function, file.values)

    def block(self, statements: Iterable[Node]) -> Steps:
        steps: list[Step] = []
        is_built = True
        for statement in statements:
            own = list(self._steps(statement))
            steps += own if is_built else [code.If(claims.literal(False), own)]
            if statement.type == "attribute_item":
                is_built = is_built and not re.fullmatch(_NEVER_BUILT, "".join(code_of(statement)))
            elif not nodes.is_comment(statement):
                is_built = True
        return steps

    def _steps(self, node: Node) -> Iterator[Step]:
        kind = node.type
        if kind in _BLOCKS:
            yield from self.block(nodes.copy(node).named_children)
        elif kind in _JUMPS:
            yield from self.block(parts(node))
            yield code.Exit(kind.partition("_")[0])
        elif kind in nodes.IFS and (condition := field(node, "condition")):
            branches = nodes.branches(node)
            yield from self.block(each for each in parts(node) if each not in branches)
            yield code.If(self._values.condition(condition), self.block(branches[:1]), self.block(branches[1:]))
        elif kind in nodes.LOOPS:
            yield code.Loop(self._values.rounds(node), self.block(parts(node)))
        elif kind.startswith("try") and parts(node, *nodes.CATCHES, *_FINALLY):
            yield self._try(node)
        elif kind in _CALLS or kind in nodes.MEMBERS:
            yield from self._chain(node)
        elif kind in ("throw_statement", "throw_expression"):
            yield self._thrown(node)
        elif kind == "assert_statement":
            yield _verified(node, self._values.condition(parts(node)[0]))
        elif kind in _FUNCTIONS:
            yield self._closure(node)
        elif kind == "identifier":
            yield from self._follow(text(node), [])  # A function that is handed on will be called.
        elif nodes.is_comment(node):
            if "@ts-expect-error" in text(node):
                yield Act()
        elif kind == "binary_expression" and (sign := text(field(node, "operator"))) in ("&&", "||"):
            left, right = parts(node)[0], self.block(parts(node)[-1:])
            yield from self._steps(left)
            if right:  # Kotlin's and JavaScript's `ready && check()`.
                yield code.If(self._values.condition(left), *((right, ()) if sign == "&&" else ((), right)))
        else:
            yield from self._other(node)
            if inside := self.block(nodes.copy(node).named_children):
                yield code.Nested(inside, conditional=kind in (*nodes.CASES, "match_arm", "ternary_expression"))

    def _other(self, node: Node) -> Iterator[Step]:
        inner = parts(node)
        if node.type == "infix_expression" and len(inner) == 3 and sounds_like_check(text(inner[1])):
            yield self._check(node, [_Link(text(inner[1]), [code_of(inner[0]), code_of(inner[2])])])
        elif node.type == "binary_expression" and inner[-1].type == "lambda_literal":
            # Kotlin's grammar takes `assertThrows<E> { ... }` for two comparisons.
            if sounds_like_check(name := nodes.first_name(node)):
                yield self._check(node, [_Link(name, [code_of(inner[0])[2:], code_of(inner[-1])])])
        elif node.type == "variable_declarator" and re.match(r"(?:vi|jest)\.fn|sinon\.stub", text(inner[-1])):
            yield code.Mock(text(inner[0]))
        if node.type in _ACTING:
            yield Act()

    def _try(self, node: Node) -> code.Try:
        file, handlers = self._file, []
        for handler in parts(node, *nodes.CATCHES):
            body = parts(handler)[-1]
            head = text(handler).removesuffix(text(body))
            errors = bool(re.search(file.CATCHES_ALL, head))
            stops = errors or (file.CATCHES and re.search(file.CATCHES, head))
            catch = Catch("is swallowed by `catch`", errors) if stops else None
            handlers.append(code.Handler(catch, self.block([body])))
        tried = self.block(each for each in parts(node) if each.type not in (*nodes.CATCHES, *_FINALLY))
        final = self.block(each for last in parts(node, *_FINALLY) for each in parts(last))
        return code.Try(tried, handlers, final=final)

    def _thrown(self, node: Node) -> Step:
        """A `throw` or a panic. In a callback it is a fault that the test injects, unless it guards something."""
        between = list(takewhile(lambda each: each.type not in _FUNCTIONS, nodes.upwards(node)))
        function = between[-1].parent
        taker = function.parent.parent if function and function.parent else None
        if not function or not taker or self._function in (function, taker) or not _holds(self._function, function):
            return _failure(node)
        callee = text(field(taker, "function")).rpartition(".")[2]
        is_guard = callee in ("then", "catch") or any(each.type in (*nodes.IFS, *nodes.CATCHES) for each in between)
        return _failure(node) if is_guard and not re.match(r"fn$|mock|stub|callsFake", callee) else Act()

    def _is_never_called(self, function: Node) -> bool:
        """Whether a function's name is never used, other than in `_ = name` to quiet the compiler."""
        holder = function.parent
        if holder and holder.type == "expression_list" and len(parts(holder)) == 1:
            holder = holder.parent
        if function.type in ("function_declaration", "function_item"):
            name = text(field(function, "name"))
        elif holder and (holder.type in VARIABLES or re.match(r"_ = func\b", text(holder))):
            name = next(word for word in nodes.tokens([holder]) if word not in ("let", "mut", "val", "var"))
        else:
            return False
        discards = re.findall(rf"(?m)(?:\b_ =|\bvoid) &?{re.escape(name)};?$", text(self._function))
        return name == "_" or self._values.mentions[name] - len(discards) == 1

    def _closure(self, node: Node) -> code.Closure:
        is_called = node == self._function or not self._is_never_called(node)
        body = field(node, "body")
        inside = [body] if body else [each for each in parts(node) if each != field(node, "name")]
        return code.Closure(self.block(inside), is_called)

    def _chain(self, node: Node) -> Steps:
        links, inside = _links(node)
        names = [link.name for link in links]
        dotted, is_call, is_statement = ".".join(names), node.type in _CALLS, _is_statement(node)
        if is_call and re.fullmatch(self._file.FAILS, dotted) and self._may_fail(links):
            return [self._thrown(node) if dotted == "panic" else _failure(node)]
        if is_call and claims.ends_process(dotted):
            return [code.Exit(dotted)]
        own: Steps
        if claims.is_inert(dotted) or (dotted == "done" and not links[0].arguments):
            own = []
        elif self._is_finder(node, names):
            own = [_verified(node, Claim((spelt(code_of(node)),), Strictness.PARTIAL))]
        elif self._is_check(links, is_statement):
            own = [self._check(node, _from_check(links))]
        else:
            own = [Act(names[-1], spelt(code_of(node))) if is_call and is_statement else Act()]
        if is_call and (len(names) == 1 or (len(names) == 2 and names[0] in ("this", "s", "suite"))):
            own = self._follow(names[-1], own, [self._values.term(each) for each in links[-1].arguments or ()])
        steps: list[Step] = [*_mocks(links), *own, code.Nested(self.block(inside))]
        if is_call and names[-1] in _EACH:
            receiver = field(node, "object") or next(iter(parts(parts(node)[0])), None)
            steps = [code.Loop(self._values.rows(receiver), steps)]
        if is_call and self._floats(node, links):
            return [code.Swallow(Catch(NOT_AWAITED), steps)]
        swallower = _swallower(node, links)
        return [code.Swallow(Catch(f"is swallowed by {swallower}", errors=True), steps)] if swallower else steps

    def _is_finder(self, node: Node, names: Sequence[str]) -> bool:
        """Whether this is Testing Library's `getByText(...)`, called only because it throws if it finds nothing."""
        if node.type not in _CALLS or not re.fullmatch(_FINDER, names[-1]) or "page" in names:
            return False
        taker = node.parent.parent if node.parent and node.parent.type == "arguments" else None
        return _is_statement(taker if taker and text(field(taker, "function")) == "expect" else node)

    def _floats(self, node: Node, links: Sequence[_Link]) -> bool:
        """Whether a call makes its checks later, and the test does not wait for them."""
        statement, names = node.parent, [link.name for link in links]
        if statement and statement.type == "unary_expression" and text(statement).startswith("void"):
            statement = statement.parent
        if not statement or statement.type != "expression_statement" or node.type != "call_expression":
            return False
        if names[0] in ("expect", "assert") and not {"then", "notify"}.intersection(names):
            subject = [word for each in (links[0].arguments or ())[:1] for word in each[:1]]
            is_playwright = subject == ["page"] or self._file.values.mentions['"@playwright/test"']
            waits = is_playwright and re.fullmatch(_PLAYWRIGHT_WAITS, names[-1])
            return bool(waits or _PROMISING.intersection(names))
        if names[-1] not in _DEFERRING or not statement.parent or not (function := statement.parent.parent):
            return False
        # A `done` argument, a later `await` or a fake clock may each let the callback run in time.
        is_test = function.parent is not None and function.parent.parent == self._function
        later = " ".join(text(each) for each in parts(statement.parent) if each.start_byte > node.start_byte)
        takes_done = field(function, "parameter") or parts(field(function, "parameters"))
        return is_test and not takes_done and not re.search(r"await|return|[tT]imer|tick|clock", later)

    def _may_fail(self, links: Sequence[_Link]) -> bool:
        """`t.Error(...)` fails a test, and `err.Error()` or `fmt.Errorf(...)` does not."""
        receiver = ".".join(link.name if link.arguments is None else f"{link.name}()" for link in links[:-1])
        return not links[-1].name.startswith("Error") or self._file.is_handle(receiver)

    def _is_check(self, links: Sequence[_Link], is_statement: bool) -> bool:
        first = links[0].name
        if first == "expect" and links[0].arguments is None and not is_statement:
            return False  # `expect.any(Number)` is a value.
        if first in ("assert", "require") and len(links) > 1:
            return links[1].name != "New" and any(link.arguments is not None for link in links)
        if first.startswith(("assert", "expect")) and links[0].arguments is not None:
            return first.rstrip("_").isalpha() or is_statement or first.startswith("assert")
        if not is_statement or all(link.arguments is None and link.name != "should" for link in links):
            return False
        is_given_test = any(self._file.is_handle("".join(each)) for each in links[-1].arguments or ())
        named = (link.name for link in links if link.arguments is not None or link.name in ("should", "expect"))
        return is_given_test or any(sounds_like_check(name) for name in named)

    def _check(self, node: Node, links: Sequence[_Link]) -> code.Verify:
        def operands(link: _Link) -> list[Term]:
            given = (each for each in link.arguments or () if not self._file.is_handle("".join(each)))
            return [self._values.term(each, nodes.line(node)) for each in given]

        first = next((at for at, link in enumerate(links) if link.arguments is not None), len(links) - 1)
        if matchers := links[first + 1 :]:
            return _verified(node, _fluent(matchers, operands(links[first])[:1], operands(matchers[-1])))
        return _verified(node, _plain(links, operands(links[-1])))

    def _follow(self, name: str, otherwise: Steps, arguments: Sequence[Term] = ()) -> Steps:
        """The body of the function that a name stands for, if that is in the same file."""
        helpers = [each for each in self._file.helpers.get(name, ()) if _is_visible(each, self._function)]
        if len(helpers) != 1:
            return otherwise
        function = field(helpers[0], "value") or helpers[0]
        if function != self._function and _holds(self._function, helpers[0]):  # It is read where it is defined.
            return []
        if not (field(function, "body") or parts(function, "function_body")):  # It is abstract.
            return otherwise
        is_in_order = arguments and not any(re.match(r"\.\.\.|\w+ ?=[^=>]", each.text) for each in arguments)
        pairs = zip(_parameters(function) if is_in_order else (), arguments, strict=False)
        given = {name: argument for name, argument in pairs if name}
        return [code.Helper(function, lambda: Lowering(function, self._file).block([function]), otherwise, given)]


def _parameters(function: Node) -> list[str]:
    """The names of a function's parameters, with "" for one that is taken apart, assigned or shadowed."""
    listed = field(function, "parameters") or next(iter(parts(function, "function_value_parameters")), None)
    if listed is None or re.search(r"\.\.\.|\b(?:vararg|self|this)\b", text(listed)):
        return []
    names = []
    for each in parts(listed):
        if each.type == "identifier" or each.type.endswith(("parameter", "parameter_declaration", "pattern")):
            own = each.children_by_field_name("name") or [field(each, "pattern") or field(each, "left") or each]
            names += [nodes.first_name(name) if name.type == "parameter" else text(name) for name in own]
    for node in nodes.walk(function):
        if node.start_byte >= listed.end_byte and re.search(_BINDING, node.type):
            value = field(node, "value") or field(node, "right") or field(node, "body")
            bound = nodes.tokens(each for each in node.children if not value or each.end_byte <= value.start_byte)
            names = ["" if name in bound else name for name in names]
    return [name if name.isidentifier() else "" for name in names]


def _verified(node: Node, says: Term | Claim) -> code.Verify:
    return code.Verify(nodes.line(node), spelt(code_of(node)), says)


def _failure(node: Node) -> code.Fail:
    return code.Fail(nodes.line(node), spelt(code_of(node)).partition("(")[0])


def _plain(links: Sequence[_Link], operands: list[Term]) -> Term | Claim:
    """What `assertEquals(a, b)` or `assert.Equal(a, b)` asserts."""
    name = words(links[-1].name)
    if links[0].name in ("expect", "assertThat") and len(links) == 1 and len(operands) == 1:
        return claims.about(operands, None)._replace(void="has no matcher")
    if re.search(r"\b(?:throws?|fails|rejects|panics|error)\b", name) and not re.search(r"\bnot?\b", name):
        return claims.raises(re.findall(r"^\w*", operands[0].text) if operands[1:] else [])
    wanted = 1 if name.endswith(("true", "false", "null", "that")) else 2
    if len(operands) == wanted + 1 and isinstance(operands[0].value, str) and not isinstance(operands[-1].value, str):
        operands = operands[1:]  # JUnit 4 puts the message first.
    return claims.of_matcher(links[-1].name, operands, {})


def _fluent(matchers: Sequence[_Link], subject: list[Term], expected: list[Term]) -> Term | Claim:
    """What `expect(a).not.toBe(b)` or `assertThat(a).isEqualTo(b)` asserts."""
    name, last = " ".join(link.name for link in matchers), matchers[-1]
    if last.arguments is None and re.match(r"to[A-Z]", last.name):  # Chai's matchers may be properties. Jest's may not.
        return claims.about(subject, None)._replace(void="never calls its matcher")
    if re.search(r"\bthrows?\b", words(name)) and "not" not in words(name):
        names_one = expected and expected[0].text != "Error"
        return claims.about(subject, Strictness.PARTIAL if names_one else Strictness.VAGUE)
    if last.name == "toBeCloseTo":
        digits = [each for each in expected[1:] if isinstance(each.value, float) and each.value < _DEFAULT_DIGITS]
        return claims.of_helper(name, subject, {"places": digits[0]} if digits else {})
    return claims.of_matcher(name, [*subject, *expected], {}) if subject else claims.of_helper(name, [], {})


def _mocks(links: Sequence[_Link]) -> Iterator[code.Mock]:
    for link in links:
        if link.name in _MOCKING and link.arguments and (len(links) > 2 or link.name != "spyOn"):
            yield code.Mock(link.arguments[:2][-1][-1].strip('"'))


def _links(node: Node) -> tuple[list[_Link], list[Node]]:
    """The steps of `a.b(c).d`, and the nodes inside it that are still to be read: its arguments, mostly."""
    links: list[_Link] = []
    inside: list[Node] = []
    arguments: list[Code] | None = None
    at: Node | None = node
    while at:
        at = unwrapped(at)
        if at.type in _CALLS:
            given = [each for group in parts(at, *ARGUMENTS) for each in parts(group)] + parts(at, "annotated_lambda")
            inside[:0] = given
            arguments = [*map(code_of, given), *(arguments or ())]
            for tree in parts(at, "token_tree"):
                arguments = [each for each in split(code_of(tree)[1:-1], ",") if each]
            if at.type != "method_invocation":
                at = parts(at)[0]
                continue
        if at.type == "method_invocation":
            name, at = field(at, "name"), field(at, "object")
        elif at.type in nodes.MEMBERS and len(parts(at)) > 1:
            name, at = parts(at)[-1], parts(at)[0]
        elif at.type in ("generic_function", "non_null_expression", "try_expression") and parts(at):
            at = parts(at)[0]
            continue
        elif at.child_count:
            inside.insert(0, at)
            name, at = None, None
        else:
            name, at = at, None
        links.insert(0, _Link(text(name), arguments))
        arguments = None
    return links, inside


def _from_check(links: Sequence[_Link]) -> Sequence[_Link]:
    """`Assertions.assertThat(x).isTrue()` without its first step."""
    return next((links[at:] for at, link in enumerate(links) if sounds_like_check(link.name)), links)


def _is_statement(node: Node) -> bool:
    """Whether nothing is done with the value, other than to await or return it."""
    parent = node.parent
    while parent and parent.type in ("await_expression", "try_expression", "parenthesized_expression"):
        parent = parent.parent
    return parent is not None and (parent.type in (*_BLOCKS, *EXITS, *nodes.IFS) or parent.type in _FUNCTIONS)


def _swallower(node: Node, links: Sequence[_Link]) -> str:
    """The call in a chain that throws failures away, if there is one."""
    last = links[-1]
    if last.name == "catch" and last.arguments and len(links) > 1:
        handler = "".join(last.arguments[0])
        is_empty = re.fullmatch(
            r"(?:async|function)?\(?\w*\)?(?:=>)?(?:\{\}|null|undefined|console\.\w+\(.*\))", handler
        )
        return "`.catch`" if is_empty and _is_statement(node) else ""
    if last.name == "runCatching" and node.parent and node.parent.type == "block":
        return "`runCatching`"
    is_dropped = _is_statement(node) or re.match(r"let _\w*\b", text(node.parent))
    return "`catch_unwind`" if last.name == "catch_unwind" and is_dropped else ""


def _holds(outer: Node, inner: Node) -> bool:
    return outer.start_byte <= inner.start_byte and inner.end_byte <= outer.end_byte


def _is_visible(helper: Node, place: Node) -> bool:
    scope = helper.parent.parent if helper.type == "variable_declarator" and helper.parent else helper.parent
    if scope and scope.type == "export_statement":
        scope = scope.parent
    return scope is not None and (_holds(scope, place) or _holds(place, helper))
