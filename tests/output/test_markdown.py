"""A user's text stays text, as a Markdown parser reads it."""

import html
import re
import shlex

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gate.output.markdown import code, defused, mentions, prose, table
from gate.text import command

PIECES = [
    *"` `` ``` ~~~ \\ | ( ) * _ - # > ! a 1 &#64;x <br> <!----> <!-- <b> [l](u) [r]: /close @x #1 GH-1 www.x".split(),
    *("http://x", " ", "    ", "\t", "\n", "\n\n", "\r", "\u2028", "| a | b |\n| --- | --- |\n| ", "- ", "## "),
    *("`a|@x`", "\n:-\n", "\n- | -\n"),
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
TAGS = set("p br code pre hr ul ol li h1 h2 h3 h4 h5 h6 table thead tbody tr th td".split())


def assert_inert(markdown):
    page = MarkdownIt("commonmark").enable("table").render(markdown)
    assert set(re.findall(r"<(\w+)", page)) <= TAGS, markdown
    live = html.unescape(re.sub(r"(?s)<code>.*?</code>", " ", page))
    assert not re.search(r"@|://|www\.|#\d|GH-\d", live), markdown
    assert not re.search(r"(?m)^\s*/", markdown)


@settings(max_examples=400)
@given(TEXT)
def test_nothing_comes_alive(text):
    assert_inert(prose(text))
    assert_inert("\n".join(table(("a", "b"), [(prose(text), code(text))])))
    assert_inert(defused(text))


def test_our_own_markdown_is_left_as_it_is():
    rows = [(code("a|b `c`") + "<br>" + code("d_e"), prose("`x``y` costs 5% of *all* for @team"))]
    page = "\n".join(["### Title", "", *table(("One", "Two"), rows), "", "- an item"])
    assert defused(page) == page


def test_a_bar_in_code_shows_as_it_is_in_a_table_and_outside():
    span = code("a|b\\|c")
    for page in (span, "\n".join(table(["One"], [[span]]))):
        for written in (page, defused(page)):
            assert "<code>a|b\\|c</code>" in MarkdownIt("commonmark").enable("table").render(written)


def test_only_accounts_are_mentioned():
    owners = ["@desk, @shop/till", "@desk", "@all @ALL @all. a@example.invalid the team", "@x\n/close", "@[a](b)"]
    assert mentions(owners) == "@desk @shop/till @x"


def test_a_backtick_in_an_id_leaves_a_command_whole():
    for test in ("a.py::test[`]", "a.test.js::reads `x` and ``y``", "a.test.js::a `b", "a.test.js::a ` b"):
        said = prose(f"{test} fails; run {command('gate', 'add', test)}, or {command('gate', 'check')}")
        spans = [each.content for each in MarkdownIt().parseInline(said)[0].children if each.type == "code_inline"]
        assert [shlex.split(each) for each in spans[-2:]] == [["gate", "add", test], ["gate", "check"]]
