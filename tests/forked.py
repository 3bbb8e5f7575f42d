"""Runs the gate and pytest in forks of processes that have imported them, which is far quicker than a new process.

Wherever a fork could differ from a new process, as with another PYTHONPATH, a new one is started after all.
"""

import os
import random
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import gate.cli.lab
from gate.cli import main
from gate.lab.python import python_for
from gate.lab.runners.pytest import process as pytest_process
from tests import fork_server

# These are read as Python or GitPython starts, so a fork could not take them on.
READ_AT_START = ("PYTHON", "LANG", "LC_", "GIT_PYTHON", "COVERAGE")
# The lab tries the same few values of these in every test, so each is worth a server.
VARIED = ("PYTHONHASHSEED", "PYTHONUTF8", "LC_ALL")
# The default hash seed, and the first that the matrix draws. Under any other, such as a replay draws anew each time, a
# fork has the variable as it was given, and orders its sets as one of these would.
_drawn = random.Random(1)
HASH_SEEDS = (1, *(_drawn.randrange(1, 2**32) for _ in range(6)))
# All of the gate is imported beforehand, but for what runs inside pytest, and what the `otel` extra is needed for.
NOT_PRELOADED = {"child", "pin", "pytest_plugin", "otel"}
LIBRARIES = ("filelock", "git", "psutil", "tomlkit", "unittest.mock", "yaml")
# A first session loads what pytest imports late, and fills its caches. The modules under `child` read their variables
# as they are imported, so only what they build on is imported here.
FOR_PYTEST = """\
import inspect, os, pdb, pytest, runpy, sys, tempfile, unittest
with tempfile.TemporaryDirectory() as folder:
    with open(file := os.path.join(folder, "test_warm_up.py"), "w") as source:
        source.write("def test_passes(): pass")
    pytest.main([file, "-c", os.devnull, "--rootdir", folder, "--import-mode=importlib", "--capture=no"])
del sys.modules["test_warm_up"]
import gate.junit.cases, gate.languages.catalog, gate.ledger.disk, gate.muting.terms, landlock
import gate.lab.conditions.clock, gate.lab.conditions.neighbour, gate.lab.runners.pytest.messages, gate.lab.shell
import gate.lab.workspace.confinement, gate.lab.workspace.copy
inspect.stack()  # It indexes every module, as pytest would to explain a failure.
sys.stdout.flush()
"""

# `gate add` and its like cut their searches short to end within a minute. What they find must not depend on the load.
gate.cli.lab.A_MINUTE = 600

RUN_MODULE = """\
import os, runpy, sys
sys.path[0], sys.orig_argv = os.getcwd(), [sys.executable, "-m", {0!r}, *sys.argv[1:]]
runpy.run_module({0!r}, run_name="__main__", alter_sys=True)
"""

dispatcher = cache(fork_server.start)


def _differing(env, usual):
    return {name for name, _ in env.items() ^ usual.items() if env.get(name) or usual.get(name)}


def can_fork(env, usual):
    """GitPython looks for git as it is imported, so the gate needs the usual PATH too."""
    return sys.platform == "linux" and not any(
        name.startswith((*READ_AT_START, "PATH")) for name in _differing(env, usual)
    )


def can_fork_pytest(cwd, env, usual):
    """`python -m` looks in the current folder first, where a file may take the place of a module that a fork has."""
    own = {name.removesuffix(".py") for name in os.listdir(cwd)}
    starts_alike = can_fork(env | {"PATH": usual["PATH"]}, usual | _varied(env))
    return starts_alike and own.isdisjoint({"pytest", "gate", *sys.stdlib_module_names})


def _varied(env):
    return {name: env[name] for name in VARIED if env.get(name)}


def _pytest_server(env, usual):
    variables = usual | _varied(env)
    given = variables.get("PYTHONHASHSEED", "")
    if given.isdecimal() and (seed := int(given)) not in (0, *HASH_SEEDS):
        variables["PYTHONHASHSEED"] = str(HASH_SEEDS[seed % len(HASH_SEEDS)])
    return _server(FOR_PYTEST, variables)


def _server(code, env):
    return code, tuple(sorted(env.items()))


@cache
def _for_the_gate():
    package = Path(gate.__file__).parent
    paths = sorted(path.relative_to(package).with_suffix("").parts for path in package.rglob("[a-z]*.py"))
    modules = [".".join(("gate", *parts)) for parts in paths if NOT_PRELOADED.isdisjoint(parts)]
    return f"import {', '.join([__name__, *LIBRARIES, *modules])}; {__name__}.warm_up()"


def warm_up():
    """The lab starts a Python to learn about it, and remembers the answer."""
    python_for(Path.cwd(), Path.cwd())


def run_pytest(args, cwd, env, stdin, usual):
    return _run(_pytest_server(env, usual), RUN_MODULE.format("pytest"), args, cwd, env, stdin)


def run_gate(args, cwd, env, stdin, usual):
    code = f"import {__name__}; {__name__}.gate_main(DISPATCHER, {usual!r})"
    return _run(_server(_for_the_gate(), usual), code, args, cwd, env, stdin)


def _run(server, code, args, cwd, env, stdin):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        paths = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        paths[0].write_bytes(os.fsencode(stdin))
        streams = [stack.enter_context(open(path, mode)) for path, mode in zip(paths, "raa", strict=True)]
        status = fork_server.Fork(dispatcher(), server, code, args, cwd, env, streams).wait()
        printed = [path.read_text("utf-8", "surrogateescape") for path in paths[1:]]
    return subprocess.CompletedProcess(args, status, *printed)


def gate_main(descriptor, usual):
    line = socket.socket(fileno=descriptor)
    pytest_process.subprocess = forking_subprocess(lambda: line, usual)
    sys.argv[0] = "gate"
    main()


def forking_subprocess(line, usual):
    """Stands in for `subprocess` where the lab starts its pytest. `line()` leads to the dispatcher."""

    def popen(argv, *, cwd, env, stderr, **options):
        if not (tuple(argv[:2]) == (sys.executable, "-m") and can_fork_pytest(cwd, env, usual)):
            return subprocess.Popen(argv, cwd=cwd, env=env, stderr=stderr, **options)
        (its_input, our_output), (our_input, its_output) = os.pipe(), os.pipe()
        with open(its_input, "rb") as stdin, open(its_output, "wb") as stdout:
            code = "import os; os.setsid()\n" + RUN_MODULE.format(argv[2])
            server = _pytest_server(env, usual)
            fork = fork_server.Fork(line(), server, code, argv[3:], cwd, env, [stdin, stdout, stderr])
        fork.stdin, fork.stdout = os.fdopen(our_output, "wb"), os.fdopen(our_input, "rb")
        return fork

    return SimpleNamespace(Popen=popen, PIPE=subprocess.PIPE)
