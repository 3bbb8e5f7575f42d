"""Copies of this project to install from, so that nothing is ever built inside the checkout."""

import os
import re
import shutil

from tests.project import BIN, GUARDED, HARMLESS, NEVER, ROOT, Project, entry

# A test of an installed copy must not fall back on the `gate` of the development environment.
PATH_WITHOUT_GATE = os.pathsep.join(
    folder for folder in os.environ["PATH"].split(os.pathsep) if folder != str(BIN) or not (BIN / "activate").exists()
)


def source_repository(folder):
    """A repository whose one commit holds the working tree, less what git ignores."""
    copy = Project(folder / "quarantine-gate")
    for name in copy.git("-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (ROOT / name).is_file():
            (copy.root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy.root / name)
    copy.git("init", "-q", "-b", "main")
    copy.commit()
    return copy


def succeed(project, *argv, **options):
    done = project.run(*argv, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def lend(project, **options):
    """Start a project whose loan never expires, since hooks and the Action go by the real date."""
    return project.start(entry(expires=NEVER), **options)


def push(project, *refspecs, lands, **options):
    """Push, hold the remote to the expected outcome, and return all that was printed."""
    before = project.git("ls-remote", "origin")
    done = project.run("git", "push", "origin", *(refspecs or ["HEAD"]), **options)
    said = done.stdout + done.stderr
    assert "Traceback" not in said, said
    assert (done.returncode == 0) == lands, said
    assert (project.git("ls-remote", "origin") != before) == lands, said
    return said


def does_the_main_job(project):
    project.commit(HARMLESS)
    assert "Passed" in push(project, lands=True)
    project.commit(GUARDED)
    said = push(project, lands=False)
    assert "error[guard-touched]: library/fees.py" in said
    assert "An overdue book costs the daily fee for each day." in said


def snippet(page, holding):
    """The one code block of a docs page that holds some text."""
    blocks = re.findall(r"^```\w*\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)
    (found,) = (block for block in blocks if holding in block)
    return found
