"""JavaScript and TypeScript: the tests of Jest, Vitest, Playwright, Mocha and node:test, and a file's definitions."""

import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from tree_sitter import Node

from gate.languages.catalog import JAVASCRIPT
from gate.languages.checks import Idle
from gate.languages.model import Located, Names, Outline
from gate.languages.steps import Loop, Mock, Step
from gate.languages.trees import nodes
from gate.languages.trees.definitions import Definition
from gate.languages.trees.nodes import field, negated, parts, text, unwrapped, walk
from gate.languages.trees.reader import ANY_TEXT, Block, Kind, Reader, Sign, TreeParser, condition_in

FUNCTIONS = ("arrow_function", "function_expression", "generator_function")
_RUNNER = r"[xf]?(?:it|test|specify|describe|context)|suite"
_MODIFIERS: dict[str, Kind] = {
    "skip": "skip",
    "todo": "skip",
    "fixme": "skip",
    "skipIf": "skip",
    "runIf": "skip",
    "fail": "xfail",
    "fails": "xfail",
    "failing": "xfail",
    "only": "only",
}
_NEUTRAL = ("each", "for", "concurrent", "sequential", "serial", "parallel", "shuffle", "describe", "extend")
_TAKE_ARGUMENTS = ("each", "for", "skipIf", "runIf", "extend")
_OPTIONS: dict[str, Kind] = {
    "skip": "skip",
    "todo": "skip",
    "fails": "xfail",
    "expectFailure": "xfail",
    "retry": "retry",
    "retries": "retry",
    "only": "only",
}
_CONTEXTS = ("this", "t", "ctx", "context", "testInfo")
_HOOK = r"(?:before|after)(?:Each|All)?|setup|teardown"
_INERT = frozenset("vi vitest jest expect expectTypeOf assert console process Object chai sinon mock this".split())
_SWITCHED_OFF = r"(?i)(?:^|[._-])(?:skip|skipped|disabled?|off|old|bak|ignored?|broken|todo)(?:[._-]|$)"
# Projects give such names to the tests that another command runs.
_OTHER_KIND = r"(?i)e2e|integration|bench|test|spec"
_PLACEHOLDER = r"%[psdifjoOc#$%]|\$[\w.#]+"


class _Modifier(NamedTuple):
    """One step of `test.skipIf(x).each(rows)`."""

    name: str
    node: Node
    arguments: list[Node] | None = None


class _Chain(NamedTuple):
    links: list[_Modifier]
    conditions: list[list[str]]  # for a branch of `ready ? it : it.skip`

    @property
    def names(self) -> list[str]:
        return [link.name for link in self.links]


