"""Rust: `#[test]`, and the attributes of other crates that work like it."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import groupby, pairwise

from tree_sitter import Node

from gate.languages import claims
from gate.languages.checks import Idle
from gate.languages.model import Located, Names, Outline
from gate.languages.steps import Loop, Step, Verify
from gate.languages.trees import nodes
from gate.languages.trees.definitions import Definition
from gate.languages.trees.lowering import Code, code_of, split
from gate.languages.trees.nodes import field, parts, text
from gate.languages.trees.reader import Block, Kind, Reader, Role, Sign, TreeParser, idle_under

_TEST = r"\w*test|test_case|test_matrix|quickcheck"
_MARKS: dict[str, Kind] = {"ignore": "skip", "retry": "retry", "flaky_test": "retry"}
_INERT = ("allow", "cfg", "cfg_attr", "cold", "deny", "doc", "expect", "inline", "must_use", "track_caller", "warn")
_USUAL = ("test", "unix", "debug_assertions", 'target_os="linux"', 'target_family="unix"', 'target_arch="x86_64"')
_DEFINING = ("static", "ref", "const", "struct", "enum", "type", "fn")
_HOLD_ITEMS = ("source_file", "declaration_list", "expression_statement")
_CONTAINERS = ("mod_item", "impl_item", "trait_item")


class _Reader(Reader):
    FAILS = r"panic|unreachable|unimplemented|todo|bail"
    NO_TEST = "it has no #[test] attribute"

    def block(self, node: Node) -> Block | None:
        if node.type == "mod_item":
            return Block(node, "group", text(field(node, "name")), open=not field(node, "body"))
        if node.type != "function_item":
            return None
        attributes = [each for item in _attributes_of(node) for each in _applied(item)]
        names = [name for name, _ in attributes]
        role: Role = "helper"
        if any(re.fullmatch(_TEST, name) for name in names):
            role = "test"
        elif not set(names) <= set(_INERT):
            role = "maybe-test"
        signs = [sign for _, sign in attributes if sign]
        has_cases = role != "helper" and "test" not in names  # As rstest makes them.
        return Block(node, role, text(field(node, "name")), parts(node, "block"), signs, open=has_cases)

    def opens(self, node: Node, around: Block) -> bool:
        is_macro = node.type == "macro_invocation" and around.role == "group"
        return is_macro and node.parent is not None and node.parent.type in _HOLD_ITEMS

    def inside(self, node: Node) -> list[Node]:
        """A macro such as `proptest!` wraps ordinary tests, but the grammar leaves its body as loose tokens."""
        if node.type != "token_tree":
            return node.named_children
        if node.parent and node.parent.type in ("macro_invocation", "macro_rule") and "test]" in text(node):
            return [nodes.parse("rust", b"\n" * (nodes.line(node) - 1) + (node.text or b"")[1:-1])]
        return []

    def idle(self, test: Block) -> Idle | None:
        for node in nodes.upwards(test.node):
            if node != test.node and node.type == "function_item":
                return Idle(f"it is nested in the function {text(field(node, 'name'))}")
            for attribute in (*_attributes_of(node), *parts(node, "inner_attribute_item")):
                if idle := _configured_out(attribute):
                    return idle
        return None

    def expects_failure(self, test: Block) -> bool:
        return any("should_panic" in text(attribute) for attribute in _attributes_of(test.node))

    def code(self, function: Block) -> str:
        """The grammar puts attributes before a function, and not in it."""
        attributes = (text(each) for each in _attributes_of(function.node) if text(each) != "#[test]")
        return "\n".join((*attributes, text(function.node)))

    def declared(self, test: Block) -> Iterator[Step]:
        attributes = _attributes_of(test.node)
        for attribute in attributes:
            if "should_panic" in (spelt := text(attribute)):
                yield Verify(nodes.line(attribute), spelt, claims.raises([spelt] if "expected" in spelt else []))
        if cases := [each for each in attributes if re.match(r"#\[(?:test_)?case\b", text(each))]:
            yield Loop(len(cases))


def _attributes_of(item: Node) -> list[Node]:
    """The grammar puts attributes before an item, and not in it."""
    found = []
    node = item.prev_named_sibling
    while node and (node.type == "attribute_item" or nodes.is_comment(node)):
        if node.type == "attribute_item":
            found.append(node)
        node = node.prev_named_sibling
    return found[::-1]


def _applied(item: Node) -> Iterator[tuple[str, Sign | None]]:
    """The name of an attribute, or of each that a `cfg_attr` applies, with the mark that it makes."""
    for attribute in parts(item, "attribute"):
        name = text(parts(attribute)[0]).rpartition("::")[2]
        applied, conditions = [(name, parts(attribute)[1:])], []
        if name == "cfg_attr" and (arguments := field(attribute, "arguments")):
            runs = groupby(arguments.children[1:-1], lambda token: token.type == ",")
            condition, *rest = [list(run) for is_comma, run in runs if not is_comma] or [[]]
            applied = [(_last_name(each), each) for each in rest]
            conditions = [nodes.tokens(condition)]
        for each, reasons in applied:
            yield each, Sign(item, _MARKS[each], f"#[{name}]", conditions, reasons) if each in _MARKS else None


def _last_name(tokens: list[Node]) -> str:
    return next((text(each) for each in reversed(tokens) if each.type == "identifier"), "")


def find(path: str, outline: Outline, names: Names, param: str | None, settings: object) -> Located:
    # An id may begin with the modules that lead to the file.
    endings = [names[start:] for start in range(len(names))]
    for ending in endings:
        if outline.under(ending):
            return outline.located("present", path, [ending])
    for ending in endings:
        for length in range(len(ending), 0, -1):
            if ending[:length] in outline.open and ending[:length] in outline.tests:
                return outline.located("unsure", path, [ending[:length]])
    if inner := [each for each in outline.tests if each[-len(names) :] == names]:
        return outline.located("unsure", path, inner)
    is_doctest = not all(name.isidentifier() for name in names)
    generated = any(ending[: len(group)] == group for ending in endings for group in outline.open)
    return Located("unsure", path) if is_doctest or generated else outline.missing(path)


def _definitions(body: Node, outer: Names = ()) -> Iterator[Definition]:
    for node in parts(body):
        if node.type == "attribute_item":
            continue
        own = [*_attributes_of(node), node]
        name = text(field(node, "name"))
        if node.type == "impl_item":
            yield from _implemented(node, outer)
        elif node.type in _CONTAINERS and (inner := field(node, "body")):
            yield Definition((*outer, name), "value", own, [inner])
            yield from _definitions(inner, (*outer, name))
        elif node.type == "use_declaration":
            yield from _imported(parts(node)[-1], _attributes_of(node), outer)
        elif node.type in ("function_item", "function_signature_item"):
            yield Definition((*outer, name), "function", own)
        elif name:
            yield Definition((*outer, name), "value", own)
        elif node.type == "inner_attribute_item":
            yield Definition(outer, "value", own)
        else:  # A macro such as `lazy_static!` may define any name that it mentions.
            words = nodes.tokens([node])
            defined = {word for before, word in pairwise(words) if before in _DEFINING}
            yield from (Definition((*outer, word), "value", own) for word in sorted(defined))


def _implemented(impl: Node, outer: Names) -> Iterator[Definition]:
    """Each member carries the head of its own `impl`, so that another `impl` of the type does not touch it."""
    written = nodes.tokens(filter(None, [field(field(impl, "type"), "type") or field(impl, "type")]))
    owner = (*outer, *written[-1:])
    if body := field(impl, "body"):
        head = [child for child in impl.children if child != body and not nodes.is_comment(child)]
        for member in _definitions(body, owner):
            yield member._replace(nodes=[*_attributes_of(impl), *head, *member.nodes])


def _imported(node: Node, path: list[Node], outer: Names) -> Iterator[Definition]:
    """A `use` of several names is cut down to each, so that importing something else touches nothing."""
    if node.type in ("scoped_use_list", "use_list"):
        prefix = _words(field(node, "path"))
        for each in parts(field(node, "list") or node):
            yield from _imported(each, [*path, *prefix], outer)
    else:
        words = [*path, *(each for each in _words(node) if each.type != "self" or not path)]
        yield Definition((*outer, text(words[-1])), "wildcard" if node.type == "use_wildcard" else "value", words)


def _words(node: Node | None) -> list[Node]:
    leaves = [each for each in nodes.walk(node) if not each.child_count] if node else []
    return [each for each in leaves if not nodes.is_comment(each)] or ([node] if node else [])


def _configured_out(attribute: Node) -> Idle | None:
    code = [token for each in parts(attribute, "attribute") for token in code_of(each)]
    if code[:2] != ["cfg", "("]:
        return None
    condition = code[2:-1]
    # Features may be on by default, and other platforms exist.
    options = {"".join(condition[at - 1 : at + 2]) for at, token in enumerate(condition) if token == "="}
    return idle_under(text(attribute), partial(_holds, condition), _USUAL, {*options, "test", "windows", "miri"})


def _holds(condition: Code, flags: Collection[str]) -> bool:
    if condition[1:2] != ["("]:
        return "".join(condition) in (*flags, "true")
    inner = [_holds(each, flags) for each in split(condition[2:-1], ",") if each]
    return {"all": all(inner), "any": any(inner), "not": not any(inner)}.get(condition[0], True)


PARSER = TreeParser(_Reader, find, _definitions, "rust")
