"""`gate run` with a hook inside the runner: the pytest plugin, and a shell line that writes what a hook would."""

import json
import os
import re
import shutil
import sys

import pytest

from tests.project import BIN, FEES, NEVER, ROOT, TEST, entry
from tests.pytest_plugin.running import FLAKY, RERUNS, XDIST, loan, suite
from tests.results.support import case, element, failing

PYTEST = (sys.executable, "-m", "pytest")
TELL = 'cp said.txt "$GATE_RUN/1.jsonl"'


def verdict(project, *words, code=0, **options):
    return json.loads(project.gate("run", "--format=json", *words, code=code, **options).stdout)


@pytest.mark.parametrize("args", [(), (*XDIST, "--junitxml=a.xml")], ids=["alone", "xdist and a report"])
def test_pytest_needs_no_report_and_is_counted_and_rechecked_once(project, args):
    nested = "import os\ndef test_env(): assert 'GATE_RUN' not in os.environ"
    suite(project, files={"tests/test_env.py": nested})
    said = verdict(project, *(["--junit=a.xml"] if args else []), "--", *PYTEST, *args)
    assert (said["tests"], said["verifying"], said["quarantined"][0]["outcome"]) == (3, 2, "failed")
    assert [(each["test"], each["status"]) for each in said["rechecks"]] == [(FLAKY, "unchecked")]


def test_the_summary_is_printed_once_with_what_only_pytest_knows(project):
    gone = entry(test="tests/test_fees.py::test_gone", expires=NEVER)
    expired = entry(test="tests/test_fees.py::test_old", expires="2020-01-01")
    said = project.start(entry(expires=NEVER) + gone + expired).gate("run", "--", *PYTEST).stdout
    assert [said.count(each) for each in (" verifying, ", "test_gone mutes nothing", "test_old mutes")] == [1, 1, 1]


def test_a_real_failure_fails_the_run_though_a_script_swallows_the_exit_code(project):
    suite(project, files={"tests/test_b.py": "def test_b(): assert 1 == 2"})
    said = verdict(project, "--", "sh", "-c", '"$@" || true', "sh", *PYTEST, code=1)
    assert said["failures"] == [{"test": "tests.test_b::test_b", "message": "assert 1 == 2"}]
    assert "error: tests/test_b.py::test_b failed" in project.gate("run", "--", *PYTEST, code=1).stdout


def test_a_named_ledger_holds_in_pytest_in_place_of_the_nearest(project):
    suite(project).write({"empty.toml": ""})
    assert verdict(project, "--ledger=empty.toml", "--", *PYTEST, code=1)["failures"]
    (project.root / "quarantine.toml").rename(project.root / "nightly.toml")
    assert verdict(project, "--ledger=nightly.toml", "--", *PYTEST)["quarantined"]


def test_record_keeps_each_of_playwrights_projects_apart(project):
    line = {"runner": "playwright", "file": str(project.root / "a.spec.js"), "name": "opens"}
    lines = [line | {"variant": "webkit", "attempts": ["failed"]}, line | {"variant": "edge", "attempts": ["passed"]}]
    project.start("", {"a.spec.js": "", "said.txt": "\n".join(map(json.dumps, lines))})
    verdict(project, "--record", "--", "sh", "-c", TELL, code=1)
    (row,) = json.loads(project.gate("flakes", "--format=json").stdout)["tests"]
    assert row["status"] != "flaky" and row["evidence"].startswith("In webkit: ")


def test_record_keeps_a_retry(project):
    retried = "SEEN = []\ndef test_b():\n    SEEN.append(1)\n    assert len(SEEN) > 1\n"
    project.start("", {"tests/test_b.py": retried})
    verdict(project, "--record", "--junit=a.xml", "--", *PYTEST, *RERUNS, "--junitxml=a.xml")
    rows = json.loads(project.gate("flakes", "--format=json").stdout)["tests"]
    assert [(row["test"], row["status"]) for row in rows] == [("tests/test_b.py::test_b", "flaky")]


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["pytest", "uv", "tox"])
def test_the_documented_command(project, tool):
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    if not shutil.which(tool, path=path):
        pytest.skip(f"{tool} is not installed")
    line = re.search(rf"(?m)^\| {tool} \| `(.*?)`", (ROOT / "docs/setup.md").read_text("utf-8"))[1]
    tox = f"[testenv]\nskip_install = true\nallowlist_externals = *\ncommands = {sys.executable} -m pytest\n"
    done = suite(project, files={"tox.ini": tox}).run("sh", "-c", line, env={"PATH": path})
    assert done.returncode == 0 and f"failed: {FLAKY}" in done.stdout, done.stdout + done.stderr


