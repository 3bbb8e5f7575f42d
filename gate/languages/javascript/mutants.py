"""Small wrong versions of a JavaScript or TypeScript file. They keep to declared types, which ts-jest checks."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from gate.languages.javascript import FUNCTIONS
from gate.languages.mutants import SWAPS, Edit
from gate.languages.trees import nodes
from gate.languages.trees.mutants import TreeMutator, joins_text, replaced
from gate.languages.trees.nodes import field, parts, text

_TIDYING = {"trim", "trimStart", "trimEnd", "toLowerCase", "toUpperCase", "sort", "toSorted", "reverse", "toReversed"}
_CHATTER = re.compile(r"(?:console|(?:this\.)?#?_?log(?:ger)?)\.\w+|require|import|assert(?:\.\w+)?|\w*Error")
_TYPES = ("type_annotation", "type_arguments", "type_parameters", "type_alias_declaration", "interface_declaration")
_LITERALS = ("true", "false", "number", "string", "null", "undefined")
_OF_ANY_TYPE = ("identifier", "call_expression", "member_expression", "subscript_expression", "await_expression")
_WRONG_RESULTS = {"number": ("0", "-(@)"), "string": ('""',), "boolean": ("!(@)",), "array": ("[]",), "void": ()}


class ScriptMutator(TreeMutator):
    FUNCTIONS = (*FUNCTIONS, "function_declaration", "generator_function_declaration", "method_definition")
    SWAPS = SWAPS | {"===": "!==", "!==": "===", "**": "*", "??": "&&"}

    def inside(self, node: Node) -> list[Node]:
        if node.type in ("throw_statement", "decorator", *_TYPES) or _is_chatter(node):
            return []
        if node.type == "expression_statement" and nodes.is_string(parts(node)[0]):  # "use strict"
            return []
        if node.type in ("as_expression", "satisfies_expression"):
            return parts(node)[:1]
        return parts(node)

    def edits(self, path: str, node: Node) -> Iterator[Edit]:
        parent, inner = node.parent, next(iter(parts(node)), None)
        assert parent is not None
        is_arrows = parent.type == "arrow_function" and node == field(parent, "body") and node.type != "statement_block"
        if is_arrows or parent.type in ("return_statement", "yield_expression"):
            yield from (replaced("result", node, each) for each in self._wrong_results(path, node))
        if node.type in ("if_statement", "ternary_expression") and (condition := field(node, "condition")):
            yield replaced("condition", condition, "(!@)" if node.type == "if_statement" else "!(@)")
        elif node.type == "throw_statement" or (node.type == "expression_statement" and inner and _has_effect(inner)):
            yield replaced("statement", node, "void 0;")
        elif node.type == "update_expression" and parent.type != "for_statement":
            if operator := field(node, "operator"):
                yield replaced("operator", operator, "--" if operator.type == "++" else "++")
        elif node.type == "call_expression" and not parts(field(node, "arguments")):
            callee = field(node, "function")
            if text(field(callee, "property")) in _TIDYING and (owner := field(callee, "object")):
                breaks = text(node).count("\n") - text(owner).count("\n")
                yield Edit("call", owner.end_byte, node.end_byte, b"\n" * breaks)

    def _wrong_results(self, path: str, result: Node) -> tuple[str, ...]:
        """What to return in its place. Never `undefined`: that would let `toBeDefined()` pass for a check."""
        if result.type in _LITERALS:
            return ()
        if (known := _type_of(result, self._declared_type(result))) in _WRONG_RESULTS:
            return _WRONG_RESULTS[known]
        wrong: tuple[str, ...] = ("0", "!(@)")
        if result.type == "object":
            wrong = ("({})",)
        elif result.type in _OF_ANY_TYPE:
            # An empty string or array reaches an assertion that a number would only crash.
            wrong += ("(@).slice(0, 0)",)
        is_typed = path.endswith(("ts", "tsx"))
        return tuple(f"{each} as never" if is_typed else each for each in wrong)

    def _declared_type(self, result: Node) -> str:
        function = self.function_around(result)
        written = text(field(function, "return_type")).lstrip(": ")
        if function and function.children[0].type == "async":
            written = re.sub(r"^Promise<(.*)>$", r"\1", written)
        return "array" if re.fullmatch(r"[\w. ]+\[\]|(?:Readonly)?Array<[^|]*>", written) else written


def _type_of(result: Node, declared: str) -> str:
    operator = text(field(result, "operator"))
    if declared in _WRONG_RESULTS:
        return declared
    if result.type == "template_string" or (operator == "+" and joins_text(result)):
        return "string"
    if operator in ("!", "<", "<=", ">", ">=", "==", "!=", "===", "!==", "in", "instanceof"):
        return "boolean"
    if operator in ("-", "*", "/", "%", "**"):
        return "number"
    return "array" if result.type == "array" else ""


def _is_chatter(node: Node) -> bool:
    callee = field(node, "function") or field(node, "constructor")
    return callee is not None and _CHATTER.fullmatch(text(callee)) is not None


def _has_effect(expression: Node) -> bool:
    """Whether to try the code without this statement. Without its call to `super`, a constructor only crashes."""
    if expression.type == "assignment_expression":
        return parts(expression)[0].type in ("member_expression", "subscript_expression")
    is_call = expression.type == "call_expression" and text(field(expression, "function")) != "super"
    return is_call or expression.type == "await_expression" or text(field(expression, "operator")) == "delete"


MUTATOR = ScriptMutator()
