"""A ledger is written whole or not at all, by one command at a time."""

import os
import signal
import subprocess
import sys
import tempfile

import pytest

from gate.errors import GateError
from gate.ledger import disk
from gate.ledger.editing import save
from tests.project import entry

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits, owners or links")

WRITER = """\
import datetime, pathlib, signal, sys
from gate.ledger import disk, editing

ledger_file = disk.load(pathlib.Path(sys.argv[1]))
{before}
for runs in range({rows}):
    row = dict(date=datetime.date(2031, 1, 1), commit=sys.argv[2], runs=runs, failures=0)
    editing.save(ledger_file, lambda text, _: editing.add_replay(text, 0, row), dry_run=False)
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "quarantine.toml").write_text(entry())
    return tmp_path / "quarantine.toml"


def writer(file, name="a", *, rows=1, before=""):
    argv = [sys.executable, "-B", "-c", WRITER.format(before=before, rows=rows), file, name]
    return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def remark(text, _):
    return text + "# more\n"


def test_writers_at_once_lose_no_row(file):
    running = [writer(file, name, rows=15, before="print(flush=True); input()") for name in "abcd"]
    for each in running:  # Each has read the ledger before any writes.
        each.stdout.readline()
    for each in running:
        print(file=each.stdin, flush=True)
    assert [each.communicate()[1] for each in running] == [""] * 4
    rows = disk.load(file).ledger.entries[0].replay
    assert sorted((row.commit, row.runs) for row in rows) == [(name, runs) for name in "abcd" for runs in range(15)]
    assert list(file.parent.iterdir()) == [file]


FULL = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"


@posix_only
def test_a_full_disk_leaves_the_old_file_whole(file):
    assert "cannot write" in writer(file, before=FULL).communicate()[1]
    assert file.read_text() == entry()
    assert list(file.parent.iterdir()) == [file]


@posix_only
def test_a_kill_in_the_middle_of_a_write_leaves_the_old_file_and_no_lock(file):
    fatal = "import resource as r; r.setrlimit(r.RLIMIT_CORE, (0, 0)); signal.signal(signal.SIGXFSZ, signal.SIG_DFL)"
    killed = writer(file, before=f"{fatal}; {FULL}")
    killed.communicate()
    assert killed.returncode == -signal.SIGXFSZ
    assert file.read_text() == entry()
    save(disk.load(file), remark, dry_run=False)
    assert file.read_text() == entry() + "# more\n"
    assert list(file.parent.iterdir()) == [file]


@posix_only
def test_the_mode_and_the_owner_are_kept(file):
    file.chmod(0o640)
    owner = os.getuid() or 4321  # Root must not take the file from its owner.
    os.chown(file, owner, -1)
    save(disk.load(file), remark, dry_run=False)
    assert (file.read_text(), file.stat().st_mode & 0o777, file.stat().st_uid) == (entry() + "# more\n", 0o640, owner)


@pytest.mark.skipif(sys.platform == "win32" or os.getuid() != 0, reason="only root can act as another user")
def test_a_lock_that_another_user_left_is_no_obstacle(file, tmp_path_factory, monkeypatch):
    temporary = tmp_path_factory.mktemp("temporary")
    temporary.chmod(0o1777)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    with monkeypatch.context() as other:
        other.setattr(os, "getuid", lambda: 4321)
        save(disk.load(file), remark, dry_run=False)
    for lock in temporary.iterdir():
        os.chown(lock, 4321, 4321)
    save(disk.load(file), remark, dry_run=False)
    assert file.read_text() == entry() + "# more\n" * 2


@posix_only
def test_a_link_is_not_written_through(file):
    (link := file.with_name("link.toml")).symlink_to(file)
    with pytest.raises(GateError, match="is a link"):
        save(disk.load(link), remark, dry_run=False)
    assert link.is_symlink() and file.read_text() == entry()


def test_a_read_only_ledger_is_refused_but_for_a_dry_run(file):
    file.chmod(0o444)
    with pytest.raises(GateError, match="is read-only"):
        save(disk.load(file), remark, dry_run=False)
    assert save(disk.load(file), remark, dry_run=True)[3:] == ["+# more"]
    assert file.read_text() == entry()


def test_a_dry_run_gives_the_difference(file):
    assert save(disk.load(file), remark, dry_run=True)[3:] == ["+# more"]
    assert file.read_text() == entry()


@pytest.mark.parametrize(("added", "message"), [("= 1", "not valid TOML"), ("# \udcff", "not valid text")])
def test_what_could_not_be_read_again_is_not_written(file, added, message):
    with pytest.raises(GateError, match=message):
        save(disk.load(file), lambda text, _: text + added, dry_run=False)
    assert file.read_text() == entry()
