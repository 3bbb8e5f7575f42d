"""`gate guards`: what a test executes, wherever it runs."""

import pytest

from tests.loans import asked, flaking, lend
from tests.project import FEES, GUARDED, TEST, Project, entry

WAYS = ("thread", "pool", "task", "child", "bare_child", "shell", "forked", "spawned", "pooled", "cleared")
WORK = "".join(f"def {name}(_=0):\n    return 1\n\n" for name in (*WAYS, "at_import", "lazily", "unused"))
EVERY_WAY = """\
    import asyncio, multiprocessing, os, subprocess, sys, threading
    from concurrent.futures import ThreadPoolExecutor
    from unittest import mock

    from library import work
    from tests import helper
    from vendor import theirs

    POOL = ThreadPoolExecutor(1)
    POOL.submit(work.at_import).result()

    def test_late_fee():
        with mock.patch.dict(os.environ, clear=True):
            import library.late
            work.cleared()
        helper.help(), theirs.work()
        thread = threading.Thread(target=work.thread)
        thread.start(), thread.join()
        POOL.submit(work.pool).result()
        asyncio.run(asyncio.wait_for(work.later(), 60))
        subprocess.run([sys.executable, "-c", "from library import work; work.child()"], check=True)
        code = "import library.late, library.work; library.work.bare_child()"
        subprocess.run([sys.executable, "-c", code], check=True, env={"PYTHONPATH": "."})
        assert os.system(f"{sys.executable} -m library.script") == 0
        for method, target in (("fork", work.forked), ("spawn", work.spawned)):
            process = multiprocessing.get_context(method).Process(target=target)
            process.start(), process.join()
        pool = multiprocessing.get_context("fork").Pool(1)
        pool.map(work.pooled, [1])
        pool.close(), pool.join()
"""


def test_it_follows_threads_tasks_and_processes_and_leaves_out_the_rest(project):
    files = {
        "library/work.py": WORK + "async def later():\n    return task()\n",
        "library/late.py": "from library import work\nVALUE = work.lazily()\n",
        "library/script.py": "from library import work\nwork.shell()\n",
        "tests/helper.py": "def help():\n    return 1\n",
        "vendor/theirs.py": "def work():\n    return 1\n",
        "tests/test_fees.py": EVERY_WAY,
    }
    found = asked(lend(project, files), "guards", TEST)
    assert found["notes"] == []
    assert set(found["guards"]) == {"library/script.py::*", *(f"library/work.py::{name}" for name in (*WAYS, "later"))}


def test_definitions_are_named_as_the_gate_reads_them(project):
    shapes = """\
        import functools

        def logged(function):
            @functools.wraps(function)
            def wrapper(*args):
                return function(*args)
            return wrapper

        class Shelf:
            class Row:
                @property
                def size(self): return 3

            @logged
            def count(self):
                return self.Row().size

            def unused(self):
                return 0
    """
    lend(project, {"library/shapes.py": shapes} | flaking("Shelf().count()", above="from library.shapes import Shelf"))
    guards = asked(project, "guards", TEST)["guards"]
    assert guards == [f"library/shapes.py::{name}" for name in ("logged", "Shelf.Row.size", "Shelf.count")]
    base, source = project.commit({"quarantine.toml": entry(guards=guards)}), project.read("library/shapes.py")
    project.write({"library/shapes.py": source.replace("return 0", "return 1")}).check("--base", base)
    project.write({"library/shapes.py": source.replace("return 3", "return 4")}).check("--base", base, code=1)


def test_it_says_what_the_guards_would_have_cost(project):
    lend(project).commit(GUARDED)
    project.commit({"library/fees.py": GUARDED["library/fees.py"].replace("upper", "title")})
    definitions = project.gate("guards", TEST).stdout
    assert definitions.startswith(
        f"{TEST} executes:\n  library/fees.py::late_fee\nThese guards would have stopped 1 of"
    )
    files = asked(project, "guards", TEST, "--files")
    assert files["guards"] == ["library/fees.py"]
    project.write({"quarantine.toml": entry(guards=files["guards"])})
    audit = asked(project, "audit", "--what-if")
    assert files["cost"] == {"blocked": audit["blocked"], "commits": audit["commits"]}
    assert audit["blocked"] == 2


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (flaking("assert fees.DAILY == 25"), "executed none of the project's own code"),
        (flaking("pytest.importorskip('no_such_module')"), "deliberately skipped"),
        (flaking("pass", above="1 / 0"), "cannot be collected"),
        ({"tests/test_fees.py": "def test_late_fees(): pass"}, f"did you mean {TEST}s?"),
    ],
)
def test_no_coverage_is_an_error_and_never_an_empty_list(project, files, message):
    done = lend(project, files).gate("guards", TEST, "--format=json", code=2)
    assert message in done.stderr
    assert done.stdout == ""


