"""The recipes in CONTRIBUTING.md work, when they are followed in a copy of the package."""

import json
import re
import shutil
import sys
import textwrap

import pytest

from tests.project import NEVER, ROOT, entry

PAGE = (ROOT / "CONTRIBUTING.md").read_text("utf-8")
RULE, CONDITION, CAUSE = map(textwrap.dedent, re.findall(r"```python\n(.*?) *```", PAGE, re.DOTALL))
FLAKE = """\
import os

def test_mode():
    mask = os.umask(0)
    os.umask(mask)
    assert mask != 0o077
"""


@pytest.fixture
def package(project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipe")
    project.env["PYTHONPATH"] = str(folder)
    return shutil.copytree(ROOT / "gate", folder / "gate")


def insert(file, text, before):
    source = file.read_text("utf-8")
    assert before in source
    file.write_text(source.replace(before, text + before, 1), "utf-8")


def answer(project, *words):
    done = project.run(sys.executable, "-m", "gate", *words, "--format=json")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_a_new_rule_is_applied(project, package):
    (package / "rules/no_owner.py").write_text(RULE, "utf-8")
    insert(package / "rules/catalog.py", '"no-owner": "no_owner", ', before='"expired"')
    project.start("").write({"quarantine.toml": entry(expires=NEVER)})
    assert "no-owner" in [finding["rule"] for finding in answer(project, "check")["findings"]]


def test_a_new_cause_is_found(project, package):
    lab = package / "lab"
    imports = "import os\nfrom dataclasses import dataclass\nfrom pathlib import Path\n"
    imports += "from gate.lab.conditions.condition import Condition, Hooks\n"
    (lab / "conditions/umask.py").write_text(imports + CONDITION, "utf-8")
    insert(lab / "causes.py", f"from gate.lab.conditions.umask import Umask\n{CAUSE}", before="\nCAUSES = ")
    project.write({"test_mode.py": FLAKE})
    found = answer(project, "matrix", "test_mode.py::test_mode", "--runs=5")
    assert found["attribution"] == "umask" and "--pin-umask=63" in found["reproduce"]
