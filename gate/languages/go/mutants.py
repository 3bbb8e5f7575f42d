"""Small wrong versions of a Go file. Go refuses a variable or an import that is unused, so no edit deletes code."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from gate.languages.go import FUNCTIONS
from gate.languages.mutants import Edit
from gate.languages.trees.mutants import TreeMutator, replaced
from gate.languages.trees.nodes import field, parts, text

_CHATTER = re.compile(r"panic|errors\.New|fmt\.(?:Errorf|Print\w*)|(?:.*\.)?(?:s?log|[lL]ogger)\.\w+")
# Without one of these, a test hangs or races. Neither shows what it checks.
_SYNCHRONIZING = re.compile(r"close|.*\.(?:R?Lock|R?Unlock|Done|Wait)")
_TIDYING = re.compile(r"(strings|bytes)\.(?:TrimSpace|ToLower|ToUpper)")
_NUMBER = re.compile(r"u?int\d*|float\d+|byte|rune|time\.Duration")
_LITERALS = ("true", "false", "nil", "int_literal", "float_literal", "interpreted_string_literal", "raw_string_literal")
_STATEMENT_LISTS = ("block", "statement_list")


class GoMutator(TreeMutator):
    FUNCTIONS = (*FUNCTIONS, "func_literal")

    def inside(self, node: Node) -> list[Node]:
        if node.type.endswith("_type") or node.type == "type_declaration" or _CHATTER.fullmatch(_callee(node)):
            return []
        return parts(node)

    def edits(self, path: str, node: Node) -> Iterator[Edit]:
        stands_alone = node.parent is not None and node.parent.type in _STATEMENT_LISTS
        if node.type == "if_statement" and (condition := field(node, "condition")):
            yield replaced("condition", condition, "!(@)")
        elif node.type == "return_statement":
            results, types = [each for listed in parts(node) for each in parts(listed)], self._result_types(node)
            for result, written in zip(results, types, strict=True) if len(results) == len(types) else ():
                if result.type not in _LITERALS:
                    yield from (replaced("result", result, each) for each in _wrong_results(written))
        elif node.type in ("inc_statement", "dec_statement") and stands_alone:
            yield replaced("operator", node.children[-1], "--" if node.type == "inc_statement" else "++")
        elif stands_alone and _has_effect(node):
            yield replaced("statement", node, "if false { @ }")
        elif (tidying := _TIDYING.fullmatch(_callee(node))) and (callee := field(node, "function")):
            yield replaced("call", callee, f"{tidying[1]}.Clone")

    def _result_types(self, statement: Node) -> list[str]:
        result = field(self.function_around(statement), "result")
        if result is None or result.type != "parameter_list":
            return [text(result)] if result else []
        types = []
        for each in parts(result):  # `(a, b int)` declares two.
            types += [text(field(each, "type"))] * (len(each.children_by_field_name("name")) or 1)
        return types


def _wrong_results(type_name: str) -> tuple[str, ...]:
    if type_name == "bool":
        return ("!(@)",)
    if _NUMBER.fullmatch(type_name):
        return ("0 * (@)", "(@) + 1")
    if type_name == "string" or type_name.startswith("[]"):
        return ("(@)[:0]",)
    return () if re.search(r"[\n@]", type_name) else (f"func({type_name}) (zero {type_name}) {{ return }}(@)",)


def _has_effect(statement: Node) -> bool:
    if statement.type == "assignment_statement":
        return text(field(statement, "left")) != "_"
    callee = _callee(parts(statement)[0]) if statement.type in ("expression_statement", "defer_statement") else ""
    # A function may end in a panic instead of a return.
    return callee not in ("", "panic") and not _SYNCHRONIZING.fullmatch(callee)


def _callee(node: Node) -> str:
    return text(field(node, "function")) if node.type == "call_expression" else ""


MUTATOR = GoMutator()
