"""Writes the files that run the gate in CI, for the project's toolchains: GitHub's workflows, and GitLab's jobs."""

from __future__ import annotations

import json
import posixpath
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

import tomli
import yaml

from gate.errors import GateError
from gate.forges.forge import field_of
from gate.init.steps import SetupStep, create, template
from gate.vcs.refs import Refs
from gate.vcs.repo import Repo

# What is left to do on GitHub once each is written.
WORKFLOWS = {
    "quarantine-gate.yml": "make `quarantine-gate` a required check and create the label `quarantine-override`",
    "quarantine-replay.yml": "allow Actions to create pull requests, so that the weekly replay can propose its rows",
    "quarantine-tests.yml": "make `tests` a required check, in place of the test job that it repeats",
}
ACTION_PLACEHOLDER = "OWNER/quarantine-gate@0000000000000000000000000000000000000000"
_PIPELINE = ".gitlab-ci.yml"
_JOBS = ".gitlab/quarantine-gate.yml"
_SETTINGS = (
    'turn on "Pipelines must succeed" and, under Job token permissions, "Allow Git push requests to the repository";'
    " create the label `quarantine-override` and schedule a daily pipeline"
)
_REQUEST_RULE = "    - if: $CI_MERGE_REQUEST_IID || $CI_COMMIT_BRANCH\n"
# Only the owner and the name are taken, so a user name or a token in the URL goes no further.
_GITHUB = r"(?ai)(?:[a-z+]+://)?(?:[^/]*@)?github\.com(?::\d+/|[:/])([\w-]+/[\w.-]+?)(?:\.git)?"
_COMMIT = r"[0-9a-f]{40}"
_UNKNOWN = "# PLACEHOLDER: no package manager was recognised. Install what your tests need, and name their command.\n"


class Language(NamedTuple):
    """`step` installs it on GitHub, and `image` holds it on GitLab. `{}` in them stands for `version`."""

    step: str
    image: str
    version: str = ""
    version_files: tuple[str, ...] = ()
    version_pattern: str = ""


class Toolchain(NamedTuple):
    """A package manager. A project uses it if it has one of the files in `signs`."""

    name: str
    language: Language
    signs: tuple[str, ...]
    install: tuple[str, ...]
    test: str
    group: str = ""
    """What the last line of `install` gains for a dependency group that tests need. `extra` is for an extra."""
    extra: str = ""


_PYTHON = Language(
    'uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0\n  with:\n    python-version: "{}"',
    "python:{}",
    "3.13",
    (".python-version",),
    r"3\.\d\d",  # On GitLab the gate runs on it too, and needs 3.10.
)
_NODE = Language(
    "uses: actions/setup-node@249970729cb0ef3589644e2896645e5dc5ba9c38 # v6.5.0\n  with:\n"
    '    node-version: "{}"\n    package-manager-cache: false',
    "node:{}",
    "24",
    (".nvmrc", ".node-version"),
    r"\d\d",
)
_GO = Language(
    "uses: actions/setup-go@924ae3a1cded613372ab5595356fb5720e22ba16 # v6.5.0\n  with:\n    go-version-file: go.mod",
    "golang:1",
)
_VENV, _PIP, _PYTEST = "python -m venv .venv", ".venv/bin/python -m pip install pytest", ".venv/bin/python -m pytest"
_EDITABLE = (_VENV, f"{_PIP} -e .")
_UV = ("python -m pip install uv", "uv sync --locked")
_POETRY = ("python -m pip install poetry", "poetry config virtualenvs.in-project true", "poetry install")
_PNPM = ("corepack enable # From Node 25 on, install corepack first.", "pnpm install --frozen-lockfile")
_FOR_TESTS = ("test", "tests", "testing", "dev")
_LISTS = ("requirements-{}.txt", "requirements_{}.txt", "requirements/{}.txt", "{}-requirements.txt")
_REQUIREMENTS = ("requirements.txt", *(form.format(name) for form in _LISTS for name in _FOR_TESTS))

# Of each language, the first that fits is taken. Python's packages go in `.venv`, where the gate looks for them.
_TOOLCHAINS = (
    Toolchain("uv", _PYTHON, ("uv.lock",), _UV, "uv run --no-sync pytest", " --group {}", " --extra {}"),
    Toolchain("poetry", _PYTHON, ("poetry.lock",), _POETRY, "poetry run pytest", " --with {}", " --extras {}"),
    Toolchain("pip", _PYTHON, ("pyproject.toml", "setup.py"), _EDITABLE, _PYTEST, " --group {}", " -e '.[{}]'"),
    Toolchain("pip", _PYTHON, _REQUIREMENTS, (_VENV, _PIP), _PYTEST),
    Toolchain("pnpm", _NODE, ("pnpm-lock.yaml",), _PNPM, "pnpm test"),
    Toolchain("npm", _NODE, ("package-lock.json", "npm-shrinkwrap.json"), ("npm ci",), "npm test"),
    Toolchain("npm", _NODE, ("package.json",), ("npm install",), "npm test"),
    Toolchain("go", _GO, ("go.mod",), ("go mod download",), "go test ./..."),
)
_UNKNOWN_TOOLCHAIN = Toolchain("project", _PYTHON, (), (_VENV, _PIP), _PYTEST)