def test_the_recipe_for_shards(project):
    section = (ROOT / "docs/setup.md").read_text("utf-8").partition("# Shards")[2]
    each_job, last_job = re.findall(r"```sh\n(.*)\n```", section)[:2]
    split = """
        import os
        def pytest_collection_modifyitems(items):
            items[:] = sorted(items, key=lambda item: item.nodeid)[int(os.environ["SHARD"]) :: 2]
    """
    suite(project, files={"conftest.py": split})

    def job(line, shard=""):
        return project.run("sh", "-c", f'PATH="{BIN}:$PATH"; {line}', env={"SHARD": shard}).returncode

    assert [job(each_job, "0"), job(last_job), job(each_job, "1"), job(last_job)] == [0, 1, 0, 0]


def test_a_failure_known_only_from_a_report_is_rechecked(project):
    project.start(entry(expires=NEVER))
    project.commit({"library/fees.py": FEES.replace("25", "2500")})
    command = ("--junit=a.xml", "--tests-failed-code=1", "--", *PYTEST, "-p", "no:quarantine", "--junitxml=a.xml")
    said = verdict(project, *command, env={"GATE_RECHECK_SECONDS": "600", "PYTEST_ADDOPTS": ""}, code=1)
    assert [(each["test"], each["status"]) for each in said["rechecks"]] == [(TEST, "regression")]
    assert not said["errors"] and not said["failed"]


def hooked(project, *names, ledger="web/a.test.js::cart > {}", partial=False):
    """The test `adds` failed and was muted, and any other passed."""
    file = str(project.root / "web/a.test.js")
    lines = [
        {"runner": "jest", "file": file, "name": f"cart > {name}", "attempts": ["passed"]}
        | ({"attempts": ["failed"], "muted": True} if name == "adds" else {})
        for name in names
    ]
    said = "".join(f"{json.dumps(line)}\n" for line in [*lines, {"runner": "jest", "partial": partial}])
    listed = loan(ledger.format("adds"), substitute=ledger.format("sums"))
    return suite(project, ledger=listed, files={"web/a.test.js": "", "other/a.test.js": "", "said.txt": said})


@pytest.mark.parametrize(
    ("ledger", "code"),
    [
        ("web/a.test.js::cart > {}", 0),
        ("a.test.js::cart > {}", 0),
        ("cart {0}::cart {0}", 0),
        ("other/a.test.js::cart > {}", 1),
    ],
)
def test_a_hook_is_told_what_is_muted_under_each_spelling(project, ledger, code):
    hooked(project, "adds", "sums", ledger=ledger)
    asking = (
        "import json, os, subprocess; words = json.load(open(os.environ['GATE_RUN'] + '/ask.json'));"
        "failures = [{'file': os.path.abspath('web/a.test.js'), 'name': 'cart > ' + n} for n in ('adds', 'pays')];"
        "subprocess.run(words, input=json.dumps(failures).encode())"
    )
    done = project.gate("run", "--", "sh", "-c", f'"$@"; {TELL}', "sh", sys.executable, "-c", asking, code=code)
    assert json.loads(done.stdout.splitlines()[0]) == [not code, False]


def test_where_a_hook_muted_the_failure_the_exit_code_stands(project):
    said = verdict(
        hooked(project, "adds", "sums"), "--tests-failed-code=1", "--", "sh", "-c", f"{TELL}; exit 1", code=1
    )
    assert "exited 1" in said["errors"][0]


@pytest.mark.parametrize("names", [["adds"], []], ids=["no substitute", "no test"])
@pytest.mark.parametrize("partial", [False, True])
def test_only_a_part_of_the_suite_may_lack_them(project, names, partial):
    verdict(hooked(project, *names, partial=partial), "--", "sh", "-c", TELL, code=int(not partial))


def test_a_part_with_nothing_to_do_may_write_an_empty_report(project):
    hooked(project, partial=True).write({"a.txt": '<testsuites name="vitest tests" tests="0"/>'})
    verdict(project, "--junit=a.xml", "--", "sh", "-c", f"{TELL}; cp a.txt a.xml")


def test_another_runners_report_is_judged_beside_the_hooks(project):
    copy = element("testsuite", failing("cart adds", "cart adds") + case("cart sums", "cart sums"), name="cart")
    other = element("testsuite", failing("shop.A", "adds") + case("shop.A", "sums"), name="shop.A")
    hooked(project, "adds", "sums").write({"a.txt": copy, "b.txt": other})
    said = verdict(project, "--junit=*.xml", "--", "sh", "-c", f"{TELL}; cp a.txt a.xml; cp b.txt b.xml", code=1)
    assert said["tests"] == 4 and [each["test"] for each in said["failures"]] == ["shop.A::adds"]
