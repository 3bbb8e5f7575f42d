"""What the range tests share: clones, short views of a report, and running the remedy in a message."""

import re

from tests.project import Project, entry

TRUNKS = '[policy]\ntrunks = ["release/*"]\n\n' + entry()
FEES_PATH = "library/fees.py"
NULL = "0" * 40


def touched(report):
    return sorted(finding["path"] for finding in report["findings"] if finding["rule"] == "guard-touched")


def spans(report):
    return [(each["base"], each["head"]) for each in report["ranges"]]


def summary(report):
    (only,) = report["ranges"]
    return only["summary"]


def beside(project, name):
    return Project(project.root.with_name(name))


def clone(project, *options):
    """A URL, because git ignores --depth for a plain path."""
    copy = beside(project, "clone")
    copy.git("clone", "-q", *options, project.origin.as_uri(), ".")
    return copy


def publish(project, files, branch="topic"):
    commit = project.commit(files)
    project.git("push", "-q", "--force", "origin", f"HEAD:refs/heads/{branch}")
    return commit


def grow(project, branch, commits):
    """Add many empty commits to a branch, with one process."""
    commit = f"commit refs/heads/{branch}\ncommitter t <t@example.invalid> 1931000000 +0000\ndata 0\n"
    project.git("fast-import", "--quiet", stdin=f"{commit}from refs/heads/{branch}^0\n" + commit * (commits - 1))


def mend(project, message):
    """Run each git command in a message's help, as a shell would."""
    commands = re.findall(r"`(git [^`]+)`", message.partition("help:")[2])
    assert commands, message
    for line in commands:
        done = project.run("sh", "-c", line)
        assert done.returncode == 0, f"{line}\n{done.stderr}"


def on_disk(project):
    """Every file's content, git's own included, but for the objects and the shallow list that a fetch adds to."""
    files = {path.relative_to(project.root).as_posix(): path for path in project.root.rglob("*") if path.is_file()}
    return {
        name: path.read_bytes() for name, path in files.items() if not name.startswith((".git/objects", ".git/shallow"))
    }
