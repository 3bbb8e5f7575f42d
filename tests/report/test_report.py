import json
import os
import re
import shutil
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from gate.report.owners import Owners
from tests.project import FEES, GUARDED, HARMLESS, TEST, TEST_FEES, TODAY, day, entry, marked
from tests.rules.judging import replay

HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(1)> \"' | [a](http://e.invalid) \x1b[2J\n::error::x"


def on(offset):
    return {"env": {"GIT_COMMITTER_DATE": f"{day(offset)}T12:00:00Z"}}


def report(project, form="json"):
    out = project.gate("report", f"--today={TODAY}", f"--format={form}").stdout
    return json.loads(out) if form == "json" else out


def test_interest_follows_an_entry_through_its_history(project):
    project.start(entry())
    project.commit({"quarantine.toml": ""}, **on(-60))
    project.commit({"library/fees.py": FEES + "# before the loan\n"}, **on(-30))
    project.commit({"quarantine.toml": entry(expires=day(-10))}, **on(-20))
    first = project.commit(GUARDED, **on(-15))
    project.commit({"quarantine.toml": "[[broken"} | HARMLESS, **on(-12))
    project.commit({"quarantine.toml": entry(expires=day(1))}, **on(-11))
    second = project.commit({"library/fees.py": FEES}, **on(-5))
    renamed = {"tests/test_fees.py": TEST_FEES.replace("test_late_fee", "test_overdue")}
    project.write(renamed | {"quarantine.toml": entry(test="tests/test_fees.py::test_overdue", expires=day(9))})
    (found,) = report(project)["entries"]
    assert (found["opened"], found["days_asleep"], found["days_left"], found["extensions"]) == (str(day(-20)), 20, 9, 2)
    assert [each["commit"] for each in found["unverified"]] == [second, first]


@pytest.mark.parametrize(("released", "days"), [(-40, 10 + 20), (-41, 10)])
def test_time_in_quarantine_includes_a_recent_loan_of_the_same_test(project, released, days):
    project.start("")
    for offset, text in [(-60, entry()), (-50, entry(note="Edited.")), (released, ""), (-10, entry())]:
        project.commit({"quarantine.toml": text}, **on(offset))
    (found,) = report(project)["entries"]
    assert (found["opened"], found["days_asleep"]) == (str(day(-10)), days)


def test_entry_that_is_not_committed_has_cost_nothing(project):
    project.start("").commit(GUARDED)
    project.write({"quarantine.toml": entry(opened=TODAY)})
    assert "0 days in quarantine, 0 extensions, 0 unverified commits" in report(project, "text")


def test_report_before_the_first_commit(project):
    project.git("init", "-q")
    assert "gate init" in project.gate("report", code=2).stderr
    assert "not committed yet" in report(project.write({"quarantine.toml": entry()}), "text")


@pytest.mark.parametrize("form", ["text", "json", "markdown", "html"])
def test_every_format_has_the_whole_table(project, form):
    source = marked(marked(TEST_FEES, "test_late_fee", "pytest.mark.skip"), "test_shelf", "pytest.mark.xfail")
    source += "\n@pytest.mark.skip\ndef test_print(): pass\n"
    source += "\n@pytest.mark.skipif(WINDOWS, reason='ACLs')\ndef test_acl(): pass\n"
    ledger = entry() + "[quarantine.proof]\nmutants = 9\ncaught = 7\n"
    ledger += "[[exempt]]\ntest = 'tests/test_fees.py::test_print'\nreason = 'Needs a printer.'\n"
    project.start(ledger, {"tests/test_fees.py": source, ".github/CODEOWNERS": "* @all\n/tests/ @desk\n"})
    out = str(report(project, form))
    wanted = (TEST, "overdue book", "test_fee_grows_with_days", "caught 7 of 9", "@desk", "order", "library/fees.py")
    assert all(text in out for text in (*wanted, "Needs a printer.", "test_shelf", "20"))
    assert "test_acl" not in out and "@all" not in out and out.count("pytest.mark") == 1