class ScriptReader(Reader):
    FAILS = r"(?:(?:assert|expect|t|done)\.)?(?:fail|unreachable)|reject"
    CATCHES_ALL = "catch"

    def __init__(self, root: Node, path: str = "") -> None:
        super().__init__(root, path)
        self._aliases: dict[str, list[_Chain]] = {}
        self._functions = {name for node in parts(root) if (name := _function_name(node))}

    def block(self, node: Node) -> Block | None:
        if node.type == "call_expression":
            return self._declaration(node)
        if name := _function_name(node):
            self._functions.add(name)
            return Block(node, "helper", name)
        self._note_alias(node)
        return None

    def _note_alias(self, node: Node) -> None:
        """Remember another name for `test`, as in `import { test as base }` or `const maybe = it.skip`."""
        value, name = field(node, "value"), field(node, "name")
        if node.type == "import_specifier":
            value, name = name, field(node, "alias")
        elif node.type != "variable_declarator":
            return
        if value and name and (chains := self._runner_chains(value)):
            self._aliases[text(name)] = chains

    def _chains(self, node: Node) -> list[_Chain]:
        """What an expression such as `it.skip` is made of. A choice gives a chain for each branch."""
        links: list[_Modifier] = []
        arguments = None
        while True:
            node = unwrapped(node)
            if node.type == "call_expression" and arguments is None:
                arguments = parts(field(node, "arguments"))
            elif node.type in ("member_expression", "subscript_expression"):
                key = parts(node)[-1]
                links.insert(0, _Modifier(nodes.string(key) or text(key), key, arguments))
                arguments = None
            elif node.type == "binary_expression" and text(field(node, "operator")) in ("<", ">"):
                pass  # The grammar takes the type in it.each<Row>`table` for two comparisons.
            elif node.type not in ("non_null_expression", "as_expression", "instantiation_expression"):
                break
            node = parts(node)[0]
        if node.type == "ternary_expression" and len(parts(node)) == 3:
            condition, yes, no = parts(node)
            head = nodes.tokens([unwrapped(condition)])
            branches = ((yes, head), (no, negated(head)))
            return [
                _Chain([*chain.links, *links], [when, *chain.conditions])
                for branch, when in branches
                if unwrapped(branch).type != "ternary_expression"
                for chain in self._chains(branch)
            ]
        name = text(node) if node.type in ("identifier", "this") else ""
        starts = self._aliases.get(name) or [_Chain([_Modifier(name, node, arguments)], [])]
        return [_Chain([*start.links, *links], start.conditions) for start in starts]

    def _runner_chains(self, node: Node) -> list[_Chain]:
        return [chain for chain in self._chains(node) if _is_runner(chain.names)]

    def _declaration(self, call: Node) -> Block | None:
        function, given = field(call, "function"), field(call, "arguments")
        arguments = parts(given)
        if not function or not given or given.type != "arguments" or not arguments:
            return None
        if function.type == "template_string" and call.parent and call.parent.type == "binary_expression":
            function = call.parent  # it.each<Row>`table`("title", ...)
        chains = self._runner_chains(function)
        if not chains:
            return None
        last = chains[0].links[-1]
        if last.name in _TAKE_ARGUMENTS and last.arguments is None and function != call.parent:
            return None  # This is `it.each(rows)`, and the call around it declares the test.
        names = chains[0].names
        is_group = any(re.fullmatch(r"[xf]?(?:describe|context)|suite", name) for name in names)
        title, *rest = arguments
        has_function = any(each.type in FUNCTIONS for each in arguments)
        if title.type in FUNCTIONS:  # Playwright's group without a title.
            title_text, template, rest = "", None, arguments
            if not is_group:
                return None
        elif _is_title(title) or has_function or (rest and names[-1] not in _MODIFIERS):
            title_text, template = _title(title, has_rows="each" in names or "for" in names)
        else:
            return None  # Playwright's `test.skip(condition, "reason")` declares nothing.
        signs = [sign for chain in chains for sign in _modifier_signs(chain)]
        signs += [sign for each in rest for sign in _option_signs(each)]
        if not rest and not signs and not is_group:
            signs.append(Sign(title, "skip", "a test with no body"))
        # A group whose body is a function from elsewhere may hold anything.
        hidden = is_group and bool(rest) and not has_function
        return Block(call, "group" if is_group else "test", title_text, rest, signs, template, hidden)

    def sign(self, node: Node, around: Block) -> Sign | None:
        if node.type != "call_expression" or not (chains := self._chains(node)):
            return None
        *receiver, last = names = chains[0].names
        arguments, spelt = chains[0].links[-1].arguments or [], ".".join(names)
        if spelt in ("jest.retryTimes", "this.retries") and arguments:
            return Sign(node, "retry", spelt, _unless_zero(arguments[0]))
        if names[-2:] == ["describe", "configure"] or spelt == "vi.setConfig":
            return next((sign for each in arguments for sign in _option_signs(each)), None)
        on_context = ".".join(receiver) in (*_CONTEXTS, "test.info") and last in ("skip", "fixme", "todo")
        on_runner = bool(receiver) and _is_runner(names) and last in ("skip", "fixme", "fail")
        if on_context or on_runner or (names == ["skip"] and _is_given_skip(around)):
            return Sign(node, _MODIFIERS[last], spelt, condition_in(arguments), arguments)
        return None

    def opens(self, node: Node, around: Block) -> bool:
        """Whether this is a call such as `contractTests(bank)`, to a function from elsewhere that may declare tests."""
        if node.type != "expression_statement" or around.role != "group" or not parts(node):
            return False
        call = unwrapped(parts(node)[0])
        if call.type != "call_expression" or self._declaration(call) or self._in_hook(node, around):
            return False
        names = next((chain.names for chain in self._chains(call)), [""])
        if names[-1] in ("forEach", "map"):
            return not any(each.type in FUNCTIONS for each in parts(field(call, "arguments")))
        is_known = names[0] in _INERT or names[0] in self._functions or re.fullmatch(f"{_RUNNER}|{_HOOK}", names[0])
        return not is_known

    def _in_hook(self, statement: Node, around: Block) -> bool:
        for node in takewhile(lambda each: each != around.node, nodes.upwards(statement)):
            if node.type == "call_expression":
                names = text(field(node, "function")).split(".")
                if names[0] in _INERT or re.fullmatch(_HOOK, names[-1]):
                    return True
        return False

    def idle(self, test: Block) -> Idle | None:
        for node in nodes.upwards(test.node):
            if node.type == "call_expression" and self._rows(node) == 0:
                return Idle("its table of cases is empty")
            is_function = node.type in ("function_declaration", "variable_declarator")
            if is_function and self.values.mentions[name := text(field(node, "name"))] == 1 and not _is_exported(node):
                return Idle(f"it is declared in the function {name}, which is never called")
        return self.unreached(test.node) or self._misnamed()

    def declared(self, test: Block) -> Iterator[Step]:
        yield from map(Mock, self._mocked)
        for node in nodes.upwards(test.node):
            is_table = node.type == "call_expression" and re.search(r"\.(?:each|for)\b", text(field(node, "function")))
            if is_table or node.type == "for_in_statement":
                yield Loop(self._rows(node) if is_table else self.values.rounds(node))

    def shared(self, tests: Collection[Node]) -> dict[str, str]:
        return super().shared(tests) | {"": " ".join(sorted(self._mocked))}

    @cached_property
    def _mocked(self) -> set[str]:
        """The names that are imported from a module which `vi.mock` or `jest.mock` replaces."""
        modules = re.findall(r"""(?m)^(?:vi|jest)\.mock\((?:import\()?['"](.*?)['"]""", text(self.root))
        imports = parts(self.root, "import_statement")
        mocked = (each for each in imports if text(field(each, "source"))[1:-1] in modules)
        return {text(node) for each in mocked for node in walk(each) if node.type == "identifier"}

    def _rows(self, call: Node) -> int | None:
        """The rows of `it.each(rows)(...)` or `rows.forEach(...)`."""
        function = field(call, "function")
        if text(field(function, "property")) == "forEach":
            return self.values.rows(field(function, "object"))
        if text(field(field(function, "function"), "property")) in ("each", "for"):
            return self.values.rows(next(iter(parts(field(function, "arguments"))), None))
        return None

    def _misnamed(self) -> Idle | None:
        *folders, name = self.path.split("/")
        if re.fullmatch(JAVASCRIPT.test_file, name) or "__tests__" in folders:
            return None
        is_off = bool(re.search(_SWITCHED_OFF, name))
        in_test_folder = not {"test", "tests", "spec", "e2e"}.isdisjoint(folders)
        if in_test_folder and not is_off and name.count(".") == 1:
            return None  # Mocha and node:test run every file in such a folder.
        why = f"runners do not look for tests in a file named {name}"
        return Idle(why, is_off or not re.search(_OTHER_KIND, self.path), (name.rpartition(".")[0] + ".*",))


