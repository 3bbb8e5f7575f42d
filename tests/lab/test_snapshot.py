"""A command works from one snapshot, follows no link out of it, and leaves nothing for good."""

import os
import py_compile
import random
import shutil
import signal
import subprocess
import sys

import pytest

from gate.lab.project import Project
from gate.lab.session import Session, Settings
from gate.lab.workspace.copy import Workspace, remove_tree, walk
from gate.lab.workspace.pool import LabFolder
from tests.lab.conftest import VICTIM
from tests.project import BIN

SWAP = "os.rename('data', 'data.bak'); os.symlink(shop.OUTSIDE, 'data')"


def test_a_file_saved_meanwhile_reaches_no_trial_and_no_later_session(zoo):
    zoo.plant("def test_victim(): assert open('rate').read() == '1'").write({"rate": "1"})
    with LabFolder() as lab:
        for _ in range(2):
            with Session(Project(zoo.root), Settings(lab=lab), [VICTIM]) as session:
                zoo.write({"rate": "2"})
                assert (session.source("rate"), session.run(session.alone(VICTIM)).failed) == (b"1", False)
    assert os.listdir(zoo.temporary) == []


@pytest.mark.parametrize("source", [f"def test_victim(): {SWAP}; os._exit(1)", f"{SWAP}\ndef test_victim(): pass"])
def test_a_folder_that_is_swapped_for_a_link_is_not_followed(zoo, source):
    (zoo.outside / "rates").write_text("precious")
    zoo.plant(source).write({"data/rates": "sample"})
    with Session(Project(zoo.root), Settings(), [VICTIM]) as session:
        for fresh in (False, False, True, True):
            session.run(session.alone(VICTIM)._replace(fresh=fresh))
    assert (zoo.outside / "rates").read_text() == "precious"


def test_a_patch_may_turn_a_folder_into_a_link(zoo):
    zoo.plant("def test_victim(): pass").write({"data/turns": "ignored"})
    with Session(Project(zoo.root), Settings(), [VICTIM], {"data": ("120000", bytes(zoo.outside))}) as session:
        session.require(VICTIM)
    assert (zoo.outside / "turns").read_text() == ""


@pytest.mark.parametrize("seed", range(20))
def test_whatever_a_test_does_to_its_copy_the_real_files_stay(tmp_path, seed):
    names = ("a/x", "a/b/x", "a/b/y", "x")
    for top in ("project", "real"):
        for name in names:
            (tmp_path / top / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / top / name).write_text(top)
    chance = random.Random(seed)
    with LabFolder() as lab:
        copy = Workspace(lab.new_place(), tmp_path / "project", lab.snapshot(tmp_path / "project", ()))
        layouts = [copy.pristine]
        for _ in range(8):
            name = chance.choice([name for name, _ in walk(copy.home) if name.count("/") > 1] or ["tree/project/x"])
            path, real = copy.home / name, tmp_path / "real" / name.removeprefix("tree/project/")
            remove_tree(path)
            chance.choice([os.symlink, os.link if real.is_file() else os.symlink, lambda _, at: at.mkdir()])(real, path)
            layouts.append(copy.capture())
            copy.restore(chance.choice(layouts))
        copy.restore(copy.pristine)
        assert {(copy.tree / name).read_text() for name in names} == {"project"}
    assert {(tmp_path / "real" / name).read_text() for name in names} == {"real"}


@pytest.mark.parametrize(("edits", "rate"), [(None, 1), ({"rates.py": ("100644", b"RATE = 2\n")}, 2)])
def test_a_copy_gets_the_bytecode_in_a_prefix_unless_its_source_is_patched(zoo, tmp_path, monkeypatch, edits, rate):
    """The bytecode is of the kind that Python never checks against its source, so the rate tells which was used."""
    prefix = tmp_path / "bytecode"
    zoo.set(PYTHONPYCACHEPREFIX=str(prefix))
    monkeypatch.setattr(sys, "pycache_prefix", str(prefix))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    zoo.plant(f"import rates\ndef test_victim(): assert rates.RATE == {rate}").write({"rates.py": "RATE = 1\n"})
    py_compile.compile(zoo.root / "rates.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    zoo.write({"rates.py": "RATE = 3\n"})
    with Session(Project(zoo.root), Settings(), [VICTIM], edits) as session:
        assert session.run(session.alone(VICTIM)._replace(confined=True)).failed is False
    assert not list(prefix.rglob("gate-lab-*"))


@pytest.mark.parametrize(("plugin", "libraries"), [("xdist.plugin", {"uuid"}), ("own", set())])
def test_only_what_installed_plugins_take_from_the_standard_library_is_imported_early(zoo, plugin, libraries):
    zoo.set(PYTEST_PLUGINS=plugin)
    zoo.plant("import colorsys\ndef test_victim(): pass", own="import uuid")
    with Session(Project(zoo.root), Settings(), [VICTIM]) as session:
        found = session.collection(("test_m.py",)).libraries
        assert {"uuid", "xdist", "colorsys", "own"}.intersection(found) == libraries
        session.prepare()
        assert session.run(session.alone(VICTIM).anew()).failed is False


@pytest.mark.parametrize("module", ["conftest", "own"])
def test_a_pytest_that_was_started_early_runs_none_of_the_projects_code_unasked(zoo, module):
    zoo.set(PYTEST_PLUGINS="own")
    log = zoo.outside / "log"
    zoo.plant("def test_victim(): pass", **{"own": "", module: f"open({str(log)!r}, 'a').write('x')"})
    with Session(Project(zoo.root), Settings(), [VICTIM]) as session:
        session.prepare(())
        session.collection(("test_m.py",))
        assert session.run(session.alone(VICTIM).anew()).failed is False
        assert log.read_text() == "xx"


def test_a_full_disk_is_no_broken_test(zoo, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path, usage=shutil.disk_usage: usage(path)._replace(free=5 << 20))
    zoo.plant("def test_victim(): raise OSError(28, os.strerror(28))")
    assert f"No space left on device: '{zoo.temporary}'" in zoo.refusal(VICTIM)


def test_a_later_command_removes_what_a_killed_one_left_but_for_a_parked_file(zoo):
    source = """
        def test_victim(tmp_path):
            if not shop.turn():
                (tmp_path / "parked").write_text("precious")
                (shop.OUTSIDE / "ready").write_text("now")
                threading.Event().wait()
    """
    zoo.plant(source)
    os.mkfifo(zoo.outside / "ready")
    with subprocess.Popen([BIN / "gate", "matrix", VICTIM, "--timeout=10m"], cwd=zoo.root, env=zoo.env) as gate:
        (zoo.outside / "ready").read_text()
        with Session(Project(zoo.root), Settings()):
            assert len(os.listdir(zoo.temporary)) == 2
        gate.send_signal(signal.SIGKILL)
    with Session(Project(zoo.root), Settings()):
        pass
    (kept,) = zoo.temporary.iterdir()
    assert kept.name.startswith("gate-kept-")
    assert [file.read_text() for file in kept.rglob("*") if file.is_file()] == ["precious"]
