"""Finds the test runs in a file of commands: a Makefile, tox.ini, package.json, a noxfile, a script or a CI's file."""

import ast
import configparser
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import tomli

from gate.errors import reading
from gate.languages.python.syntax import parse
from gate.selection.commands import GATE, RESULTS, Invocation, Shell, run_of, runs_in
from gate.selection.javascript import manifest, table_in
from gate.selection.settings import holds_commands, is_pipeline, line_of, words_of
from gate.testid import folders_of

Tasks = dict[str, list[Invocation]]  # the name of each job, target or script, with its test runs, which may be none
_MAX_MENTIONS = 1_000
# Steps that read a JUnit report, and may be set to fail the job by it.
_PUBLISHERS = r"test-reporter|junit-report|publish-unit-test|PublishTestResults|\bjunit[ (]+(?:['\"]|\w+:)"


def tasks_in(path: str, text: str) -> Tasks:
    """Reads a file that `holds_commands`. Raises ValueError if it does not parse."""
    name = path.rpartition("/")[2]
    with reading(path):
        if is_pipeline(path) or name == ".pre-commit-config.yaml":
            from gate.selection import pipelines  # PyYAML is slow to load.

            found = pipelines.jobs_in(path, text) if is_pipeline(path) else {"": pipelines.hooks_in(text)}
        else:
            found = _READERS.get(name, _in_script)(text) if text else {}
    placed = [replace(run, path=path, job=job) for job, runs in found.items() for run in runs]
    judges = [run for run in placed if run.runner == RESULTS and run.can_fail]
    is_published = re.search(_PUBLISHERS, text) is not None
    tasks: Tasks = {job: [] for job in found}
    for run in placed:
        if run.unheeded and run.runner not in (GATE, RESULTS):
            # `gate results` fails in the tests' place, later in their job or in a job of its own.
            if any(each.line >= run.line if each.job == run.job else len(found[each.job]) == 1 for each in judges):
                run = replace(run, unheeded="", in_doubt=False)
            elif is_published:
                run = replace(run, in_doubt=True)
        tasks[run.job].append(run)
    return tasks


def runs_of_project(paths: Iterable[str], read: Callable[[str], str]) -> list[Invocation]:
    """The test runs in all of a project's files that parse."""
    found = []
    for path in filter(holds_commands, paths):
        with suppress(ValueError):
            found += [run for runs in tasks_in(path, read(path)).values() for run in runs]
    return found


def paths_given_to_pytest(paths: Iterable[str], read: Callable[[str], str]) -> dict[str, str]:
    """The paths that the project's commands hand to pytest, each with the file that names it. A variable is `*`.

    Only the lines that mention pytest are read, as shell. That is near enough, and loads no YAML.
    """
    found = {}
    for path in filter(holds_commands, paths):
        text = re.sub(r"(?m)#.*|\\\n|\{tox\w+\}/", " ", read(path))
        lines = "\n".join(re.findall(r"\bpytest\b[^;&|\n]*", text)[:_MAX_MENTIONS])
        lines = re.sub(r"\{(?:posargs|env:\w+|\w+):-?([^{}]*)\}", r" \1", lines)  # A default is taken as the value.
        lines = re.sub(r"(?<=/)(?:\$\{\{.*?\}\}|\$?[{(].*?[})]|\$\w+)", "*", lines)
        if not lines:
            continue
        with reading(path):
            named = {target for run in runs_in(re.sub("[]\"',]", " ", lines), Shell()) for target in run.targets}
        named.update(re.findall(r"(?:\bcd|working-directory:|change_?dir *=) +(?:\./)?([\w/.-]*\w)", text))
        found.update({folder + target: path for target in named for folder in ("", folders_of(path)[0])})
    return found