def _is_exported(node: Node) -> bool:
    holder = node.parent.parent if node.type == "variable_declarator" and node.parent else node.parent
    return holder is not None and holder.type == "export_statement"


def _is_runner(names: list[str]) -> bool:
    first, *rest = names[1:] if names[:2] == ["t", "test"] else names
    return bool(re.fullmatch(_RUNNER, first)) and all(name in _MODIFIERS or name in _NEUTRAL for name in rest)


def _function_name(node: Node) -> str:
    value = field(node, "value") if node.type == "variable_declarator" else None
    is_function = node.type == "function_declaration" or (value and value.type in FUNCTIONS)
    return text(field(node, "name")) if is_function else ""


def _is_title(node: Node) -> bool:
    return nodes.is_string(node) or (node.type == "binary_expression" and text(field(node, "operator")) == "+")


def _title(node: Node, has_rows: bool) -> tuple[str, str | None]:
    """The title as it is written and, if any of it is computed, a template with `ANY_TEXT` in that place."""
    terms: list[Node] = []
    while _is_title(node) and not nodes.is_string(node):
        node, last = parts(node)[0], parts(node)[-1]
        terms.insert(0, last)
    written, fixed = "", [""]
    for term in (node, *terms):
        value = nodes.string(term)
        written += text(term) if value is None else value
        pieces = ["", ""] if value is None else [value]
        for hole in parts(term, "template_substitution"):
            before, _, after = pieces.pop().partition(text(hole))
            pieces += [before, after]
        fixed[-1:] = [fixed[-1] + pieces[0], *pieces[1:]]
    if has_rows:
        fixed = [piece for each in fixed for piece in re.split(_PLACEHOLDER, each)]
    return written, ANY_TEXT.join(fixed) if len(fixed) > 1 else None


