"""JavaScript and TypeScript: Jest, Vitest, Playwright, Mocha and node:test."""

import re
from collections import defaultdict
from collections.abc import Iterator

from tree_sitter import Node

from gate.languages.checks import Bodies
from gate.languages.javascript.tests import FUNCTIONS, ScriptReader
from gate.languages.model import Located, Names, Outline
from gate.languages.trees import nodes
from gate.languages.trees.definitions import Definition, TreeModule
from gate.languages.trees.nodes import field, parts, text
from gate.languages.trees.reader import ANY_TEXT


def parse(path: str, content: bytes) -> Node:
    if path.endswith("ts"):
        return nodes.parse("typescript", content)
    return nodes.parse("tsx" if path.endswith(".tsx") else "javascript", content)


def outline(path: str, content: bytes) -> Outline:
    return ScriptReader(parse(path, content)).outline()


def bodies(path: str, content: bytes, settings: object) -> Bodies:
    return ScriptReader(parse(path, content), path).bodies()


def module(path: str, content: bytes) -> TreeModule:
    return TreeModule(parse(path, content), _definitions)


def find(path: str, outline: Outline, names: Names, param: str | None, settings: object) -> Located:
    """Some runners report the whole chain of describe blocks, and some only its end."""
    title = _flat(names if param is None else (*names[:-1], f"{names[-1]}[{param}]"))
    whole, endings = outline.index(_titles)
    if found := whole.get(title) or endings.get(title):
        return outline.located("present", path, found)
    if found := [each for each, template in outline.templates.items() if _fills(template, title)]:
        # Of the templates that fit, the one with the most text of its own is the likeliest.
        lengths = {each: len("".join(outline.templates[each]).replace(ANY_TEXT, "")) for each in found}
        return outline.located("unsure", path, [each for each in found if lengths[each] == max(lengths.values())])
    for group, marks in reversed(outline.open.items()):
        template = outline.templates.get(group) or group
        if _fills((*template, ANY_TEXT), title):
            return Located("unsure", path, None, marks)
    return outline.missing(path)


def _titles(outline: Outline) -> tuple[dict[str, list[Names]], dict[str, list[Names]]]:
    whole, endings = defaultdict(list), defaultdict(list)
    for names in (*outline.groups, *outline.tests):
        whole[_flat(names)].append(names)
        for start in range(1, len(names)):
            endings[_flat(names[start:])].append(names)
    return whole, endings


def _flat(names: Names) -> str:
    """Runners join titles with a space, or with one of two arrows."""
    return " ".join(re.sub(" [>\u203a](?= )", "", " ".join(names)).split())


def _fills(template: tuple[str, ...], title: str) -> bool:
    """Whether a title is what a chain such as `cart`, `adds %i and $b` may become, or the end of that."""
    for start in range(len(template)):
        pieces = [_flat((each,)) for each in " ".join(template[start:]).split(ANY_TEXT)]
        if (start == 0 or any(pieces)) and _holds_in_order(title, pieces):
            return True
    return False


def _holds_in_order(title: str, pieces: list[str]) -> bool:
    if len(pieces) == 1:
        return title == pieces[0]
    at = 0
    for piece in pieces[:-1]:
        if (at := title.find(piece, at)) < 0:
            return False
        at += len(piece)
    return title.startswith(pieces[0]) and title[at:].endswith(pieces[-1])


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
