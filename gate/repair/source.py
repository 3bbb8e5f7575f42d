"""A Python file that takes small edits in its own style: its encoding, line ends, indentation and quotes."""

from __future__ import annotations

import ast
import io
import re
import sys
import textwrap
import tokenize
import warnings
from collections.abc import Iterator, Sequence

from gate.testid import parse_id

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Import = ast.Import | ast.ImportFrom


class Unwritable(Exception):
    """This patch cannot be written, as when the test is inherited or generated, and so has no `def` in its file."""


class Source:
    """A Python file under edit. Each edit parses it again, so look a node up anew after one."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self._encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
        text = content.decode(self._encoding)
        self._line_end = "\r\n" if "\r\n" in text else "\n"
        self._quote = "'" if text.count("'") > text.replace('"""', "").count('"') else '"'
        self._lines = io.StringIO(text, newline="").readlines()
        self.replace(0, 0, [])
        blocks = (node for node in self.tree.body if isinstance(node, Definition))
        self._step = next(filter(None, (self.indent(node.body[0]) for node in blocks)), "    ")

    @property
    def content(self) -> bytes:
        return "".join(self._lines).encode(self._encoding)

    def find(self, test: str) -> tuple[ast.ClassDef | None, Function]:
        """A test's class and function."""
        owner: ast.ClassDef | None = None
        for name in parse_id(test).names:
            node = defined(owner or self.tree, name)
            if isinstance(node, Function):
                return owner, node
            if node is None:
                break
            owner = node
        raise Unwritable

    def indent(self, node: ast.stmt) -> str:
        line = self._lines[node.lineno - 1]
        return line[: len(line) - len(line.lstrip())]

    def text(self, node: ast.AST) -> str:
        """A node as it is written, with its later lines moved left as far as its first."""
        text = ast.get_source_segment("".join(self._lines), node, padded=True) or ""
        return textwrap.dedent(text.replace("\r\n", "\n"))

    def styled(self, code: str) -> str:
        """Our own code, which has four spaces and any quotes, as this file would have it."""
        code = re.sub(r"""(["'])([^"'\n]*)\1""", lambda found: f"{self._quote}{found[2]}{self._quote}", code)
        return re.sub(r"(?m)^(    )+", lambda found: self._step * (len(found[0]) // 4), code)

    def replace(self, start: int, end: int, code: Sequence[str], indent: str = "") -> None:
        """Put these pieces of code in place of the lines from `start`, counted from 0, up to `end`."""
        lines = [line for each in code for line in each.split("\n")]
        self._lines[start:end] = [(line and indent + line) + self._line_end for line in lines]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.tree = ast.parse("".join(self._lines))

    def rewrite(self, node: ast.stmt | ast.expr, code: str) -> None:
        """Put code in a node's place, and keep the rest of its lines, such as a comment."""
        assert node.end_lineno
        before = self._lines[node.lineno - 1].encode()[: node.col_offset].decode()
        after = self._lines[node.end_lineno - 1].encode()[node.end_col_offset :].decode().rstrip("\r\n")
        self.replace(node.lineno - 1, node.end_lineno, [before + code + after])

    def above(self, node: ast.stmt, code: Sequence[str]) -> None:
        """Add code above a statement, and above its decorators and comments."""
        at = min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1
        while at and self._lines[at - 1].lstrip().startswith("#"):
            at -= 1
        self.replace(at, at, code, self.indent(node))

    def begin(self, function: Function, code: Sequence[str]) -> None:
        """Make this the first thing that a function does."""
        first = body_of(function)[0]
        if self._lines[first.lineno - 1].encode()[: first.col_offset].strip():  # As in `def test(): assert x`.
            raise Unwritable
        self.above(first, code)

    def ask_for(self, test: str, fixture: str) -> None:
        """Give a test one more parameter."""
        function = self.find(test)[1]
        if fixture in parameters_of(function):
            return
        if required := function.args.args[: len(function.args.args) - len(function.args.defaults)]:
            row, column = required[-1].end_lineno or 0, required[-1].end_col_offset
            added = f", {fixture}"
        else:
            row, column = function.lineno, self._lines[function.lineno - 1].encode().index(b"(") + 1
            added = f"{fixture}, " if function.args.args else fixture
        line = self._lines[row - 1].rstrip("\r\n").encode()
        self.replace(row - 1, row, [line[:column].decode() + added + line[column:].decode()])

    def imported(self) -> Iterator[tuple[str, str]]:
        """Each name that the file imports, and the dotted name that it stands for."""
        for node in self.tree.body:
            if isinstance(node, Import):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) and node.module else ""
                yield from ((each.asname or each.name, prefix + each.name) for each in node.names)

    def spell(self, module: str, path: str = "") -> str:
        """An expression such as `shop.till.RATE` in this file's terms. The module is imported if need be."""
        wanted = module + path
        for name, meaning in sorted(self.imported(), key=lambda pair: -len(pair[1])):
            is_enough = len(meaning) >= len(module)  # `import shop` may not import `shop.till`.
            if is_enough and re.match(rf"{re.escape(meaning)}\b", wanted):
                return name + wanted.removeprefix(meaning)
            package, _, last = meaning.rpartition(".")
            if module.startswith(f"{package}.") and re.match(rf"\.{re.escape(last)}\b", path):  # It is exported there.
                return name + path.removeprefix(f".{last}")
        package, _, name = module.rpartition(".")
        is_taken = any(getattr(node, "id", None) == name for node in ast.walk(self.tree))
        if package and not is_taken:
            self.add_import(f"from {package} import {name}", module)
            return name + path
        self.add_import(f"import {module}", module)
        return wanted

    def add_import(self, statement: str, module: str) -> None:
        """Add it among the imports of its kind: the standard library's come first, and then the others."""
        imports = [node for node in self.tree.body if isinstance(node, Import)]
        future = [node for node in imports if _module_of(node) == "__future__"]
        alike = [node for node in imports if _is_standard(_module_of(node)) == _is_standard(module)]
        alike = [node for node in alike if node not in future]
        rank = statement.startswith("from "), module
        if later := [node for node in alike if (isinstance(node, ast.ImportFrom), _module_of(node)) > rank]:
            self.replace(later[0].lineno - 1, later[0].lineno - 1, [statement])
        elif earlier := alike or (future if _is_standard(module) else imports):
            end = earlier[-1].end_lineno or 0
            self.replace(end, end, [statement] if alike else ["", statement])
        elif imports:
            self.replace(imports[0].lineno - 1, imports[0].lineno - 1, [statement, ""])
        else:
            self.above(body_of(self.tree)[0], [statement, "", ""])


def defined(owner: ast.Module | ast.ClassDef, name: str) -> Definition | None:
    return next((node for node in owner.body[::-1] if isinstance(node, Definition) and node.name == name), None)


def body_of(node: ast.Module | Definition) -> list[ast.stmt]:
    """Its statements, without the docstring."""
    return (node.body[1:] if ast.get_docstring(node) is not None else node.body) or node.body


def parameters_of(function: Function) -> list[str]:
    return [each.arg for each in (*function.args.args, *function.args.kwonlyargs)]


def _module_of(node: Import) -> str:
    return (node.module or "") if isinstance(node, ast.ImportFrom) else node.names[0].name


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names
