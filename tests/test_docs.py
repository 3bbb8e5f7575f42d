"""The docs and the messages say only what the program does."""

import re
import sys

import click
import pytest

from gate.cli import COMMANDS, cli
from gate.ledger.schema import ENTRY, POLICY
from tests.project import GUARDED, NEVER, ROOT, TEST, entry

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "benchmarks/README.md"])
MANUAL = "\n".join(page.read_text() for page in PAGES)


def options(name):
    return {option for param in cli.get_command(None, name).params for option in param.opts if option.startswith("--")}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_tutorial_runs_and_reads_as_written(project):
    done = project.run(sys.executable, ROOT / "examples/demo.py")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("\n== ") == len(blocks("docs/tutorial.md", "sh")) + 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
    assert page.name in (ROOT / "README.md").read_text() or page.name == "README.md"
    assert all((ROOT / path).exists() for path in re.findall(r"`(gate/[\w/]+\.py)`", page.read_text()))


def test_every_command_that_is_named_exists():
    sources = [*ROOT.glob("gate/**/*.py"), *ROOT.glob("gate/init/templates/*.*ml"), ROOT / "hooks/pre-push"]
    text = "\n".join([MANUAL, *(path.read_text() for path in sources)])
    named = re.findall(r"`gate ([a-z]+)([^`\n]*)`", text)
    named += re.findall(r"command\(.gate., .([a-z]+).([^)]*)\)", text)
    named += re.findall(r"^gate ([a-z]+)(.*)", "".join(b for page in PAGES for b in blocks(page, "sh")), re.MULTILINE)
    assert len(named) > 100
    for name, rest in named:
        assert name in COMMANDS
        own = rest.partition(" -- ")[0]  # What follows is the command that `gate run` wraps.
        assert set(re.findall(r"--[a-z-]+", own)) <= options(name) | {"--help"}, (name, rest)


def test_every_option_has_help():
    params = [(name, param) for name in COMMANDS for param in cli.get_command(None, name).params]
    assert [(name, param.opts) for name, param in params if isinstance(param, click.Option) and not param.help] == []


def test_every_key_is_documented():
    ledger = (ROOT / "docs/ledger.md").read_text()
    assert [key for key in (*ENTRY, *POLICY) if not re.search(rf"[`.]{key}[`\]]", ledger)] == []


def test_python_example(project):
    project.start(entry(expires=NEVER)).write(GUARDED)
    done = project.run(sys.executable, "-c", *blocks("docs/setup.md", "python"))
    assert done.stdout == "error guard-touched library/fees.py 6\nblocked\n"


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("gate rep", "replay report"),
        ("gate check --wa", "--warn-only --wake"),
        ("gate explain exp", "expired expiring"),
        *((f"gate {name} tests/", TEST) for name in ("release", "replay", "extend", "prove")),
    ],
)
def test_completion_in_bash(project, words, offered):
    set_up = blocks("docs/ledger.md", "sh")[1].splitlines()[0]
    ask = f'COMP_WORDS=({words}); COMP_CWORD={words.count(" ")}; _gate_completion gate; echo "${{COMPREPLY[@]}}"'
    assert project.start().run("bash", "-c", f"{set_up}\n{ask}").stdout.split() == offered.split()
