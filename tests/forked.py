"""Runs the gate and pytest in forks of processes that have imported them, which is far quicker than a new process.

Wherever a fork could differ from a new process, as under another locale, a new one is started after all.
"""

import os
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
from gate.lab.runners.pytest import process
from tests import fork_server

# These are read as Python or GitPython starts, so a fork could not take them on.
READ_AT_START = ("PYTHON", "PATH", "LANG", "LC_", "TZ", "GIT_PYTHON", "COVERAGE")
# All of the gate is imported beforehand, but for what runs inside pytest, and what the `otel` extra is needed for.
NOT_PRELOADED = {"child", "pin", "pytest_plugin", "otel"}
LIBRARIES = ("git", "psutil", "tomlkit", "unittest.mock", "yaml")
PYTEST = ("pytest", "_pytest.junitxml", "_pytest.skipping", "_pytest.unittest", "pdb")
# The modules under `child` read their variables as they are imported. These are most of what they import.
FOR_TRIALS = (*PYTEST, "unittest", "gate.lab.runners.pytest.messages", "gate.lab.conditions.clock")
# The default, and the next few, under which a proof or a triage runs the test too.
HASH_SEEDS = ("1", "2", "3", "4", "5")

# `gate add` and its like cut their searches short to end within a minute. What they find must not depend on the load.
gate.cli.lab.A_MINUTE = 600

RUN_MODULE = """\
import os, runpy, sys
sys.path[0], sys.orig_argv = os.getcwd(), [sys.executable, "-m", {0!r}, *sys.argv[1:]]
runpy.run_module({0!r}, run_name="__main__", alter_sys=True)
"""


def can_fork(env, usual):
    differing = {name for name, _ in env.items() ^ usual.items()}
    return sys.platform == "linux" and not any(name.startswith(READ_AT_START) for name in differing)


def can_fork_pytest(cwd, env, usual):
    """`python -m` looks in the current folder first, where a file may take the place of a module that a fork has."""
    own = {name.removesuffix(".py") for name in os.listdir(cwd)}
    return can_fork(env, usual) and own.isdisjoint({"pytest", "gate", *sys.stdlib_module_names})


@cache
def _pytest_server(usual):
    return fork_server.start(PYTEST, dict(usual))


@cache
def trial_servers(usual):
    return {seed: fork_server.start(FOR_TRIALS, dict(usual, PYTHONHASHSEED=seed)) for seed in HASH_SEEDS}


@cache
def _gate_server(usual):
    """The server, and the code that runs the gate in a fork of it."""
    package = Path(gate.__file__).parent
    paths = sorted(path.relative_to(package).with_suffix("").parts for path in package.rglob("[a-z]*.py"))
    modules = [".".join(("gate", *parts)) for parts in paths if NOT_PRELOADED.isdisjoint(parts)]
    trials = {seed: server.fileno() for seed, server in trial_servers(usual).items()}
    code = f"import {__name__}; {__name__}.gate_main({trials!r}, {dict(usual)!r})"
    return fork_server.start([__name__, *LIBRARIES, *modules], dict(usual), list(trials.values())), code


def run_pytest(args, cwd, env, stdin, usual):
    return _run(_pytest_server(tuple(usual.items())), RUN_MODULE.format("pytest"), args, cwd, env, stdin)


def run_gate(args, cwd, env, stdin, usual):
    return _run(*_gate_server(tuple(usual.items())), args, cwd, env, stdin)


def _run(server, code, args, cwd, env, stdin):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        paths = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        paths[0].write_bytes(os.fsencode(stdin))
        streams = [stack.enter_context(open(path, mode)) for path, mode in zip(paths, "raa", strict=True)]
        status = fork_server.Fork(server, code, args, cwd, env, streams).wait()
        printed = [path.read_text("utf-8", "surrogateescape") for path in paths[1:]]
    return subprocess.CompletedProcess(args, status, *printed)


def gate_main(trials, usual):
    servers = {seed: socket.socket(fileno=descriptor) for seed, descriptor in trials.items()}
    process.subprocess = forking_subprocess(lambda: servers, usual)
    sys.argv[0] = "gate"
    main()


def forking_subprocess(servers, usual):
    """Stands in for `subprocess` where the lab starts its pytest. `servers()` gives the `trial_servers`."""

    def popen(argv, *, cwd, env, stderr, **options):
        seed, own = env.get("PYTHONHASHSEED"), (sys.executable, "-m", process.MAIN)
        if not (argv == own and seed in HASH_SEEDS and can_fork_pytest(cwd, env, usual | {"PYTHONHASHSEED": seed})):
            return subprocess.Popen(argv, cwd=cwd, env=env, stderr=stderr, **options)
        (its_input, our_output), (our_input, its_output) = os.pipe(), os.pipe()
        with open(its_input, "rb") as stdin, open(its_output, "wb") as stdout:
            code = "import os; os.setsid()\n" + RUN_MODULE.format(argv[-1])
            fork = fork_server.Fork(servers()[seed], code, [], cwd, env, [stdin, stdout, stderr])
        fork.stdin, fork.stdout = os.fdopen(our_output, "wb"), os.fdopen(our_input, "rb")
        return fork

    return SimpleNamespace(Popen=popen, PIPE=subprocess.PIPE)
