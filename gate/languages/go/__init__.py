"""Go: the tests of the `testing` package and of testify's suites, and a file's definitions."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property, lru_cache, partial

from tree_sitter import Node

from gate.languages import claims
from gate.languages.catalog import GO_TEST_NAME
from gate.languages.checks import Claim, Idle
from gate.languages.model import Located, Names, Outline
from gate.languages.steps import Step, Verify
from gate.languages.trees import nodes
from gate.languages.trees.definitions import Definition, is_directive
from gate.languages.trees.lowering import term
from gate.languages.trees.nodes import field, parts, text
from gate.languages.trees.reader import Block, Reader, Sign, TreeParser, idle_under

FUNCTIONS = ("function_declaration", "method_declaration")

_USUAL = ("linux", "unix", "amd64", "cgo", "gc")
_PLATFORMS = frozenset(
    "aix android darwin dragonfly freebsd illumos ios js netbsd openbsd plan9 solaris wasip1 windows zos "
    "386 arm arm64 loong64 mips mips64 mips64le mipsle ppc64 ppc64le riscv64 s390x wasm".split()
)
_SKIPS = ("Skip", "Skipf", "SkipNow")
_ASSERTIONS = ("assert", "require", "is", "qt")


class _Reader(Reader):
    FAILS = r"(?:\w+\.)+(?:Fatal(?:f|ln)?|Fail(?:f|Now|Nowf)?)|(?!assert\.|require\.)(?:\w+\.)+Errorf?|panic"

    def __init__(self, root: Node, path: str = "") -> None:
        super().__init__(root, path)
        self._handles = {"t", "tt", "tb", "c"}  # The names that stand for a running test.
        self._in_test = False  # A benchmark has `Run` too, and a helper's subtests belong to whatever calls it.

    def block(self, node: Node) -> Block | None:
        if node.type == "parameter_declaration" and re.search(r"\btesting\.[TBF]+$", text(node)):
            self._handles.add(text(field(node, "name")))
        if node.type in FUNCTIONS:
            name = text(field(node, "name"))
            is_test = bool(re.fullmatch(GO_TEST_NAME, name)) and name != "TestMain"
            if name.startswith("Example"):  # One with no expected output is compiled, but never run.
                is_test = is_test and bool(re.search(r"(?i)(?://|/\*)\s*(?:unordered )?output:", text(node)))
            self._in_test = is_test
            is_fuzz = name.startswith("Fuzz")  # It has a subtest for each seed.
            return Block(node, "test" if is_test else "helper", name, parts(node, "block"), open=is_fuzz)
        receiver, method, arguments = nodes.call(node)
        if method == "Run" and len(arguments) == 2 and (receiver in self._handles or receiver in ("s", "suite")):
            title = nodes.string(arguments[0])
            if title and self._in_test:
                return Block(node, "test", title, arguments[1:], open=arguments[1].type != "func_literal")
        return None

    def sign(self, node: Node, around: Block) -> Sign | None:
        receiver, method, arguments = nodes.call(node)
        if method in _SKIPS and self.is_handle(receiver):
            return Sign(node, "skip", f"{receiver}.{method}", reasons=arguments)
        return None

    def callee(self, node: Node) -> str | None:
        return nodes.call(node)[1]

    def opens(self, node: Node, around: Block) -> bool:
        receiver, method, arguments = nodes.call(node)
        if around.role != "test" or not arguments or receiver in _ASSERTIONS:
            return False
        return method == "Run" or any(self.is_handle(text(each)) for each in arguments)

    def is_handle(self, name: str) -> bool:
        return name in self._handles or name.endswith((".T()", ".t", ".T"))

    def idle(self, test: Block) -> Idle | None:
        return self._file_idle or self.unreached(test.node)

    def no_test(self, function: Block) -> Idle:
        if function.name.startswith("Example"):
            return Idle("an example with no `// Output:` comment is not run")
        return Idle(f"`go test` does not run a function named {function.name}", unless_used=(function.name,))

    def declared(self, test: Block) -> Iterator[Step]:
        if test.name.startswith("Example"):
            yield Verify(nodes.line(test.node), "// Output:", Claim())

    @cached_property
    def _file_idle(self) -> Idle | None:
        *folders, name = self.path.split("/")
        if not name.endswith("_test.go") or name.startswith(("_", ".")):
            return Idle(f"`go test` does not look for tests in a file named {name}")
        if folder := next((each for each in folders if each == "testdata" or each.startswith(("_", "."))), None):
            return Idle(f"`go test ./...` does not look in a folder named {folder}", certain=folder == "testdata")
        head = re.split(r"(?m)^package\b", text(self.root))[0]
        for line in re.findall(r"(?m)^//go:build .*", head) or re.findall(r"(?m)^// *\+build .*", head):
            holds = partial(_holds, _tokens(line))
            if idle := idle_under(line.strip(), holds, _USUAL, {*_PLATFORMS, "race"}):
                return idle._replace(unless_tagged=not re.search(r"build ignore", line))
        platform = name.removesuffix("_test.go").rpartition("_")
        if platform[1] and platform[2] in _PLATFORMS:
            return Idle(f"a file named {name} is built only for {platform[2]}", certain=False)
        return None


def find(path: str, outline: Outline, names: Names, param: str | None, settings: object) -> Located:
    title = _title(names) + ("" if param is None else f"[{param}]")
    titles = _by_title(outline)
    if title in titles:
        return outline.located("present", path, [titles[title]])
    # A subtest of a table has no declaration of its own, so the test that runs it stands for it.
    start = re.sub(r"#\d+$", "", title)  # Go numbers the subtests that share a title.
    repeated = start in titles
    while start and start not in titles:
        start = start.rpartition("/")[0]
    if not start:
        return outline.missing(path)
    parent = titles[start]
    if repeated or parent in outline.open or not outline.exact:
        method = (title[len(start) + 1 :].partition("/")[0],)  # That of a suite, which `parent` runs.
        return outline.located("unsure", path, [parent, method])
    return outline.missing(path)


@lru_cache(maxsize=64)
def _by_title(outline: Outline) -> dict[str, Names]:
    return {_title(names): names for names in outline.tests}


def _title(names: Names) -> str:
    return re.sub(r"\s", "_", "/".join(names))


def _definitions(root: Node) -> Iterator[Definition]:
    directives: list[Node] = []
    for node in root.named_children:
        if nodes.is_comment(node):
            directives += filter(is_directive, [node])
            continue
        name = text(field(node, "name"))
        if node.type == "package_clause":
            yield Definition((), "value", [*directives, node])
        elif node.type == "method_declaration":
            receiver = next((nodes.first_name(field(each, "type")) for each in parts(field(node, "receiver"))), "")
            yield Definition((receiver, name), "function", [*directives, node])
        elif node.type == "function_declaration":
            yield Definition((name,), "statement" if name == "init" else "function", [*directives, node])
        else:
            yield from _declared(node, directives)
        directives = []


def _declared(declaration: Node, directives: list[Node]) -> Iterator[Definition]:
    specs = [spec for each in parts(declaration) for spec in (parts(each) if each.type.endswith("_list") else [each])]
    for index, spec in enumerate(specs):
        if spec.type == "import_spec":
            path = re.sub(r"[./]v\d+$", "", text(field(spec, "path"))[1:-1])
            name = text(field(spec, "name")) or re.sub(r".*/(?:go-)?|[-.]go$", "", path)
            yield Definition((name,), "wildcard" if name == "." else "value", [spec])
            continue
        # A constant that counts with `iota`, or repeats the one before it, depends on its place in the list.
        counted = spec.type == "const_spec" and (not field(spec, "value") or "iota" in nodes.tokens([spec]))
        for each in spec.children_by_field_name("name"):
            if each.is_named:
                yield Definition((text(each),), "value", [*directives, *(specs[:index] if counted else ()), spec])


def is_built(constraint: str, tags: Collection[str]) -> bool:
    """Whether a file with this `//go:build` line is built on Linux by a command that sets these tags."""
    return _holds(_tokens(constraint), {*_USUAL, *tags})


def _tokens(constraint: str) -> list[str]:
    """The tokens of a build constraint. In the older `// +build`, a space is "or" and a comma is "and"."""
    directive, _, rest = constraint.partition("build ")
    if "+" in directive:
        rest = "||".join(rest.split()).replace(",", "&&")
    return re.findall(r"&&|\|\||[!()]|[\w.]+", rest)


def _holds(constraint: list[str], tags: Collection[str]) -> bool:
    def value(token: str) -> str:
        is_set = token in tags or token.startswith("go1.")
        return token if token[0] in "&|!()" else str(is_set).lower()

    is_for_older_go = "".join(constraint).startswith("!go1.")  # Such a test still runs there.
    return is_for_older_go or claims.truth(term([value(token) for token in constraint])) is not False


PARSER = TreeParser(_Reader, find, _definitions, "go")