def _modifier_signs(chain: _Chain) -> Iterator[Sign]:
    first = chain.links[0]
    if first.name[0] in "xf":
        yield Sign(first.node, "skip" if first.name[0] == "x" else "only", first.name, chain.conditions)
    for index, link in enumerate(chain.links):
        if link.name in _MODIFIERS:
            own = condition_in(link.arguments or [], unless=link.name == "runIf")
            yield Sign(link.node, _MODIFIERS[link.name], ".".join(chain.names[: index + 1]), [*chain.conditions, *own])


def _option_signs(options: Node) -> Iterator[Sign]:
    for pair in parts(options) if options.type == "object" else ():
        name = text(field(pair, "key") or pair).strip("'\"")
        value = field(pair, "value") or pair
        if (kind := _OPTIONS.get(name)) and text(value) != "false":
            yield Sign(pair, kind, name, _unless_zero(value) if kind == "retry" else condition_in([value]), [value])


def _unless_zero(count: Node) -> list[list[str]]:
    return [["false"]] if text(count) == "0" else []


def _is_given_skip(test: Block) -> bool:
    """Whether a test takes Vitest's `skip` as an argument. Any other function of that name is not a mark."""
    return any("skip" in nodes.tokens(parts(each, "formal_parameters")) for each in test.code)


def find(path: str, outline: Outline, names: Names, param: str | None, settings: object) -> Located:
    """Some runners report the whole chain of describe blocks, and some only its end."""
    title = _flat(names if param is None else (*names[:-1], f"{names[-1]}[{param}]"))
    if found := outline.by_ending(_flat).get(title):
        return outline.located("present", path, [each for each in found if _flat(each) == title] or found)
    if found := [each for each, template in outline.templates.items() if _fills(template, title)]:
        # Of the templates that fit, the one with the most text of its own is the likeliest.
        lengths = {each: len("".join(outline.templates[each]).replace(ANY_TEXT, "")) for each in found}
        return outline.located("unsure", path, [each for each in found if lengths[each] == max(lengths.values())])
    for group, marks in reversed(outline.open.items()):
        template = outline.templates.get(group) or group
        if _fills((*template, ANY_TEXT), title):
            return Located("unsure", path, None, marks)
    return outline.missing(path)


def _flat(names: Names) -> str:
    """Runners join titles with a space, or with one of two arrows."""
    return " ".join(re.sub(" [>\u203a](?= )", "", " ".join(names)).split())


def _fills(template: tuple[str, ...], title: str) -> bool:
    """Whether a title is what a chain such as `cart`, `adds %i and $b` may become, or the end of that."""
    for start in range(len(template)):
        pieces = [_flat((each,)) for each in " ".join(template[start:]).split(ANY_TEXT)]
        pattern = "*".join(re.sub(r"[*?[]", r"[\g<0>]", piece) for piece in pieces)
        if (start == 0 or any(pieces)) and fnmatchcase(title, pattern):
            return True
    return False


