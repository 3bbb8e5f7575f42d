"""What a `conftest.py` does to the tests: which it adds or ignores, and how it keeps them from running or failing."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from gate.languages.python.syntax import parse

IGNORE_LISTS = ("collect_ignore", "collect_ignore_glob")
# A path that is put together from plain names, and perhaps from the conftest's own folder.
_JOINED = (
    r"(?:str\()?(?:pathlib\.)?Path\(__file__\)\.parent(?: / '[^']*')+\)?"
    r"|os\.path\.join\((?:os\.path\.dirname\(__file__\)|'[^']*')(?:, '[^']*')+\)"
)
_WORTH_PARSING = r"def pytest_|[sS]kip|xfail|flaky|PYTEST_ADDOPTS|[eE]xit"
_SKIPS = {
    **dict.fromkeys(("skip", "skipif", "importorskip", "SkipTest"), "skips tests"),
    "xfail": "expects tests to fail",
    "flaky": "reruns tests that fail",
}
ALWAYS_PASSES = "ends the run with exit code 0, whatever the tests do"
_SETS_STATUS = "sets the run's exit status"
_EXITS_0 = (
    r"(?:sys\.|os\.)?_?(?:exit|quit)\((?:0|None|False|os\.EX_OK)?\)|raise SystemExit(?:\((?:0|None|False)?\))?"
    r"|pytest\.exit\((?:.*, |returncode=)(?:returncode=)?(?:0|\S*ExitCode\.OK)(?:, .*)?\)"
    r"|atexit\.register\((?:os\._exit, 0|lambda: os\._exit\(0\))\)|\w+\.exitstatus = (?:0|\S*ExitCode\.OK)"
)
_DROPS = "drops tests"
_REWRITES = "rewrites the outcome of tests"
_ASSIGNED = {
    **dict.fromkeys(("outcome", "wasxfail", "excinfo"), _REWRITES),
    **dict.fromkeys(("exitstatus", "testsfailed"), _SETS_STATUS),
    **dict.fromkeys(("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "collectonly"), _DROPS),
    "reruns": _SKIPS["flaky"],
}
_REPLACES_THE_CALL = ("pytest_pyfunc_call", "pytest_runtest_protocol", "pytest_runtestloop")


class Ignored(NamedTuple):
    """An item of `collect_ignore` or `collect_ignore_glob`."""

    name: str
    value: str  # the path, or the code that computes it
    line: int
    certain: bool  # it is plain text, and is added under no condition


def added_options(text: str) -> list[tuple[str, object]]:
    """The options that its hooks add to those of the configuration file, such as more `python_files`."""
    options: list[tuple[str, object]] = []
    if "addinivalue_line" in text or "pytest_pycollect_makeitem" in text:  # Spares most projects the parse.
        for node in ast.walk(parse(text.encode())[0]):
            match node:
                case ast.Call(ast.Attribute(attr="addinivalue_line"), [ast.Constant(str(name)), ast.Constant(value)]):
                    options.append((name, value))
                case ast.FunctionDef(name="pytest_pycollect_makeitem"):
                    options.append(("python_functions", "*"))
    return options


def ignored_in(conftest: str) -> list[Ignored]:
    if "collect_ignore" not in conftest:
        return []
    module = parse(conftest.encode())[0]
    constants = {
        target.id: statement.value
        for statement in module.body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        if isinstance(target, ast.Name) and target.id not in IGNORE_LISTS
    }
    always = set(_unconditional(module.body))
    found = []
    for node in ast.walk(module):
        match node:
            case (
                ast.Assign([ast.Name(name)], value)
                | ast.AugAssign(ast.Name(name), _, value)
                | ast.AnnAssign(ast.Name(name), _, ast.expr() as value)
                | ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append" | "extend" | "insert"), [*_, value]))
            ) if name in IGNORE_LISTS:
                for text, plain in _items(value, constants):
                    found.append(Ignored(name, text, node.lineno, plain and node in always))
    return found


def _unconditional(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        if isinstance(statement, ast.If) and isinstance(statement.test, ast.Constant):
            yield from _unconditional(statement.body if statement.test.value else statement.orelse)


def _items(value: ast.expr, constants: Mapping[str, ast.expr]) -> Iterator[tuple[str, bool]]:
    pending, unused = [value], dict(constants)
    while pending:
        match node := pending.pop():
            case ast.Constant(str(text)):
                yield text, True
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                pending += items
            case ast.Starred(inner):
                pending.append(inner)
            case ast.BinOp(left, ast.Add(), ast.List() as right):
                pending += [left, right]
            case ast.Name(name) if name in unused:
                pending.append(unused.pop(name))
            case ast.Name(name) if name in IGNORE_LISTS:
                pass
            case _:
                code = ast.unparse(node)
                joined = re.fullmatch(_JOINED, code)
                yield ("/".join(re.findall("'([^']*)'", code)), True) if joined else (code, False)


def interferences(text: str) -> Iterator[tuple[int, str, str]]:
    """The line, the hook or fixture, and what it does. A fixture counts only if every test uses it."""
    if not re.search(_WORTH_PARSING, text):
        return
    for real, alias in re.findall(r"\b(sys|os|pytest|_?exit) as (\w+)", text)[:10]:
        text = re.sub(rf"(?<![\w.]){alias}(?=[.(])", real, text)
    module = parse(text.encode())[0]
    named: dict[str, ast.AST] = {}
    for statement in module.body:
        match statement:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                named[name] = statement
            case ast.Expr(ast.Call(function)) if _last_name(function) in _SKIPS:
                yield statement.lineno, "the file", _SKIPS[_last_name(function)]
    body = _inlined(module.body, named)
    yield from _exits("the file", body, [each for each in body if _runs_on_import(each)])
    for hook in ast.walk(module):
        if isinstance(hook, ast.FunctionDef | ast.AsyncFunctionDef) and _reaches_every_test(hook):
            code = _with_what_it_uses(hook, named)
            body = _inlined(hook.body, named)
            if exits := list(_exits(hook.name, body, body)):
                yield from exits
                code = [node for node in code if _effect(hook, node) != _SETS_STATUS]
            found = {effect: node for node in reversed(code) if (effect := _effect(hook, node))}
            yield from ((getattr(node, "lineno", hook.lineno), hook.name, effect) for effect, node in found.items())
            # A hook that already skips can be given one more test to skip.
            for node in code if found else ():
                if isinstance(node, ast.Constant) and re.fullmatch(r"\S*\b(?:test_|Test)\S+", str(node.value)):
                    yield node.lineno, hook.name, f"singles out {node.value!s}"


def _inlined(body: list[ast.stmt], named: Mapping[str, ast.AST]) -> list[ast.stmt]:
    """The statements, with the body of each of the file's functions in place of a plain call of it."""
    found = []
    for statement in body:
        match statement:
            case ast.Expr(ast.Call(ast.Name(name))) if isinstance(function := named.get(name), ast.FunctionDef):
                found += function.body
            case _:
                found.append(statement)
    return found


