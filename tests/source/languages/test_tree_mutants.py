"""Mutants of JavaScript, TypeScript and Go, and the definitions that executed lines lie in."""

import pytest

from gate.languages.catalog import language_of
from gate.languages.mutants import by_definition, mutants_of, source_of
from gate.ledger import schema

EVERY_LINE = range(10_000)


def changes(path, source, names=("*",), executed=EVERY_LINE):
    found = list(mutants_of(path, source.encode(), names, executed))
    for mutant in found:
        assert not language_of(path).parser.module(path, mutant.source.encode()).unparsed, mutant.source
        assert mutant.source.count("\n") == source.count("\n")
    return [line[2:] for mutant in found for line in mutant.diff if line.startswith("+")]


@pytest.mark.parametrize(
    ("statement", "wanted"),
    [
        ("x = a + b", ["x = a - b"]),
        ("x *= a", ["x += a"]),
        ("x = a !== b || c", ["x = a !== b && c", "x = a === b || c"]),
        ("x = [true, 1.5, 'é']", ["x = [false, 1.5, 'é']", "x = [true, 2.5, 'é']", "x = [true, 1.5, 'é?']"]),
        ("x = a + `${b}`", ["x = a + `${b}?`"]),
        ("if (a) {}", ["if (!(a)) {}"]),
        ("x = a ? b : c", ["x = !(a) ? b : c"]),
        ("return a", ["return 0", "return !(a)", "return (a).slice(0, 0)"]),
        ("return[a]", ["return []"]),
        ("return a < b", ["return a <= b", "return !(a < b)"]),
        ("x = () => ({ a })", ["x = () => 0", "x = () => !(({ a }))"]),
        ("x = a.trim()", ["x = a"]),
        ("x++", ["x--"]),
        ("this.total = a", ["void 0;"]),
        ("throw new Error('no' + a)", ["void 0;"]),
        ("console.log('late', a + 1)", ["void 0;"]),
        ("'use strict'", []),
        ("x = require('a')", []),
    ],
)
def test_what_is_mutated_in_javascript(statement, wanted):
    assert changes("a.js", f"function f() {{\n  {statement}\n}}\n") == wanted


@pytest.mark.parametrize(
    ("head", "statement", "wanted"),
    [
        ("function f(): number", "return a", ["return 0", "return -(a)"]),
        ("async function f(): Promise<string[]>", "return a", ["return []"]),
        ("function f(): Cart", "return { a }", ["return ({}) as never"]),
        ("function f()", "const x: 'a' | 1 = b as 'a'", []),
    ],
)
def test_typescript_keeps_to_its_types(head, statement, wanted):
    assert changes("a.ts", f"{head} {{\n  {statement}\n}}\n") == wanted


@pytest.mark.parametrize(
    ("result", "statement", "wanted"),
    [
        ("", "x := a % b", ["x := a / b"]),
        ("", 'x := a + "b"', ['x := a + "b?"']),
        ("", "x += a", ["x -= a", "if false { x += a }"]),
        ("", "if err := g(); ok {}", ["if err := g(); !(ok) {}"]),
        ("", "for i = a; ok; i++ {}", []),
        ("", "switch { case ok: g() }", ["switch { case ok: if false { g() } }"]),
        ("", "x := strings.TrimSpace(a)", ["x := strings.Clone(a)"]),
        ("", "var x [3]int", []),
        ("", "x := []byte{255, 0x0f}", ["x := []byte{254, 0x0f}", "x := []byte{255, 0x10}"]),
        ("", "defer mu.Unlock()", []),
        ("", 'panic("no")', []),
        ("int", "return a", ["return 0 * (a)", "return (a) + 1"]),
        ("(a, b bool)", "return a, b", ["return !(a), b", "return a, !(b)"]),
        ("([]int, error)", "return a, nil", ["return (a)[:0], nil"]),
        ("(int, error)", "return g()", []),
        ("error", 'return errors.New("no")', ['return func(error) (zero error) { return }(errors.New("no"))']),
    ],
)
def test_what_is_mutated_in_go(result, statement, wanted):
    assert changes("a.go", f"package a\nfunc f() {result} {{\n\t{statement}\n}}\n") == wanted


def test_an_edit_of_several_lines_keeps_the_numbers_of_the_rest():
    assert changes("a.js", "function f() {\n  g(\n    a)\n  return [\n    a\n      .trim(),\n  ]\n}\n")


SCRIPT = """\
const A = 1, B = 5
export class Cart {
  limit = 7
  total() {
    let x = A + this.limit
    x = x * x
  }
  *[Symbol.iterator]() {
    yield null
  }
  #tax = () => {
    return null
  }
}
export const $half = (n) =>
  n / B
export const api = {
  get() {
    return null
  },
}
app.get('/', () => {
  return null
})
"""
GO = """\
package a

const A, B = 1, 5
const C = 3

func init() {
	x = 1
}

func (c *Cart[T]) Total() {
	x := C + c.n
	y := x * x
}

var hook = func() {
	return
}
"""


def test_only_executed_statements_of_guarded_definitions_and_what_they_read():
    wanted = ["let x = A - this.limit", "const A = 2, B = 5", "limit = 8"]
    assert changes("a.ts", SCRIPT, ["Cart.total"], {5, 16}) == changes("a.js", SCRIPT, ["total"], {5}) == wanted
    assert changes("a.ts", SCRIPT, ["B"], ()) == ["const A = 1, B = 6"]
    for name in ("Cart.Total", "(*Cart).Total", "Total", "*"):
        assert changes("a.go", GO, [name], {7, 11}) == ["x := C - c.n", "const C = 4"]


@pytest.mark.parametrize(
    ("path", "lines", "wanted"),
    [
        ("a.ts", {1, 2, 3, 11, 15, 17, 22}, []),
        ("a.ts", {1, 5, 16}, ["Cart.total", "$half"]),
        ("a.ts", {9}, ["Cart"]),
        ("a.ts", {12}, ["Cart.#tax"]),
        ("a.ts", {19}, ["api"]),
        ("a.ts", {5, 23}, ["*"]),
        ("a.go", {7, 11, 16}, ["Cart.Total", "hook"]),
    ],
)
def test_lines_get_the_names_that_guards_understand(path, lines, wanted):
    source = GO if path == "a.go" else SCRIPT
    assert list(by_definition(path, source.encode(), lines)) == wanted
    language = language_of(path)
    old, new = (language.parser.module(path, text.encode()) for text in (source, f"{source}\nvar unrelated = 0\n"))
    for name in set(wanted) - {"*"}:
        assert schema.guard(f"{path}::{name}")
        assert new.change_since(old, name) is None


@pytest.mark.parametrize(("path", "source"), [("a.ts", SCRIPT), ("a.go", GO)])
def test_a_file_as_windows_saves_it_has_the_same_mutants(path, source):
    saved = b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode() + b"// \xb5\r\n"
    clean, found = (
        [each.diff for each in mutants_of(path, text, ["*"], EVERY_LINE)] for text in (source.encode(), saved)
    )
    assert clean and found == clean


def test_a_component_is_guarded_whole():
    assert by_definition("A.vue", b"<template/>", {1}) == {"*": {1}}
    assert not list(mutants_of("A.vue", b"<template/>", ["*"], {1}))


def test_the_source_of_a_definition():
    assert source_of("a.go", GO.encode(), ["hook"]) == "var hook = func() {\n\treturn\n}"
    assert source_of("a.ts", SCRIPT.encode(), ["a title"]) == SCRIPT
