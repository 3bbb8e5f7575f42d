import base64
import hashlib
import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.results.support import case, failing, listing, report, results, suite, verdict

pytestmark = pytest.mark.usefixtures("empty_repository")


def at(seconds):
    return f"2031-03-10T12:{seconds // 60:02}:{seconds % 60:02}.000Z"


def build():
    return report(
        suite("Till", failing("Till", "opens", time=10), timestamp=at(70), time=30),
        suite(
            "Orders",
            case("Orders", "sums", time=4),
            case("Orders", "reads", "<skipped/>"),
            failing("Orders", "settles", time=6),
            timestamp=at(0),
            time=40,
        ),
        suite("Stock", case("Stock", "counts", time=15), timestamp=at(30), time=20),
    )


def timeline(*parts, code=0):
    return verdict("--timeline", report(*parts), code=code)["timeline"]


def test_text():
    assert results("--timeline", build(), code=1).startswith("""\
3 suites in 100 s, from 2031-03-10T12:00:00.000Z.
70.0 s (70%) belongs to no test, 20.0 s of it in 1 gap between suites.
Suites overlap for 10.0 s, up to 2 at once.

 # tests, - no test, X failure              Start   Length  In tests  Suite
|------------#X###                       |  0 s     40.0 s  10.0 s    Orders
|            --#######                   |  30.0 s  20.0 s  15.0 s    Stock
|                            --------X###|  70.0 s  30.0 s  10.0 s    Till

Longest gaps
 - 20.0 s from 50.0 s: after Stock, before Till

Failures

Failed at about 34.0 s: Orders::settles
   just before Orders::sums
   alongside   Stock

Failed at about 90.0 s: Till::opens
   just before Stock::counts
   alongside   no other suite
""")


def test_json_and_the_exit_code_is_the_verdicts():
    listing("Orders::settles", "Orders::sums")
    plain, found = verdict(build(), code=1), verdict("--timeline", build(), code=1)
    laid_out = found.pop("timeline")
    assert found == plain
    assert [laid_out[key] for key in ("seconds", "idle_seconds", "overlap_seconds", "peak")] == [100, 70, 10, 2]
    assert laid_out["gaps"] == [{"start": 50, "seconds": 20, "after": "Stock", "before": "Till"}]
    assert laid_out["failures"] == [
        {"test": "Orders::settles", "suite": "Orders", "at": 34, "previous": "Orders::sums", "alongside": ["Stock"]},
        {"test": "Till::opens", "suite": "Till", "at": 90, "previous": "Stock::counts", "alongside": []},
    ]


@pytest.mark.parametrize("stamp", ["", "yesterday", "2031-13-10T12:00:00", "0001-01-01T00:00:00+01:00", "10/03/2031"])
@pytest.mark.parametrize(("inside", "code"), [("", 0), ("<failure/>", 1)])
def test_without_timestamps_it_cannot_tell(stamp, inside, code):
    assert timeline(suite("A", case("A", "a", inside, time=1), timestamp=stamp), code=code) is None
    assert "Cannot tell" in results("--timeline", "junit.xml", code=code)
    assert "Cannot tell" in results("--format=html", "junit.xml", code=code)


@pytest.mark.parametrize(
    "stamp", ["2031-03-10T13:30:05.5+01:30", "2031-03-10T07:00:05.500000000-0500", "2031-03-10 12:00:05,5 UTC"]
)
def test_zones_and_fractions(stamp):
    found = timeline(suite("A", case("A", "a"), timestamp=at(0)), suite("B", case("B", "b"), timestamp=stamp))
    assert ([each["start"] for each in found["suites"]], found["notes"]) == ([0, 5.5], [])


def test_a_timestamp_with_no_zone_among_others_is_noted():
    found = timeline(suite("A", case("A", "a"), timestamp=at(0)), suite("A", case("B", "b"), timestamp=at(5)[:-1]))
    assert "name no zone" in found["notes"][0]
    assert found["suites"][0]["name"] == "A (junit.xml)"


def test_whole_seconds_make_up_no_worker_and_no_gap():
    stamps = ["2031-03-10T12:00:00", "2031-03-10T12:00:00", "2031-03-10T12:00:01", "2031-03-10T12:00:02"]
    found = timeline(*(suite(n, case(n, "a", time=0.6), timestamp=each, time=0.6) for n, each in enumerate(stamps)))
    assert (found["peak"], found["gaps"]) == (1, [])
    assert "whole seconds" in found["notes"][0]


def test_no_order_is_claimed_inside_a_parallel_suite():
    found = timeline(suite("A", case("A", "a", time=5), failing("A", "b", time=5), timestamp=at(0), time=6), code=1)
    assert (found["failures"][0]["at"], found["failures"][0]["previous"], found["idle_seconds"]) == (None, None, 0)
    assert "cannot tell" in results("--timeline", "junit.xml", code=1)


def test_nested_suites_count_towards_the_one_with_a_timestamp():
    found = timeline(suite("A", suite("B", case("B", "b", time=2)), case("A", "a", time=1), timestamp=at(0)))
    assert [(each["name"], each["tests"], each["seconds"]) for each in found["suites"]] == [("A", 2, 3)]


def test_a_long_run_draws_its_failures_and_its_longest_suites():
    long = (suite(f"S{n}.", case("A", n, time=n + 1), timestamp=at(n)) for n in range(40))
    said = results("--timeline", report(*long, suite("Brief", failing("B", "b"), timestamp=at(3))), code=1)
    assert "Not drawn: 11 more suites" in said
    assert [name in said for name in ("  Brief\n", "  S11.\n", "  S10.\n")] == [True, True, False]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=6))
def test_the_figures_agree_with_counting_second_by_second(suites):
    found = timeline(
        *(suite(n, case(n, "a", time=b), timestamp=at(start), time=a + b) for n, (start, a, b) in enumerate(suites))
    )
    seconds = range(min(each[0] for each in suites), max(map(sum, suites)))
    running = [sum(start <= now < start + a + b for start, a, b in suites) for now in seconds]
    assert found["idle_seconds"] == sum(all(not 0 <= now - start - a < b for start, a, b in suites) for now in seconds)
    assert found["overlap_seconds"] == sum(depth > 1 for depth in running)
    assert sum(gap["seconds"] for gap in found["gaps"]) == running.count(0)
    results("--timeline", "junit.xml", code=0)
    results("--format=html", "junit.xml", code=0)


def test_the_page_stands_alone_and_names_stay_text():
    name = '"><script src=x>café</script>'
    parts = (suite(name + str(n), failing(name, name, time=1), timestamp=at(9 * n), time=2) for n in range(2))
    page = results("--format=html", report(*parts), code=1)
    tags, attributes, text = set(), set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, given: (tags.add(tag), attributes.update(dict(given)))
    parser.handle_data = text.append
    parser.feed(page)
    assert page.isascii() and f"{name}1" in "".join(text)
    assert {"rect", "circle", "table"} <= tags and not tags & {"script", "link", "img"}
    assert not attributes & {"src", "href", "style"}
    digest = base64.b64encode(hashlib.sha256(re.search("(?s)<style>(.*)</style>", page)[1].encode()).digest())
    assert f"default-src 'none'; style-src 'sha256-{digest.decode()}';" in page
