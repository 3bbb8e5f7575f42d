"""Code that the user did not ask to run writes only to its copy, and a refused write proves nothing."""

import json
import shlex
import sqlite3
import sys
from contextlib import closing

import pytest

from gate.lab.project import Project
from gate.lab.session import Session, Settings
from gate.lab.workspace.confinement import NeedsToWrite, has_landlock, refusals_in
from tests.lab.conftest import VICTIM

needs_landlock = pytest.mark.skipif(not has_landlock(), reason="only Landlock confines a subprocess")
HARMS = {
    "unlink": "os.unlink(path)",
    "write": "open(path, 'w')",
    "move": "os.rename(path, 'mine')",
    "chmod": "os.chmod(path, 0)",
    "chmod in an open folder": "os.chmod('kept', 0, dir_fd=os.open(os.path.dirname(path), os.O_RDONLY))",
    "chmod of an open file": "os.chmod(os.open(path, os.O_RDONLY), 0)",
    "subprocess": "subprocess.run(['rm', '-f', path], check=True)",
}
TIDY = "import os, subprocess\ndef tidy(path):\n    {}\n"


@pytest.fixture
def kept(zoo):
    file = zoo.outside / "kept"
    file.write_text("precious")
    before = file.stat()
    yield file
    assert (file.read_text(), file.stat().st_mode) == ("precious", before.st_mode)


@needs_landlock
@pytest.mark.parametrize("fork", [True, False], ids=["forked", "new"])
def test_a_mutant_cannot_harm_a_real_file(zoo, kept, fork):
    zoo.plant("import chores\ndef test_victim(): chores.tidy('../outside/kept')")
    zoo.write({"chores.py": TIDY.format("pass")})
    with Session(Project(zoo.root), Settings(fork=fork), [VICTIM]) as session:
        for harm in HARMS.values():
            result = session.run(session.alone(VICTIM)._replace(mutant=("chores.py", TIDY.format(harm))))
            assert (result.failed, result.seen.refused) == (True, {str(zoo.outside)}), harm
        assert session.run(session.alone(VICTIM)).failed is False


@needs_landlock
def test_a_mutant_cannot_write_through_a_database_that_collecting_opened(zoo):
    zoo.plant("import chores\ndef test_victim(): chores.tidy()")
    source = (
        "import sqlite3\ndb = sqlite3.connect('../outside/db', isolation_level=None)\ndb.execute('select * from t')"
    )
    zoo.write({"chores.py": f"{source}\ndef tidy(): pass"})
    with closing(sqlite3.connect(zoo.outside / "db")) as db:
        db.executescript("pragma journal_mode=wal; create table t(n); insert into t values (1)")
        with Session(Project(zoo.root), Settings(), [VICTIM]) as session:
            mutant = "chores.py", f"{source}\ndef tidy(): db.execute('delete from t')"
            assert session.run(session.alone(VICTIM)._replace(mutant=mutant)).failed
        assert db.execute("select * from t").fetchall() == [(1,)]


@needs_landlock
@pytest.mark.parametrize(
    "write",
    [
        "import sqlite3; sqlite3.connect('../outside/db').execute('create table t(n)')",
        "subprocess.run(['touch', '../outside/new'], check=True, capture_output=True)",
    ],
)
def test_a_refusal_that_the_failure_does_not_spell_out_is_no_broken_test(zoo, write):
    zoo.plant(f"@pytest.mark.skip('flaky')\ndef test_victim(): {write}")
    assert f"add --share {zoo.outside}" in zoo.refusal(VICTIM)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells the path of an open folder")
def test_a_write_through_an_open_folder_is_told_and_a_removed_folder_is_told_once(zoo):
    source = """
        import shutil
        def test_victim():
            os.chmod("file", 0o600, dir_fd=os.open("../outside", os.O_RDONLY))
            shutil.rmtree("../outside/folder")
    """
    (zoo.outside / "folder").mkdir()
    for name in ("file", "folder/inner"):
        (zoo.outside / name).touch()
    told = []
    with Session(Project(zoo.plant(source).root), Settings(warn=told.append), [VICTIM]) as session:
        assert session.run(session.alone(VICTIM)).failed is False
    assert told[0].endswith(f"outside its copy of the tree: {zoo.outside}/file, {zoo.outside}/folder.")


def test_a_confined_test_has_its_copy_a_temporary_folder_and_locks(zoo):
    source = """
        import multiprocessing
        def test_victim(tmp_path):
            subprocess.run("echo 1 > made; echo 2 > /dev/null", shell=True, check=True)
            os.rename("made", tmp_path / "moved")
            multiprocessing.Lock()
    """
    with Session(Project(zoo.plant(source).root), Settings(), [VICTIM]) as session:
        assert session.run(session.alone(VICTIM)._replace(confined=True)).failure is None


