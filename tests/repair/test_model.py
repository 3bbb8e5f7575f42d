"""Reading a diff as models write it, and writing one as git reads it."""

import pytest

from gate.errors import Refusal
from gate.repair.fix import diff_of
from gate.repair.model import patch_in

OLD, NEW = b"a = 1\n\nb = 2\nc = 3\n", b"a = 1\n\nb = 5\nc = 3\n"
HEADER = "--- a/x.py\n+++ b/x.py\n"
HUNK = " a = 1\n\n-b = 2\n+b = 5\n c = 3"


def read(answer, old=OLD):
    return patch_in(answer, {"x.py"}, lambda path: old)["x.py"]


@pytest.mark.parametrize(
    "answer",
    [
        f"{HEADER}@@ -40,9 +40,1 @@\n{HUNK}",
        f"Sure:\n```diff\n{HEADER}@@ ... @@\n{HUNK}\n```\n- It sets b.\n",
        f"--- x.py\t2031-01-01\n+++ x.py\t2031-01-02\n@@\n{HUNK}\n\nThat is all.",
        f"{HEADER}@@ -1,4 +1,4 @@\n{HUNK}\n".replace("\n", "\r\n"),
        f"{HEADER}@@ -3 +2,0 @@\n-b = 2\n@@ -3,0 +3 @@\n+b = 5\n",
        "1. Apply this:\n   ```diff\n   --- a/x.py\n   +++ b/x.py\n   @@\n   -b = 2\n   +b = 5\n   ```\n",
    ],
)
def test_a_diff_as_models_write_it(answer):
    assert read(answer) == NEW


def test_a_file_keeps_its_line_ends():
    assert read(f"{HEADER}@@\n{HUNK}", OLD.replace(b"\n", b"\r\n")) == NEW.replace(b"\n", b"\r\n")


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        ("I cannot.", "no unified diff"),
        (f"{HEADER}@@\n-d = 4\n", "not in x.py"),
        (f"{HEADER}@@\n+d = 4\n", "not just once"),
        ("--- a/../x.py\n+++ b/../x.py\n@@\n+d\n", "no tracked file"),
        ("--- a/x.py\n+++ /dev/null\n@@\n-a = 1\n", "no tracked file"),
        (f"old mode 100644\nnew mode 100755\n{HEADER}@@\n{HUNK}", "old mode"),
    ],
)
def test_an_answer_that_is_refused(answer, why):
    with pytest.raises(Refusal, match=why):
        read(answer)


@pytest.mark.parametrize("old", [b"a\r\nb\r\n", b"a\nb", b"\xe9\x0cb\n"])
def test_git_takes_the_diff(project, tmp_path, old):
    name, new = "caf\xe9 x.py", old.replace(b"b", b"c")
    (tmp_path / "diff").write_bytes(b"".join(diff_of({name: new}, lambda path: old)))
    project.start("", {name: old}).git("apply", tmp_path / "diff")
    assert (project.root / name).read_bytes() == new