def _runs_on_import(statement: ast.stmt) -> bool:
    is_for_a_script = isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)
    return not (is_for_a_script or isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef))


def _exits(name: str, body: list[ast.stmt], code: Sequence[ast.AST]) -> Iterator[tuple[int, str, str]]:
    """Each statement in `code` such as `sys.exit(0)`. Only one that every run of `body` reaches always passes."""
    always = list(takewhile(lambda each: not _may_return(each), _unconditional(body)))
    # A hook such as `pytest_keyboard_interrupt` is itself a condition.
    is_routine = re.search(r"interrupt|internalerror|exception|_pdb|testnode", name) is None
    for node in (each for top in code for each in ast.walk(top) if _exits_0(each)):
        yield getattr(node, "lineno", 1), name, ALWAYS_PASSES if is_routine and node in always else _SETS_STATUS


def _exits_0(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr | ast.Raise | ast.Assign) and bool(re.fullmatch(_EXITS_0, ast.unparse(node)))


def _may_return(statement: ast.stmt) -> bool:
    return _runs_on_import(statement) and any(isinstance(each, ast.Return) for each in ast.walk(statement))


def _reaches_every_test(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    autouse = any("autouse=True" in ast.unparse(each) for each in function.decorator_list)
    return autouse or function.name.startswith("pytest_")


def _with_what_it_uses(hook: ast.AST, named: Mapping[str, ast.AST]) -> list[ast.AST]:
    """The hook's nodes, and those of the file's functions and constants that it names."""
    code, unused = list(ast.walk(hook)), dict(named)
    for node in code:
        if isinstance(node, ast.Name) and node.id in unused:
            code.extend(ast.walk(unused.pop(node.id)))
    return code


def _effect(hook: ast.FunctionDef | ast.AsyncFunctionDef, node: ast.AST) -> str | None:
    match node:
        case ast.Attribute(owner, name) if name in _SKIPS and _last_name(owner) in ("pytest", "mark", "unittest"):
            return _SKIPS[name]
        case ast.Call(ast.Name(name)) | ast.Call(ast.Attribute(attr="add_marker"), [ast.Constant(str(name))]):
            return _SKIPS.get(name)
        case ast.Attribute(owner, name, ast.Store()) if name in _ASSIGNED and _last_name(owner) != "self":
            return _ASSIGNED[name]
        case ast.Assign([ast.Subscript(items) | (ast.Attribute() as items)], value) if _last_name(items) == "items":
            return _DROPS if _is_selective(hook, value) else None
        case ast.Delete([ast.Subscript(items)]) | ast.Call(ast.Attribute(items, "remove" | "pop" | "clear")):
            moves = any(_last_name(each) in ("insert", "append") for each in ast.walk(hook))
            return _DROPS if _last_name(items) == "items" and not moves else None
        case ast.Call(ast.Attribute(attr="pytest_deselected")):
            return _DROPS
        case ast.Call(ast.Attribute(attr="force_result")) if hook.name.startswith(("pytest_runtest", "pytest_pyfunc")):
            return _REWRITES
        case ast.Expr() | ast.Raise() if _exits_0(node):
            return _SETS_STATUS
        case ast.Return(ast.expr() as value) if hook.name == "pytest_ignore_collect":
            return None if ast.unparse(value) in ("None", "False") else _DROPS
        case ast.Return(ast.Constant(0)) if hook.name == "pytest_cmdline_main":
            return ALWAYS_PASSES if node is hook.body[0] else _SETS_STATUS
        case ast.Return(ast.Constant(True)) if hook.name in _REPLACES_THE_CALL:
            code = "".join(map(ast.unparse, hook.body))
            runs_it = re.search(r"\.(?:obj|function)\b|runtest(?:protocol|_protocol)?\(", code)
            return None if runs_it else "passes tests without running them"
        case ast.Try([ast.Expr(ast.Yield()) | ast.Return(ast.Yield()) | ast.Assign(_, ast.Yield()), *_], [handler, *_]):
            raises = any(isinstance(each, ast.Raise) for each in ast.walk(handler))
            return _REWRITES if hook.name.startswith("pytest_") and not raises else None
    return None


def _is_selective(hook: ast.AST, value: ast.expr) -> bool:
    """Whether a new list of items may be shorter than the old. One that is sorted or put together from parts is not."""
    if isinstance(value, ast.Name):
        return not any(_last_name(each) in ("sorted", "sort", "shuffle", "extend") for each in ast.walk(hook))
    if isinstance(value, ast.List):
        return len(value.elts) < 2
    filters = (each for each in ast.walk(value) if getattr(each, "ifs", None) or _last_name(each) == "filter")
    return isinstance(value, ast.Subscript) or (not isinstance(value, ast.BinOp) and any(filters))


def _last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))