@pytest.mark.parametrize(
    "skipped",
    [
        "@pytest.mark.skip('flaky')\ndef test_victim(): HARM",
        "@pytest.mark.xfail(run=False)\ndef test_victim(): HARM",
        "@unittest.skip('flaky')\ndef test_victim(): HARM",
        "def test_victim(): pytest.skip('flaky'); HARM",
        "pytest.skip('flaky', allow_module_level=True)\nHARM\ndef test_victim(): pass",
    ],
)
def test_a_lifted_skip_is_confined(zoo, kept, skipped):
    zoo.plant(skipped.replace("HARM", "(shop.OUTSIDE / 'kept').unlink()"))
    assert f"add --share {zoo.outside}" in zoo.refusal(VICTIM)


@pytest.mark.parametrize("own", ["xfail(reason='flaky')", "skip('flaky')"])
@pytest.mark.parametrize(
    "imported",
    [
        "pytest.mark.skip('by hand')",
        "pytest.mark.skipif(True, reason='by hand')",
        "pytest.mark.xfail(run=False, reason='by hand')",
        "unittest.skip('by hand')",
    ],
)
def test_an_imported_skip_is_not_lifted_with_the_tests_own_freeze(zoo, own, imported):
    zoo.plant(f"from marks import manual\n@manual\n@pytest.mark.{own}\ndef test_victim(): assert False")
    zoo.write({"marks.py": f"import pytest, unittest\nmanual = {imported}"})
    with Session(Project(zoo.root), Settings(), [VICTIM]) as session:
        assert [run.outcome for run in session.run(session.alone(VICTIM)).runs] == ["skipped"]


def test_a_patch_is_confined_as_it_is_collected(zoo, kept):
    patch = {"conftest.py": ("100644", b"import shop\n(shop.OUTSIDE / 'kept').unlink()\n")}
    zoo.plant("def test_victim(): pass")
    with Session(Project(zoo.root), Settings(), [VICTIM], patch) as session, pytest.raises(NeedsToWrite):
        session.require(VICTIM)


def test_without_landlock_the_copy_has_no_link_out_and_python_is_refused(zoo, kept):
    source = """
        @pytest.mark.skip('flaky')
        def test_victim():
            subprocess.run(['rm', '-f', '../outside/kept', 'linked/kept'])
            (shop.OUTSIDE / 'kept').unlink()
    """
    zoo.plant(source).write({"older/landlock.py": "raise ImportError"})
    (zoo.root / "linked").symlink_to(zoo.outside)
    said = zoo.gate("matrix", VICTIM, code=2, env={"PYTHONPATH": str(zoo.root / "older")}).stderr
    assert f"add --share {zoo.outside}" in said


SAVE = """\
def save(folder):
    name = "report"
    if name == "":
        folder = "../outside"
    try:
        open(f"{folder}/out", "w").close()
    except OSError:
        return False
    return True
"""


def proof(zoo, *more, code):
    words = ("prove", VICTIM, "--substitute=test_m.py::test_other", "--guard=saving.py", "--format=json")
    return zoo.gate(*words, *more, code=code)


def test_a_refused_write_is_no_caught_mutant(zoo):
    tests = "import saving\ndef test_victim(): assert saving.save('.')\ndef test_other(): assert saving.save('.')"
    zoo.plant(tests).write({"saving.py": SAVE})
    (found,) = json.loads(proof(zoo, code=0).stdout)["proofs"]
    assert found["mutants"] and all(mutant["line"] != 3 for mutant in found["mutants"])
    assert not (zoo.outside / "out").exists()


def test_a_failure_that_only_speaks_of_permissions_is_a_caught_mutant(zoo):
    check = "assert saving.why(False) == 'Permission denied: /etc/app.conf'"
    zoo.plant(f"import saving\ndef test_victim(): assert saving.why(False)\ndef test_other(): {check}")
    zoo.write(
        {"saving.py": "def why(may):\n    if may:\n        return ''\n    return 'Permission denied: /etc/app.conf'"}
    )
    proof(zoo, code=0)


def test_a_test_that_has_to_write_outside_is_proven_once_that_is_shared(zoo):
    tests = "".join(f"def test_{name}(): assert saving.save('../outside')\n" for name in ("victim", "other"))
    said = proof(zoo.plant("import saving\n" + tests).write({"saving.py": SAVE}), code=2).stderr
    assert "error: cannot tell" in said
    proof(zoo, *shlex.split(said.rpartition(" add ")[2]), code=0)


def test_refusals_are_read_from_what_other_programs_print(tmp_path):
    (tmp_path / "data").mkdir()
    output = f"""
        Error: EACCES: permission denied, open '{tmp_path}/data/new/file'
        rm: cannot remove '../other': Permission denied
        assert response.text == "Permission denied"
        GET /admin/users: permission denied
        open {tmp_path}/lab/0/tree/file: permission denied
    """
    assert refusals_in(output, tmp_path / "project", tmp_path / "lab") == {str(tmp_path / "data"), str(tmp_path)}