def toolchains_in(root: Path) -> list[Toolchain]:
    """One for each of the project's languages, told from the files at its top: `uv.lock` means `uv sync`."""
    try:
        pyproject = tomli.loads(_text(root / "pyproject.toml"))
    except tomli.TOMLDecodeError:
        pyproject = {}
    files = {sign for each in _TOOLCHAINS for sign in each.signs if (root / sign).is_file()}
    if not (pyproject.keys() & {"project", "build-system"}):  # It holds only some tool's settings.
        files.discard("pyproject.toml")
    has_tests = re.search(r'"test"\s*:\s*"(?!echo )', _text(root / "package.json"))
    is_others = any((root / name).exists() for name in ("yarn.lock", "bun.lock", "bun.lockb"))
    found: dict[Language, Toolchain] = {}
    for each in _TOOLCHAINS:
        if files.intersection(each.signs) and (each.language is not _NODE or (has_tests and not is_others)):
            found.setdefault(each.language, _for_project(each, root, pyproject))
    return list(found.values())


def _for_project(toolchain: Toolchain, root: Path, pyproject: object) -> Toolchain:
    """With the version that the project asks for, and the packages that it lists for its tests."""
    language, (*first, last) = toolchain.language, toolchain.install
    for flag, table in ((toolchain.group, "dependency-groups"), (toolchain.extra, "project.optional-dependencies")):
        if isinstance(listed := field_of(pyproject, table), dict):
            last += "".join(flag.format(name) for name in _FOR_TESTS if name in listed)
    if toolchain.name == "pip":
        last += "".join(f" -r {name}" for name in _REQUIREMENTS if (root / name).is_file())
    for name in language.version_files:
        if version := re.match(rf"(?a)v?({language.version_pattern})\b", _text(root / name)):
            language = language._replace(version=version[1])
    return toolchain._replace(language=language, install=(*first, last))


