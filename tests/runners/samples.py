"""One small shop under each runner. A sale test leaves a discount behind, and the test of the total minds it."""

import shutil
from typing import NamedTuple

from tests.runners import node_tools

SUM = "price * count"
"""What each sample's `total` computes, before the discount."""


class Sample(NamedTuple):
    files: dict
    code: str
    tests: str
    victim: str
    culprit: str
    substitute: str
    frozen: str
    """A test that is skipped as flaky, and passes."""
    fix: tuple
    """A piece of the tests' file, and what mends the culprit."""
    missing: str | None = None
    """Why this machine cannot run it."""
    ledger: str = ""
    needs_node_modules: bool = False

    def id(self, name):
        return f"{self.tests}::{name}"


PYTEST = Sample(
    {
        "shop/pytest.ini": "[pytest]\npythonpath = .\n",
        "shop/till.py": """\
state = {"discount": 0}


def total(price, count):
    return price * count - state["discount"]
""",
        "shop/test_till.py": """\
import pytest

from till import state, total


@pytest.mark.parametrize("title", ["it's (2*3)"])
def test_total(title):
    assert total(2, 3) == 6


def test_sale():
    state["discount"] = 1
    assert state


def test_grows():
    assert total(5, 3) - total(5, 2) == 5


@pytest.mark.skip(reason="flaky")
def test_frozen():
    assert "discount" in state
""",
    },
    "shop/till.py",
    "shop/test_till.py",
    "test_total[it's (2*3)]",
    "test_sale",
    "test_grows",
    "test_frozen",
    ('    state["discount"] = 1\n', '    state["discount"] = 0\n'),
)

_TITLE = """it's "6" (2*3) [$x]"""
_SCRIPT_TESTS = f"""
describe("till", () => {{
  test(`{_TITLE}`, () => {{
    expect(total(2, 3)).toBe(6);
  }});

  test("has a sale", () => {{
    state.discount = 1;
    expect(state).toBeTruthy();
  }});

  test("grows", () => {{
    expect(total(5, 3) - total(5, 2)).toBe(5);
  }});

  // flaky
  test.skip("is frozen", () => {{
    expect("discount" in state).toBe(true);
  }});
}});
"""
_COMMON_JS = """\
const state = { discount: 0 };

function total(price, count) {
  return price * count - state.discount;
}

module.exports = { state, total };
"""
_FROM_VITEST = 'import { describe, expect, test } from "vitest";\n'

VITEST = Sample(
    {
        "shop/package.json": '{"type": "module", "devDependencies": {"vitest": "*"}}\n',
        "shop/till.ts": """\
export const state = { discount: 0 };

export function total(price: number, count: number): number {
  return price * count - state.discount;
}
""",
        "shop/till.test.ts": _FROM_VITEST + 'import { state, total } from "./till";\n' + _SCRIPT_TESTS,
    },
    "shop/till.ts",
    "shop/till.test.ts",
    f"till > {_TITLE}",
    "till > has a sale",
    "till > grows",
    "till::is frozen",
    ("state.discount = 1;", "state.discount = 0;"),
    node_tools.MISSING,
    needs_node_modules=True,
)

JEST = VITEST._replace(
    files={
        "shop/package.json": '{"devDependencies": {"jest": "*"}}\n',
        "shop/till.js": _COMMON_JS,
        "shop/till.test.js": 'const { state, total } = require("./till");\n' + _SCRIPT_TESTS,
    },
    code="shop/till.js",
    tests="shop/till.test.js",
)

GO = Sample(
    {
        "shop/go.mod": "module example.com/shop\n\ngo 1.20\n",
        "shop/till/till.go": """\
package till

var discount = 0

func total(price, count int) int {
	return price * count - discount
}
""",
        "shop/till/till_test.go": """\
package till

import "testing"

func TestTotal(t *testing.T) {
	t.Run("it's (2*3) [$x]", func(t *testing.T) {
		if total(2, 3) != 6 {
			t.Fatal("the total is not 6")
		}
	})
}

func TestSale(t *testing.T) {
	discount = 1
}

func TestGrows(t *testing.T) {
	if total(5, 3)-total(5, 2) != 5 {
		t.Fatal("one more does not cost its price")
	}
}

func TestFrozen(t *testing.T) {
	t.Skip("flaky")
	if discount < 0 {
		t.Fatal("a discount adds to the price")
	}
}
""",
    },
    "shop/till/till.go",
    "shop/till/till_test.go",
    "TestTotal/it's_(2*3)_[$x]",
    "TestSale",
    "TestGrows",
    "TestFrozen",
    ("discount = 1", "discount = 0"),
    None if shutil.which("go") else "go is not on the PATH",
)

_FROM_NODE = """\
const { describe, test } = require("node:test");
const assert = require("node:assert");
const expect = (value) => ({ toBe: (wanted) => assert.equal(value, wanted), toBeTruthy: () => assert.ok(value) });
"""
# A command runs one test at a time, so here the flake is the zone's.
_ZONED_TESTS = _SCRIPT_TESTS.replace("total(2, 3))", "total(2, 3) + Math.min(new Date(0).getTimezoneOffset(), 0))")

COMMAND = JEST._replace(
    files={
        "shop/till.js": _COMMON_JS,
        "shop/till.test.js": _FROM_NODE + 'const { state, total } = require("./till");\n' + _ZONED_TESTS,
    },
    culprit="",
    fix=(" + Math.min(new Date(0).getTimezoneOffset(), 0)", ""),
    missing=None if shutil.which("node") else "node is not on the PATH",
    needs_node_modules=False,
    ledger="""\
[[runner]]
paths = ["*.test.js"]
command = "node --test --test-reporter=junit --test-reporter-destination={junit} --test-name-pattern=^{pattern}$ {file}"
junit = "junit.xml"
""",
)

SAMPLES = {"pytest": PYTEST, "vitest": VITEST, "jest": JEST, "go": GO, "command": COMMAND}