def _recipe(line: str, number: int, added: str = "", shell: str = "") -> list[Invocation]:
    """The test runs in one line of make or tox, where a leading `-` ignores the failure.

    `shell` has the options that the file gives its shell.
    """
    command = line.lstrip("@+-\t ")
    prefix = "a leading -" if "-" in line.removesuffix(command) else ""
    runs = runs_in(command, Shell(added=words_of(added)).after(re.findall(r"[-+\w]+", shell)))
    return [replace(run, line=number).discarded(prefix) for run in runs]


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line with its number. One that ends in a backslash is joined to the next."""
    number = 1
    for line in re.split(r"(?<!\\)\n", text):
        yield number, line.replace("\\\n", " ")
        number += line.count("\n") + 1


def _in_makefile(text: str) -> Tasks:
    variables = dict(re.findall(r"(?m)^(?:export +)?(\w+) *[:?+]?= *(.*)", text))
    tasks: Tasks = {}
    shell = " ".join(re.findall(r"(?m)^(?:\.?SHELL(?:FLAGS)?\b|set shell\b|[ \t]+set (?=-.*(?<!\\)$))(.*)", text))
    runs: list[Invocation] = []
    for number, line in _lines(text):
        line = re.sub(r"\$[({](\w+)[)}]", lambda at: variables.get(at[1], at[1].lower()), line)
        if target := re.match(r"([\w./-]+)[^:=\n]*:(?!=)([^;#]*);?(.*)", line):
            runs = tasks.setdefault(target[1], [])
            needed = [word for word in target[2].split() if "test" in word and not target[1].startswith(".")]
            runs += [run for word in needed for run in _recipe(f"make {word}", number)]
            runs += _recipe(target[3], number)
        elif line.startswith(("\t", " ")):
            runs += _recipe(line, number, variables.get("PYTEST_ADDOPTS", ""), shell)
    for ignore in re.finditer(r"(?m)^\.IGNORE *:(.*)", text):
        for name in tasks.keys() & (ignore[1].split() or tasks):
            tasks[name] = [run.discarded(".IGNORE") for run in tasks[name]]
    return tasks


def _in_tox_ini(text: str) -> Tasks:
    if "[testenv" not in text:
        return {}
    sections = configparser.ConfigParser(interpolation=None, strict=False)  # tox reads the file with this too.
    try:
        sections.read_string(text)
    except configparser.Error:
        raise ValueError("it is not a valid INI file") from None
    tasks: Tasks = {}
    for name, section in sections.items():
        # Any other section inherits the commands of `[testenv]`, and `{[name]commands}` takes another's.
        commands = section.get("commands", "")
        if name.startswith("testenv") and (name == "testenv" or "commands" in section) and "]commands}" not in commands:
            added = re.search(r"PYTEST_ADDOPTS *= *(.*)", section.get("setenv", section.get("set_env", "")))
            ignored = "ignore_outcome = true" if section.get("ignore_outcome", "").lower() == "true" else ""
            tasks[name] = []
            for _, line in _lines(commands):
                command = re.sub(r"\{posargs:?([^{}]*)\}", r"\1", re.sub(r"^[\w!,{}-]+: ", "", line))
                for run in _recipe(command, 1, added[1] if added else ""):
                    number = line_of(text, f"[{name}]", "commands", line.partition("  ")[0])
                    tasks[name].append(replace(run, line=number).discarded(ignored))
    return tasks


def _in_toml(text: str) -> Tasks:
    """tox's commands, and the scripts of Hatch, PDM, Poe and Pixi."""
    if not re.search(r"commands|scripts|tasks", text):
        return {}
    tasks: Tasks = {}
    pending: list[tuple[str, dict[str, object]]] = [("", tomli.loads(text))]
    while pending:
        name, table = pending.pop()
        for key, value in table.items():
            if isinstance(value, dict):
                pending.append((f"{name}.{key}", value))
            elif key == "legacy_tox_ini":
                tasks |= _in_tox_ini("\n" * (line_of(text, key) - 1) + str(value))
            elif key == "commands" or re.search(r"^\.tool\..*\b(?:scripts|tasks)\b", name):
                line = line_of(text, name[1:], key)
                commands = value if isinstance(value, list) else [value]
                runs = [run for command in commands for run in _recipe(_joined(command), line)]
                ignored = table.get("ignore_outcome") is True
                tasks[f"{name[1:]}.{key}"] = [run.discarded("ignore_outcome" if ignored else "") for run in runs]
    return tasks


def _joined(command: object) -> str:
    return shlex.join(word for word in command if isinstance(word, str)) if isinstance(command, list) else str(command)


def _in_package_json(text: str) -> Tasks:
    scripts = table_in(manifest(text), "scripts")
    return {name: _recipe(line, line_of(text, '"scripts"', f'"{name}"')) for name, line in scripts.items()}


def _in_noxfile(text: str) -> Tasks:
    tasks: Tasks = {}
    for function in parse(text.encode())[0].body:
        if not isinstance(function, ast.FunctionDef):
            continue
        runs = tasks.setdefault(function.name, [])
        for call in ast.walk(function):
            if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr == "run":
                words = [str(each.value) if isinstance(each, ast.Constant) else "$VALUE" for each in call.args]
                codes = [ast.unparse(each) for each in call.keywords if each.arg == "success_codes"]
                unheeded = next((each for each in codes if re.search(r"\b1\b|range", each)), "")
                if run := run_of(words):
                    runs.append(replace(run, line=call.lineno).discarded(unheeded))
    return tasks


def _in_script(text: str) -> Tasks:
    shebang = text.partition("\n")[0].split() if text.startswith("#!") else []
    return {"": list(runs_in(text, Shell().after(shebang)))}


def _in_jenkinsfile(text: str) -> Tasks:
    steps = re.finditer(r"""(?ms)^[^/\n]*?\b(?:sh|bat)\b[ (]*(?:script: *)?('''|\"\"\"|'|")(.*?)\1""", text)
    scripts = {text.count("\n", 0, step.start(2)) + 1: step[2] for step in steps}
    return {"": [run for line, script in scripts.items() for run in runs_in(script, Shell(errexit=True), line)]}


_READERS: dict[str, Callable[[str], Tasks]] = {
    **dict.fromkeys(("Makefile", "makefile", "GNUmakefile", "justfile", "Justfile"), _in_makefile),
    **dict.fromkeys(("tox.ini", "setup.cfg"), _in_tox_ini),
    **dict.fromkeys(("tox.toml", "pyproject.toml"), _in_toml),
    "package.json": _in_package_json,
    "noxfile.py": _in_noxfile,
    "Jenkinsfile": _in_jenkinsfile,
}
