"""Which side of a change a woken test's files come from, under other runners than pytest."""

import pytest

from gate.errors import GateError
from gate.lab.runners.catalog import family_of
from gate.languages.catalog import LANGUAGES
from gate.ledger.reading import read_ledger
from gate.loans.wake import judged_tree
from gate.testid import has_preset
from gate.vcs.change import Range, read_change
from gate.vcs.repo import Repo
from tests.project import entry

SCRIPT, GO = "web/src/cart.test.ts::adds", "store/cache_test.go::TestEvict"
OF_THE_TARGET = {
    SCRIPT: {
        "web/package.json": "{}",
        "web/vitest.config.ts": "export default { test: { setupFiles: ['./src/boot'] } }",
        "web/jest.unit.config.js": "module.exports = { globalSetup: '<rootDir>/first.js' }",
        "web/tsconfig.json": "{}",
        "web/first.js": "",
        "web/src/boot.ts": "",
        "web/src/check.ts": "import { expect } from 'vitest'",
        "web/src/__mocks__/price.ts": "",
        "web/src/__snapshots__/cart.test.ts.snap": "",
        "web/src/cart.test.ts": "",
    },
    GO: {"go.mod": "", "store/cache_test.go": "", "store/testdata/a.txt": "", "want/want.go": 'import "testing"\n'},
}
OF_THE_CHANGE = {
    SCRIPT: {"web/lib/cart.ts": "", "web/src/mode.ts": "mode === 'testing'", "web/src/babel-plugin.js": ""},
    GO: {"lru/lru.go": "", "store/cache.go": ""},
}


def changed(project, test):
    files = OF_THE_TARGET[test] | OF_THE_CHANGE[test]
    base = project.start(files=files).git("rev-parse", "HEAD")
    head = project.commit({path: f"{text}\n// edited" for path, text in files.items()})
    loan = read_ledger(entry(test=test).encode(), "quarantine.toml").entries[0]
    return read_change(Repo(project.root), Range(base, base, head, "")), loan


@pytest.mark.parametrize("test", OF_THE_TARGET)
def test_the_change_chooses_only_the_code(project, test):
    change, loan = changed(project, test)
    tree = judged_tree(change, loan, list(OF_THE_CHANGE[test])[:1])
    assert {path for path in change.paths if b"edited" in tree.read(path)} == set(OF_THE_CHANGE[test])


def test_a_guarded_set_up_file_cannot_be_verified(project):
    with pytest.raises(GateError, match="part of the tests or their settings"):
        judged_tree(*changed(project, SCRIPT), ["web/src/boot.ts"])


@pytest.mark.parametrize("file", [f"a{extension}" for language in LANGUAGES for extension in language.extensions])
def test_the_rules_suggest_waking_only_what_the_lab_can_run(file):
    assert not has_preset(f"{file}::a") or family_of(file).names
