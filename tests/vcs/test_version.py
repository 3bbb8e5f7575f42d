import os
import shutil

import pytest


@pytest.mark.parametrize(("version", "code"), [("2.30.9", 2), ("2.9.5", 2), ("2.31.0.windows.1", 0), ("3.0.0", 0)])
def test_a_git_that_is_too_old_is_named(repo, tmp_path, version, code):
    git = tmp_path / "bin" / "git"
    git.parent.mkdir()
    git.write_text(f'#!/bin/sh\n[ "$1" = version ] && exec echo git version {version}\nexec "$REAL_GIT" "$@"\n')
    git.chmod(0o755)
    env = {"PATH": f"{git.parent}{os.pathsep}{repo.env['PATH']}", "REAL_GIT": shutil.which("git")}
    said = repo.gate("check", "--warn-only", env=env, code=code).stderr
    assert (f"git {version} is too old: the gate needs 2.31 or later" in said) == bool(code)