_CONTAINERS = ("class_declaration", "abstract_class_declaration", "class", "internal_module")
_BINDINGS = ("identifier", "shorthand_property_identifier_pattern")


def _definitions(body: Node, outer: Names = ()) -> Iterator[Definition]:
    decorators: list[Node] = []
    for node in parts(body):
        if node.type == "decorator":  # The grammar puts those of a method before it.
            decorators.append(node)
            continue
        yield from _declared(node, decorators, outer)
        decorators = []


def _declared(node: Node, before: list[Node], outer: Names) -> Iterator[Definition]:
    """`before` is what stands in front of it and belongs to it, such as `export` or `const`."""
    name = text(field(node, "name") or field(node, "property"))
    inner = field(node, "declaration") or field(node, "value") if node.type == "export_statement" else None
    if node.type == "expression_statement":
        inner = next(iter(parts(node, "internal_module", "assignment_expression")), None)
    if inner:
        words = [each for each in node.children if each.end_byte <= inner.start_byte and not nodes.is_comment(each)]
        yield from _declared(inner, [*before, *words], outer)
    elif node.type == "import_statement":
        yield from _imported(node)
    elif node.type in ("lexical_declaration", "variable_declaration"):
        for declarator in parts(node):
            yield from _declared(declarator, [*before, node.children[0]], outer)
    elif node.type in _CONTAINERS and (body := field(node, "body")):
        names = (*outer, name or "default")
        yield Definition(names, "value", [*before, node], [body])
        yield from _definitions(body, names)
    elif node.type == "assignment_expression":
        yield from _assigned(node, outer)
    elif node.type == "variable_declarator" and (pattern := field(node, "name")) and pattern.type != "identifier":
        bound = (text(each) for each in nodes.walk(pattern) if each.type in _BINDINGS)
        yield from (Definition((*outer, each), "value", [*before, node]) for each in bound)
    elif name or any(word.type == "default" for word in before):
        is_function = _is_function(field(node, "value") or node)
        yield Definition((*outer, name or "default"), "function" if is_function else "value", [*before, node])
    else:
        yield Definition(outer, "statement", [node])


def _is_function(node: Node) -> bool:
    return node.type in FUNCTIONS or "function" in node.type or "method" in node.type


def _assigned(assignment: Node, outer: Names) -> Iterator[Definition]:
    """`exports.total = ...` and `Cart.prototype.total = ...` define what they name."""
    left, right = parts(assignment)[0], parts(assignment)[-1]
    path = text(left).split(".")
    names = tuple(name for name in path if name not in ("module", "exports", "prototype"))
    if names and len(names) < len(path):
        yield Definition((*outer, *names), "function" if _is_function(right) else "value", [assignment])
    elif not names and right.type == "object":
        for member in parts(right):
            name = text(field(member, "name") or field(member, "key") or member)
            is_function = _is_function(field(member, "value") or member) or not member.child_count
            yield Definition((*outer, name), "function" if is_function else "value", [member])
    elif not names and text(field(right, "name")):
        yield from _declared(right, [], outer)
    else:
        yield Definition(outer, "statement", [assignment])


def _imported(statement: Node) -> Iterator[Definition]:
    """An import of several names is cut down to each, so that importing something else touches nothing."""
    source = parts(statement, "string", "import_attribute")
    for clause in parts(statement, "import_clause"):
        for each in parts(clause):
            for binding in parts(each) if each.type == "named_imports" else [each]:
                yield Definition((nodes.tokens([binding])[-1],), "value", [binding, *source])
    for clause in parts(statement, "import_require_clause"):
        yield Definition((nodes.first_name(clause),), "value", [clause])


_TYPED = {".ts": "typescript", ".mts": "typescript", ".cts": "typescript", ".tsx": "tsx"}
PARSER = TreeParser(ScriptReader, find, _definitions, "javascript", _TYPED)