def _text(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.is_file() else ""


def write_workflows(repo: Repo) -> Iterator[SetupStep]:
    toolchains, address = toolchains_in(repo.root) or [_UNKNOWN_TOOLCHAIN], _action_address()
    default = Refs(repo).branches("origin").default
    branch = default.branch if default else repo.text("branch", "--show-current") or "main"
    values = {
        # To a branch filter, these two characters of a name would be operators.
        "BRANCH": json.dumps(re.sub(r"[+!]", r"\\\g<0>", branch), ensure_ascii=False),
        "SETUP": "".join(map(_github_setup, toolchains)) + template("github-gate.yml"),
        "TESTS": "".join(_filled("github-test.yml", NAME=each.name, TEST=each.test) for each in toolchains),
    }
    note = f" It takes the gate from {address}." if address else ""
    for name, setting in WORKFLOWS.items():
        path = f".github/workflows/{name}"
        yield _write(repo, _filled(name, **values), address, SetupStep(note, (), path, setting, "GitHub"))


def _github_setup(toolchain: Toolchain) -> str:
    step = toolchain.language.step.format(toolchain.language.version)
    install = "".join(f"    {line}\n" for line in toolchain.install)
    return f"{'' if toolchain.signs else _UNKNOWN}- {step}\n- name: Install the project\n  run: |\n{install}"


def write_pipeline(repo: Repo) -> Iterator[SetupStep]:
    """GitLab's jobs go in a file of their own, so that an existing .gitlab-ci.yml is only ever read."""
    toolchains, existing = toolchains_in(repo.root) or [_UNKNOWN_TOOLCHAIN], _text(repo.root / _PIPELINE)
    # A job has one image, so the scheduled ones get the first toolchain's.
    tests, project = "".join(map(_gitlab_tests, toolchains)), f".quarantine-{toolchains[0].name}"
    text, note = _filled("gitlab-jobs.yml", STAGE=json.dumps(_stage(existing)), TESTS=tests, PROJECT=project), ""
    if (repo.root / _PIPELINE).is_file() and not re.search(r"(?im)^[^#\n]*merge_request", existing):
        # A job that asked for them would start pipelines that hold no tests, and those would decide the merge.
        text = text.replace("  rules:\n" + _REQUEST_RULE, "")
        text = text.replace('"true" && $CI_MERGE_REQUEST_IID', '"true" && $CI_OPEN_MERGE_REQUESTS')
        note = f" {_PIPELINE} asks for no merge request pipelines, so neither do the jobs. The label needs them."
    yield _write(repo, text, _action_address(), SetupStep(note, (), _JOBS, _SETTINGS, "GitLab"))
    if done := create(repo, _PIPELINE, template("gitlab-ci.yml")):
        todo = "If the project relied on Auto DevOps or a pipeline file elsewhere, include the jobs there."
        yield SetupStep(done, (todo,), _PIPELINE)
    elif re.search(rf"(?m)^[^#\n]*{re.escape(_JOBS)}", existing):
        yield SetupStep(f"Left {_PIPELINE} alone: it includes the jobs already.")
    else:
        todo = f"No job runs until you add `- local: {_JOBS}` under `include:` in {_PIPELINE}."
        yield SetupStep(f"Left {_PIPELINE} alone: it exists already.", (todo,))


def _gitlab_tests(toolchain: Toolchain) -> str:
    install = ("" if toolchain.signs else _UNKNOWN) + "".join(f"- {line}\n" for line in toolchain.install)
    image = toolchain.language.image.format(toolchain.language.version)
    return _filled("gitlab-test.yml", NAME=toolchain.name, TEST=toolchain.test, IMAGE=image, INSTALL=install) + "\n"


def _stage(pipeline: str) -> str:
    """The stage for the gate's jobs. One that the pipeline does not list would make the whole pipeline invalid."""
    try:
        # This loader takes every value as text, and so passes over GitLab's own tags.
        documents = list(yaml.load_all(pipeline, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        return "test"
    match documents:
        case [*_, {"stages": list(listed)}] if "test" not in listed:
            return next((each for each in listed if isinstance(each, str) and each not in (".pre", ".post")), "test")
    return "test"


def _filled(name: str, **values: str) -> str:
    """A template with these values in place of their `@MARKS@`. One that fills a line is indented as its mark was."""
    text = re.sub(r"(?m)^( *)@(\w+)@\n", lambda found: textwrap.indent(values[found[2]], found[1]), template(name))
    return re.sub(r"@(\w+)@", lambda found: values.get(found[1], found[0]), text)


def _write(repo: Repo, text: str, address: str | None, step: SetupStep) -> SetupStep:
    """Fills in the gate's address, and writes the file that `step` commits. Returns `step`, if the file is new."""
    path, text = step.commit, text.replace("@ACTION@", address or ACTION_PLACEHOLDER)
    if address:
        text = re.sub(r" *# PLACEHOLDER: put in .*\n", "", text)
    done = create(repo, path, text)
    content, todo = (repo.root / path).read_bytes(), []
    if not content:
        again = f"`gate init --{step.forge.lower()}`"
        todo.append(f"{path} is empty, so it checks nothing. Delete it, then run {again} again.")
    if ACTION_PLACEHOLDER.encode() in content or (done and b"# PLACEHOLDER" in content):
        todo.append(f"In {posixpath.dirname(path)}, replace the placeholders, marked PLACEHOLDER.")
    if not done:
        return SetupStep(f"Left {path} alone: it exists already.", tuple(todo))
    return replace(step, done=done + step.done, todo=tuple(todo))


def _action_address() -> str | None:
    """Where on GitHub this copy of the gate came from, as a workflow's `uses:` spells it: `owner/name@commit`.

    It is read from what the installer recorded, and is None unless GitHub is known to have that commit.
    """
    try:
        match json.loads(metadata.distribution("quarantine-gate").read_text("direct_url.json") or "{}"):
            case {"subdirectory": _}:
                return None
            case {"url": str(url), "vcs_info": {"vcs": "git", "commit_id": str(commit)}}:
                return _address(url, commit)
            case {"url": str(url), "archive_info": _}:
                repository, _, archive = url.rpartition("/archive/")
                return _address(repository, archive.partition(".")[0])
            case {"url": str(url), "dir_info": {"editable": True}}:
                return _of_clone(Path(url2pathname(urlsplit(url).path)))
    except (metadata.PackageNotFoundError, ValueError, OSError, GateError):
        pass
    return None


def _of_clone(folder: Path) -> str | None:
    """The address of an editable install, if its commit has been pushed."""
    if not (folder / ".git").exists():  # It may lie inside another repository, whose remotes are not the gate's.
        return None
    repo = Repo(folder)
    for remote in sorted(repo.text("remote").split(), key=lambda name: name != "origin"):
        is_pushed = repo.ask("for-each-ref", "--count=1", "--contains=HEAD", f"refs/remotes/{remote}/")
        url = repo.ask("remote", "get-url", "--", remote)
        if is_pushed and url and (address := _address(url, repo.text("rev-parse", "HEAD"))):
            return address
    return None


def _address(url: str, commit: str) -> str | None:
    found = re.fullmatch(_GITHUB, url.rstrip("/"))
    return f"{found[1]}@{commit}" if found and re.fullmatch(_COMMIT, commit) else None