def test_init_counts_the_freezes_and_they_block_nothing(project):
    frozen = {"tests/test_fees.py": marked(TEST_FEES, "test_shelf", "pytest.mark.skip"), "quarantine.toml": None}
    out = project.start(files=frozen).gate("init").stdout
    assert "Found 1 marked test with no entry" in out and "`gate report`" in out
    assert [each["test"] for each in report(project)["unlisted_freezes"]] == ["tests/test_fees.py::test_shelf"]
    assert project.check()["findings"] == []


@pytest.mark.parametrize(
    ("rules", "owner"),
    [
        ("*.py @a\ntests/ @b @c # the desk\n", "@b @c"),
        ("\ufeff* @all\r\nlibrary/ @fees\r\n", "@fees"),
        ("* @all\n", "@all"),
        ("* @all\ntests/* @flat\n", "@all"),
        ("* @all\n/tests/unit\n", ""),
        ("tests/unit/my\\ test.py @spaced\n", "@spaced"),
        ("[Tests][2] @section\ntests/\n", "@section"),
    ],
)
def test_owners(tmp_path, rules, owner):
    (tmp_path / "CODEOWNERS").write_bytes(rules.encode())
    assert Owners(tmp_path).of("tests/unit/my test.py", ["library/fees.py"]) == owner


class Elements(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.found.append((tag, dict(attrs)))


@pytest.fixture
def hostile(project):
    fields = dict.fromkeys(("obligation", "attribution", "owner", "issue", "note"), HOSTILE)
    ledger = entry(**fields, test=f"a.B::{HOSTILE}", substitute=f"a.C::{HOSTILE}", guards=["<img src=x>", "*.py"])
    ledger += replay(day(-9)) + replay(day(-2), runs=10) + entry(expires=day(-3)) + entry(test="a.D::e", expires=None)
    project.start(ledger + f"[[exempt]]\ntest = 'a.E::f'\nreason = {json.dumps(HOSTILE)}\n").write(GUARDED)
    project.git("commit", "-qam", "<script>alert(1)</script>")
    return project


def test_ledger_text_stays_text(hostile):
    for page in (report(hostile, "html"), MarkdownIt("commonmark").enable("table").render(report(hostile, "markdown"))):
        elements = Elements(page).found
        assert not {tag for tag, _ in elements} & {"script", "img", "a", "link"}
        assert not any(name in ("src", "href") or name.startswith("on") for _, given in elements for name in given)
    text = report(hostile, "text")
    assert "\x1b" not in text and not re.search(r"^\s*::", text, re.MULTILINE)


# The page admits no script, so a frame around it does the measuring.
FRAME = """<iframe src="report.html" width="{width}" height="900" onload="
  const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  document.title = JSON.stringify({{
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    background: getComputedStyle(page.body).backgroundColor,
    bars: all('.row rect').filter(bar => bar.getBoundingClientRect().width > 0).length,
    points: all('circle').map(point => Math.round(point.cy.baseVal.value)),
    heading: all('h3').map(each => each.textContent).find(text => text.includes('script')),
  }})"></iframe>"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize(("width", "dark"), [(1100, False), (360, True)])
def test_page_in_a_browser(hostile, tmp_path, width, dark):
    hostile.write({"report.html": report(hostile, "html"), "frame.html": FRAME.format(width=width)})
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (os.geteuid() == 0) + f" --blink-settings=preferredColorScheme={int(not dark)}"
    done = hostile.run(
        "chromium", *flags.split(), f"--user-data-dir={tmp_path}/profile", (hostile.root / "frame.html").as_uri()
    )
    seen = json.loads(re.search(r"<title>(.*)</title>", done.stdout)[1])
    assert seen["overflow"] == 0
    assert (seen["background"] == "rgb(255, 255, 255)") is not dark
    assert seen["bars"] == 4 and seen["points"][0] > seen["points"][1]
    assert seen["heading"].startswith("&lt;script&gt;alert(1)")
