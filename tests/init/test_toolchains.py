"""The jobs that `gate init` writes for the project at hand."""

import pytest
import yaml

from gate.init.ci import toolchains_in
from tests.init.copies import succeed
from tests.init.test_workflows import ACTIONLINT
from tests.project import BIN

PYPROJECT = "[project]\noptional-dependencies.test = []\n[dependency-groups]\ndev = []\ndocs = []\n"
PACKAGE = {"package.json": '{"scripts": {"test": "vitest run"}}'}
PIP = ".venv/bin/python -m pip install pytest"


@pytest.mark.parametrize(
    ("files", "installs"),
    [
        ({"pyproject.toml": PYPROJECT, "uv.lock": ""}, ["uv sync --locked --group dev --extra test"]),
        ({"pyproject.toml": "[", "poetry.lock": ""}, ["poetry install"]),
        ({"pyproject.toml": PYPROJECT}, [f"{PIP} -e . --group dev -e '.[test]'"]),
        ({"requirements/test.txt": "", "docs-requirements.txt": ""}, [f"{PIP} -r requirements/test.txt"]),
        (PACKAGE | {"pnpm-lock.yaml": ""}, ["pnpm install --frozen-lockfile"]),
        (PACKAGE | {"package-lock.json": "", "go.mod": ""}, ["npm ci", "go mod download"]),
        (PACKAGE, ["npm install"]),
        (PACKAGE | {"yarn.lock": ""}, []),
        ({"go.mod": "", "pyproject.toml": "[tool.ruff]", "package.json": "{}"}, ["go mod download"]),
    ],
)
def test_what_is_noticed(project, files, installs):
    project.write(files)
    assert [each.install[-1] for each in toolchains_in(project.root)] == installs


@pytest.mark.parametrize(
    ("files", "image", "test"),
    [
        ({"uv.lock": "", "go.mod": "", ".python-version": "3.12.1\n"}, "python:3.12", "uv run --no-sync pytest"),
        (PACKAGE | {"pnpm-lock.yaml": "", ".nvmrc": "v22.1"}, "node:22", "pnpm test"),
        (PACKAGE | {"poetry.lock": "", "package-lock.json": ""}, "python:3.13", "poetry run pytest"),
        (PACKAGE | {"pyproject.toml": PYPROJECT}, "python:3.13", ".venv/bin/python -m pytest"),
    ],
)
def test_the_pipelines_are_whole_and_pass_the_gate_and_the_linters(project, files, image, test):
    project.start("version = 1\n", files).gate("init", "--github", "--gitlab")
    tests, replay = (project.read(f".github/workflows/quarantine-{name}.yml") for name in ("tests", "replay"))
    jobs = yaml.safe_load(project.read(".gitlab/quarantine-gate.yml"))
    job = next(job for name, job in jobs.items() if name.startswith("quarantine-tests"))
    assert (jobs[job["extends"]]["image"], job["script"]) == (image, [f"gate run --record --push -- {test}"])
    install = jobs[job["extends"]]["before_script"][-1]
    assert f" -- {test}\n" in tests and install in tests and install in replay and "recognised" not in tests
    project.commit()
    assert project.check("--base", "main")["findings"] == []
    succeed(project, BIN / "zizmor", "--offline", "--strict-collection", ".")
    if ACTIONLINT:
        succeed(project, ACTIONLINT)


def test_the_check_cannot_be_turned_off_unseen(project):
    project.start("version = 1\n").gate("init", "--github")
    project.commit()
    path = ".github/workflows/quarantine-gate.yml"
    project.write({path: project.read(path) + "          check: false\n"})
    assert "suite-relaxed" in project.gate("check", "--base", "HEAD", code=1).stdout
