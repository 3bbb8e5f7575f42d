"""An entry mutes its test, or the run says why not."""

import pytest

from tests.pytest_plugin.running import FLAKY, loan, run, suite, summary

CITIES = """
@pytest.mark.parametrize("city", ["Malmö"])
def test_flaky(city):
    assert False

class TestTill:
    def test_opens(self):
        pass
"""
RAW_IDS = "-odisable_test_id_escaping_and_forfeit_all_rights_to_community_support=true"


@pytest.mark.parametrize(
    ("city", "flags"), [("Malmö", ()), ("Malmo\u0308", ()), (r"Malm\xf6", ()), ("Malmö", [RAW_IDS])]
)
def test_either_spelling_of_a_parameter_mutes(project, city, flags):
    output = run(suite(project, CITIES, loan(f"{FLAKY}[{city}]")), *flags)
    assert "1 quarantined" in output and "mutes nothing" not in output


@pytest.mark.parametrize("name", ["test_flaky[Oslo]", "test_gone", "TestTill::test_flaky", "test_opens"])
def test_an_id_that_names_nothing_is_reported(project, name):
    output = run(suite(project, CITIES, loan(f"tests/test_a.py::{name}")), code=1)
    assert f"{name} mutes nothing: pytest collected no such test" in summary(output)[1]


@pytest.mark.parametrize("selection", ["-kstable", "tests/test_a.py::TestTill", "tests/test_stable.py"])
def test_a_test_that_was_not_selected_is_not(project, selection):
    assert "warning:" not in run(suite(project, CITIES), selection)


def test_an_old_pytest_is_told_so(project):
    output = run(suite(project, files={"conftest.py": "pytest.__version__ = '7.3.2'"}), "-Werror", code=1)
    assert "needs pytest 7.4 or later, and this is 7.3.2" in output and "1 failed, 1 passed" in output


@pytest.mark.parametrize("flags", [(), ("--junitxml=report.xml",)])
def test_reports_that_come_outside_their_tests_turn_are_heard(project, flags):
    conftest = """
    from _pytest.runner import runtestprotocol
    def pytest_runtest_protocol(item):
        if item.name == "test_first":
            for each in item.session.items:
                runtestprotocol(each)
        return True
    """
    files = {"conftest.py": conftest, "tests/test_stable.py": "def test_stable(): pytest.skip()"}
    output = run(suite(project, "def test_first(): pass\ndef test_flaky(): 1 / 0", files=files), *flags, code=1)
    assert summary(output)[:2] == ["3 tests, 1 verifying, 1 quarantined, 1 skipped or xfailed", f"failed: {FLAKY}"]
    assert "test_stable was skipped, so nothing stands in" in output


def test_a_report_that_another_plugin_makes_is_counted(project):
    """As pytest-forked does for a crash."""
    conftest = """
    def pytest_runtest_protocol(item):
        if item.name == "test_flaky":
            skip = (str(item.path), 1, "crashed")
            report = pytest.TestReport(item.nodeid, item.location, {}, "skipped", skip, "???", wasxfail="crashed")
            item.ihook.pytest_runtest_logreport(report=report)
            return True
    """
    assert summary(run(suite(project, files={"conftest.py": conftest})))[1] == f"failed: {FLAKY}"
