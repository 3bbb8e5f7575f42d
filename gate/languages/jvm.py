"""Java and Kotlin: JUnit 4 and 5."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from gate.languages import claims
from gate.languages.checks import Idle
from gate.languages.model import Located, Names, Outline
from gate.languages.steps import Loop, Step, Verify
from gate.languages.trees import nodes
from gate.languages.trees.definitions import Definition
from gate.languages.trees.nodes import field, parts, text
from gate.languages.trees.reader import Block, Kind, Reader, Role, Sign, TreeParser, condition_in

_CLASSES = frozenset(
    "class_declaration interface_declaration enum_declaration record_declaration object_declaration".split()
)
_BODIES = ("class_body", "interface_body", "enum_body", "enum_class_body", "enum_body_declarations")
_FUNCTIONS = ("method_declaration", "function_declaration")
_SUPERTYPES = ("superclass", "super_interfaces", "extends_interfaces", "delegation_specifiers")
_TEST = r"\w*Test|TestTemplate|TestFactory|Property|Theory"
_INERT = ("After", "AfterEach", "AfterAll", "AfterClass", "Override", "SuppressWarnings", "JvmStatic")
_RENAMES = r"DisplayName\w*|IndicativeSentencesGeneration|\w+Test|TestTemplate|TestFactory"
_ANNOTATIONS: dict[str, Kind] = {
    "Disabled": "skip",
    "DisabledUntil": "skip",
    "Ignore": "skip",
    "ExpectedToFail": "xfail",
    "Flaky": "retry",
    "FlakyTest": "retry",
    "RepeatedIfExceptionsTest": "retry",
    "Retry": "retry",
    "RetryingTest": "retry",
}
_CONDITIONAL = r"(?:Dis|En)abled(?:On|If|For|In)\w*"
_SUREFIRE = r"Test\w*|\w*(?:Tests?|TestCase|IT|Spec)"
_ABORTS = ("TestAbortedException", "AssumptionViolatedException")


class _Reader(Reader):
    FAILS = r"(?:\w+\.)*fail|error"
    CATCHES = r"\b(?:Assertion\w*Error|Error|ComparisonFailure)\b"
    CATCHES_ALL = r"\bThrowable\b"
    NO_TEST = "it has no @Test annotation"

    def block(self, node: Node) -> Block | None:
        if node.type not in _CLASSES and node.type not in _FUNCTIONS:
            return None
        name = text(field(node, "name")).strip("`")
        annotations = list(_annotations(node))
        names = [each for each, _, _ in annotations]
        signs = [sign for annotation in annotations if (sign := _annotation_sign(*annotation))]
        if node.type in _CLASSES:
            makes_tests = any(re.fullmatch(r"Test|RunWith|DisplayName\w+", each) for each in names)
            return Block(node, "group", name, (), signs, open=makes_tests or bool(parts(node, *_SUPERTYPES)))
        role: Role = "helper"
        if _is_junit3(node, name) or any(re.fullmatch(_TEST, each) for each in names):
            role = "test"
        elif name == "setUp" or any(each.startswith("Before") for each in names):
            role = "set-up"
        elif not set(names) <= set(_INERT):  # A project's own annotation may stand for `@Test`.
            role = "maybe-test"
        renamed = any(re.fullmatch(_RENAMES, each) for each in names)
        return Block(node, role, name, parts(node, "block", "function_body"), signs, open=renamed)

    def sign(self, node: Node, around: Block) -> Sign | None:
        if node.type in ("throw_statement", "throw_expression"):
            thrown = next((word for word in nodes.tokens([node]) if word in _ABORTS), None)
            return Sign(node, "skip", f"throw {thrown}", reasons=[node]) if thrown else None
        receiver, name, arguments = nodes.call(node)
        if name in ("assumeTrue", "assumeFalse"):
            return Sign(node, "skip", name, condition_in(arguments, unless=name == "assumeTrue"), arguments)
        if name in ("assumeThat", "assumeNotNull", "assumeNoException"):
            return Sign(node, "skip", name, [[name, *nodes.tokens(arguments)]], arguments)
        if name == "abort" and (receiver.endswith("Assumptions") or (not receiver and self._imports_abort())):
            return Sign(node, "skip", "Assumptions.abort", reasons=arguments)
        return None

    def _imports_abort(self) -> bool:
        imports = parts(self.root, "import_declaration", "import")
        return any(re.search(r"Assumptions\.(?:abort|\*)", text(each)) for each in imports)

    def idle(self, test: Block) -> Idle | None:
        modifiers = _modifiers(test.node)
        if hiding := next((word for word in ("private", "static") if word in modifiers), None):
            return Idle(f"JUnit does not run a {hiding} method")
        if re.search(r"Source\(\w*=?[{\[][}\]]\)", "".join(modifiers)):
            return Idle("its list of parameters is empty")
        owners = [each for each in nodes.upwards(test.node) if each.type == "class_declaration"]
        for owner in owners:
            name, modifiers = text(field(owner, "name")), _modifiers(owner)
            if "abstract" in modifiers:
                return Idle(f"its class {name} is abstract", unless_used=(name,))
            is_inner = "inner" in modifiers if self.path.endswith(".kt") else "static" not in modifiers
            if owner != owners[-1] and is_inner and "Nested" not in modifiers:
                is_jupiter = "jupiter" in text(self.root)  # Other runners have their own rules.
                return Idle(f"its inner class {name} has no @Nested", is_jupiter, (name,))
        if re.search(r"(?:^|/)src/main/", self.path):
            return Idle("it is no longer among the test sources")
        if owners and not re.fullmatch(_SUREFIRE, name := text(field(owners[-1], "name"))):
            # Gradle goes by annotations alone.
            return Idle(f"Maven does not run a class named {name}", certain=False, unless_used=(name,))
        return None

    def expects_failure(self, test: Block) -> bool:
        return bool(re.search(r"expected\w*=\{?(?:AssertionError|Throwable)", "".join(_modifiers(test.node))))

    def declared(self, test: Block) -> Iterator[Step]:
        modifiers = "".join(_modifiers(test.node))
        if expected := re.search(r"expected(?:Exceptions)?=\{?([\w.]+?)(?:\.|::)class", modifiers):
            yield Verify(nodes.line(test.node), f"expected = {expected[1]}", claims.raises([expected[1]]))
        if "Source(" in modifiers:
            yield Loop(None)


def _is_junit3(method: Node, name: str) -> bool:
    """JUnit 3 runs the methods named `test...` of a class that extends its `TestCase`, perhaps through others."""
    owner = method.parent.parent if method.parent else None
    is_private = "private" in _modifiers(method)
    takes_arguments = parts(field(method, "parameters")) or any(map(parts, parts(method, "function_value_parameters")))
    return name.startswith("test") and bool(parts(owner, *_SUPERTYPES)) and not is_private and not takes_arguments


def _annotations(declaration: Node) -> Iterator[tuple[str, Node, list[Node]]]:
    """The annotations on a class or a method: the name of each, its node and its arguments."""
    found = [each for group in parts(declaration, "modifiers") for each in parts(group)]
    # Kotlin's grammar may take the annotations of a top-level class for an expression that comes before it.
    before = declaration.prev_named_sibling
    while before and before.type == "annotated_expression":
        found += parts(before)
        before = next(iter(parts(before, "annotated_expression")), None)
    for node in found:
        if node.type.endswith("annotation") and (name := re.match(r"@(?:\w+[.:])*(\w+)", text(node))):
            lists = (each for each in nodes.walk(node) if each.type in ("annotation_argument_list", "value_arguments"))
            arguments = parts(next(lists, None))
            if not arguments and (after := node.next_named_sibling) and after.type == "parenthesized_expression":
                arguments = parts(after)
            yield name[1], node, arguments


def _annotation_sign(name: str, node: Node, arguments: list[Node]) -> Sign | None:
    if name in _ANNOTATIONS:
        return Sign(node, _ANNOTATIONS[name], f"@{name}", reasons=arguments)
    if re.fullmatch(_CONDITIONAL, name):
        setting = nodes.tokens(each for each in arguments if nodes.first_name(each) != "disabledReason")
        return Sign(node, "skip", f"@{name}", [[name, *setting]], arguments)
    if name == "Test" and any(nodes.tokens([each]) == ["enabled", "=", "false"] for each in arguments):
        return Sign(node, "skip", "@Test(enabled = false)")
    return None


def find(path: str, outline: Outline, names: Names, param: str | None, settings: object) -> Located:
    *classes, last = names
    outer = tuple(name for each in classes for name in each.rpartition(".")[2].split("$"))
    method = re.sub(r"\s*\(.*", "", last)  # Reports add the types of its parameters.
    for wanted in ((*outer, last), (*outer, method)):
        if found := outline.by_ending(tuple).get(wanted):
            return outline.located("present", path, found)
    for group, marks in outline.open.items():
        if group in outline.groups and group[len(group) - len(outer) :] == outer:  # It may inherit the test.
            return Located("unsure", path, None, marks)
    renamed = any(group not in outline.groups for group in outline.open)
    if any(each[-1] == method for each in outline.helpers) or (renamed and not re.fullmatch(r"[a-z_]\w*", method)):
        return Located("unsure", path)
    return outline.missing(path)


def _definitions(body: Node, outer: Names = ()) -> Iterator[Definition]:
    for node in parts(body):
        name = text(field(node, "name")).strip("`")
        if node.type in _CLASSES or node.type == "companion_object":
            names = outer if node.type == "companion_object" else (*outer, name)
            bodies = parts(node, *_BODIES)
            constants = [each for inner in bodies for each in parts(inner, "enum_constant", "enum_entry")]
            if node.type != "companion_object":
                yield Definition(names, "value", [node, *constants], bodies)
            for inner in bodies:
                yield from _definitions(inner, names)
        elif node.type in _BODIES:
            yield from _definitions(node, outer)
        elif node.type in _FUNCTIONS or "constructor" in node.type:
            # A Kotlin extension, `fun Cart.total()`, is named like a method.
            before = [each for each in parts(node, "user_type") if text(each.next_sibling) == "."]
            yield Definition((*outer, *map(nodes.first_name, before), name or "constructor"), "function", [node])
        elif node.type in ("import", "import_declaration"):
            name = nodes.tokens([node])[-1]
            yield Definition((name,), "wildcard" if name == "*" else "value", [node])
        elif node.type.startswith("package_"):
            yield Definition((), "value", [node])
        elif variables := parts(node, "variable_declarator", "variable_declaration"):
            yield from (Definition((*outer, nodes.first_name(each)), "value", [node]) for each in variables)
        elif node.type in ("type_alias", "annotation_type_declaration"):
            yield Definition((*outer, name or text(field(node, "type"))), "value", [node])
        elif node.type in ("annotated_expression", "file_annotation"):
            yield Definition(outer, "value", [node])
        elif node.type not in ("enum_constant", "enum_entry"):
            yield Definition(outer, "statement", [node])


def _modifiers(declaration: Node) -> list[str]:
    return nodes.tokens(parts(declaration, "modifiers"))


PARSER = TreeParser(_Reader, find, _definitions, "java", {".kt": "kotlin"})
