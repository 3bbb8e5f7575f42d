"""Runs `gate results` in this process, in a folder of its own."""

import json
from pathlib import Path
from xml.sax.saxutils import quoteattr

from click.testing import CliRunner

from gate.cli import cli
from tests.project import TODAY, entry

SAMPLES = Path(__file__).with_name("samples")


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def listing(test, substitute, before="", **fields):
    write("quarantine.toml", before + entry(test=test, substitute=substitute, **fields))


def results(*args, code):
    done = CliRunner().invoke(cli, ["results", f"--today={TODAY}", *map(str, args)], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output


def verdict(*args, code):
    return json.loads(results("--format=json", *args, code=code))


def failed(*args, code=1):
    return {failure["test"] for failure in verdict(*args, code=code)["failures"]}


def element(tag, inside="", **attributes):
    return f"<{tag}{''.join(f' {key}={quoteattr(str(value))}' for key, value in attributes.items())}>{inside}</{tag}>"


def case(classname, name, inside="", **attributes):
    return element("testcase", inside, classname=classname, name=name, **attributes)


def failing(classname, name, **attributes):
    return case(classname, name, "<failure/>", **attributes)


def suite(name, *cases, **attributes):
    return element("testsuite", "".join(cases), name=name, **attributes)


def report(*parts, to="junit.xml"):
    return write(to, element("testsuites", "".join(parts)))