def test_a_frozen_test_is_run_and_a_failure_is_told(project):
    lend(project, flaking("assert late_fee(2) == 0", above="@pytest.mark.skip(reason='flaky')"))
    found = asked(project, "guards", TEST)
    assert found["guards"] == ["library/fees.py::late_fee"]
    assert "may have stopped early" in found["notes"][0]


def test_an_editable_src_layout_below_the_root_with_odd_names(tmp_path):
    project = Project(tmp_path / "my [new] project")
    files = {"library/fees.py": None, "library/__init__.py": None, "src/library/fees.py": FEES, "pytest.ini": ""}
    body = "late_fee(1), subprocess.run([sys.executable, '-c', 'from library import fees; fees.shelf(\"a\")'])"
    lend(project, files | flaking(body, above="import subprocess, sys"), ledger="", folder="app/")
    env = {"PYTHONPATH": str(project.root / "app/src"), "COVERAGE_CORE": "sysmon"}
    for cwd, typed in ((".", f"app/{TEST}"), ("app/tests", "test_fees.py::test_late_fee")):
        found = asked(project, "guards", typed, cwd=cwd, env=env)
        assert (found["test"], found["guards"]) == (TEST, [f"src/library/fees.py::{n}" for n in ("late_fee", "shelf")])
    assert project.git("status", "--porcelain", "--ignored") == ""


def test_it_guards_the_constants_and_data_that_the_particular_code_reads(project):
    rates = """\
        from pathlib import Path

        def load(name):
            return int(Path(__file__).with_name(name).read_text())

        RATE = 10
        CAP = load("cap.txt")
        PORT = load("port.txt")
    """
    fines = """\
        from library.rates import CAP, RATE, load

        def fine():
            return RATE + CAP + load("fine.txt") + load("common.txt") + load("ignored.txt") + load("../tests/a.txt")
    """
    others = "".join(f"def test_{n}():\n    load('common.txt')\n" for n in range(4))
    files = {f"library/{name}.txt": "1" for name in ("cap", "port", "fine", "common", "ignored", "own")}
    files |= {"library/rates.py": rates, "library/fines.py": fines, "tests/a.txt": "1"}
    files |= {"tests/test_others.py": f"from library.rates import load\n{others}"}
    files |= flaking("fine(), open('library/own.txt').close()", above="from library.fines import fine")
    lend(project, files).git("rm", "-q", "--cached", "library/ignored.txt")
    project.write({".git/info/exclude": "ignored.txt\n"})
    found = asked(project, "guards", TEST, "--budget=300")
    expected = ("fines.py::fine", "fine.txt", "rates.py::RATE", "rates.py::CAP", "cap.txt")
    assert set(found["guards"]) == {f"library/{each}" for each in expected}
    assert [each["guard"] for each in found["shared"]] == ["library/rates.py::load", "library/common.txt"]
    base = project.commit({"quarantine.toml": entry(guards=found["guards"])})
    source = project.read("library/rates.py")
    project.write({"library/rates.py": source.replace("port.txt", "own.txt")}).check("--base", base)
    project.write({"library/rates.py": source.replace("10", "1000")}).check("--base", base, code=1)
    project.write({"library/rates.py": source, "library/cap.txt": "2"}).check("--base", base, code=1)


def test_too_many_data_files_are_told_and_not_guarded(project):
    files = {f"library/pages/{n}.txt": "" for n in range(16)}
    files["library/book.py"] = "def read():\n    return [open(f'library/pages/{n}.txt').close() for n in range(16)]\n"
    done = lend(project, files | flaking("read()", above="from library.book import read")).gate("guards", TEST, "--all")
    assert "executes:\n  library/book.py::read\nThese guards" in done.stdout
    assert "reads 16 data files" in done.stderr
