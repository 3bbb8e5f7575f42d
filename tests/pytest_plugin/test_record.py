import json

import pytest

from tests.pytest_plugin.running import FLAKY, RANDOMLY, RERUNS, STABLE, XDIST, run, suite

SOURCE = """
    def test_first(): pass
    def test_flaky():
        print("noise\\n" * 100 + "last words")
        assert 1 == 2
    def test_unlisted(): assert False
    @pytest.mark.xfail
    def test_known(): assert False
"""
UNLISTED = "tests/test_a.py::test_unlisted"


def record(project, *args, cwd=".", **options):
    run(project, "--quarantine-record=out/record.json", *args, cwd=cwd, **options)
    saved = json.loads(project.read(f"{cwd}/out/record.json"))
    for failure in saved["failures"]:
        assert saved["orders"][failure["process"]][failure["position"]] == failure["test"]
    return saved


def test_what_is_saved_of_each_failure(project, either_pytest):
    env = {"TZ": "Asia/Tokyo", "PYTHONHASHSEED": "7"}
    saved = record(suite(project, SOURCE), "--rootdir=.", cwd="tests", env=env, code=1)
    assert saved["orders"] == {"main": ["tests/test_a.py::test_first", FLAKY, UNLISTED]}
    muted, unlisted = saved["failures"]
    assert set(muted) == {"test", "nodeid", "position", "process", "seeds", "zone", "time", "platform", "output"}
    assert (muted["test"], muted["nodeid"], unlisted["test"]) == (FLAKY, "test_a.py::test_flaky", UNLISTED)
    assert (muted["seeds"], muted["zone"]) == ({"hash": 7, "random": None}, "Asia/Tokyo")
    assert len(muted["output"]) == 40 and "last words" in muted["output"]
    assert any("assert 1 == 2" in line for line in muted["output"])


@pytest.mark.parametrize("plugins", [(), XDIST], ids=["one process", "xdist"])
def test_the_order_is_the_one_that_each_process_ran(project, plugins):
    log = """
        import os
        def pytest_runtest_setup(item):
            with open(os.environ.get("PYTEST_XDIST_WORKER", "main"), "a") as file: print(item.nodeid, file=file)
    """
    saved = record(suite(project, SOURCE, files={"conftest.py": log}), *plugins, *RANDOMLY, "--randomly-seed=5", code=1)
    assert {(each["test"], each["seeds"]["random"]) for each in saved["failures"]} == {(FLAKY, 5), (UNLISTED, 5)}
    for process, order in saved["orders"].items():
        assert project.read(process).split()[: len(order)] == order


def test_a_failure_that_a_rerun_hides(project):
    source = "runs = []\ndef test_flaky():\n    runs.append(1)\n    assert runs[1:]"
    assert [each["test"] for each in record(suite(project, source, ""), *RERUNS)["failures"]] == [FLAKY]


def test_a_subtest_that_reports_before_its_setup(project):
    source = "def test_flaky(subtests):\n    with subtests.test(): assert False"
    assert record(suite(project, source), *RERUNS)["orders"] == {"main": [FLAKY]}


def test_a_crashed_worker(project):
    (failure,) = record(suite(project, "import os\ndef test_flaky(): os._exit(1)"), *XDIST, code=1)["failures"]
    assert failure["test"] == FLAKY and "crashed" in failure["output"][-1]


def test_it_needs_no_ledger_and_a_green_run_leaves_no_old_failures(project):
    suite(project).write({"quarantine.toml": None})
    assert record(project, "--no-quarantine", code=1)["failures"]
    assert record(project, STABLE) == {"version": 1, "failures": [], "orders": {}}


def test_a_file_that_cannot_be_written_is_refused_before_the_run(project):
    output = run(suite(project), "--quarantine-record=tests", code=4)
    assert "ERROR: --quarantine-record:" in output and "Traceback" not in output
