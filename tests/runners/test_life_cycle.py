"""The life of a loan, from the first diagnosis to its release, under each real runner."""

import json

import pytest
import tomli

from tests.project import TODAY, entry
from tests.runners import node_tools
from tests.runners.samples import SAMPLES, SUM

# A busy machine must not turn a slow run into another answer.
PATIENT = ("--budget=1800", "--timeout=120")
pytestmark = pytest.mark.timeout(1200)


def marks_of(name):
    """xdist hands out groups before single tests. Left to the end, these would keep one worker busy alone."""
    return [] if name == "pytest" else [pytest.mark.slow, pytest.mark.xdist_group(name)]


@pytest.fixture(params=[pytest.param(name, marks=marks_of(name)) for name in SAMPLES])
def sample(request):
    found = SAMPLES[request.param]
    if found.missing:
        pytest.skip(found.missing)
    return found


@pytest.fixture
def shop(project, sample):
    ledger = f"version = 1\n\n[policy]\nwake = true\n\n{sample.ledger}\n"
    project.env["TZ"] = "UTC"
    if sample.needs_node_modules:
        node_tools.install(project.root / "shop")
    ignored = {".gitignore": "node_modules/\n__pycache__/\n.pytest_cache/\njunit.xml\n"}
    return project.start(ledger, sample.files | ignored)


def data(shop, *args, **options):
    return json.loads(shop.gate(*args, *PATIENT, "--format=json", **options).stdout)


def lend(shop, sample, **fields):
    loan = entry(test=sample.id(sample.victim), substitute=sample.id(sample.substitute), guards=[sample.code], **fields)
    shop.land({"quarantine.toml": shop.read("quarantine.toml") + loan})
    shop.git("merge", "-q", "main")


def edit(shop, path, old, new):
    assert old in shop.read(path)
    shop.commit({path: shop.read(path).replace(old, new)})


def test_the_matrix_names_the_cause_and_its_command_fails(shop, sample):
    found = data(shop, "matrix", sample.id(sample.victim), "--runs=20")
    assert found["attribution"] == ("order" if sample.culprit else "clock")
    assert [each.partition("::")[2] for each in found["culprits"]] == [sample.culprit] * bool(sample.culprit)
    assert all(cell["reason"] for cell in found["cells"].values() if cell["status"] == "untested")
    assert shop.git("status", "--porcelain", "--ignored").split() in ([], ["!!", "shop/node_modules/"])
    assert shop.run("sh", "-c", found["reproduce"]).returncode == 1
    edit(shop, sample.tests, *sample.fix)
    assert shop.run("sh", "-c", found["reproduce"]).returncode == 0


def test_a_loan_is_taken_replayed_and_released(shop, sample):
    test, today = sample.id(sample.victim), f"--today={TODAY}"
    by_hand = [] if sample.culprit else [f"--guard={sample.code}", f"--substitute={sample.id(sample.substitute)}"]
    data(shop, "add", test, "--obligation=A total is the price times the count.", "--runs=20", today, *by_hand)
    (loan,) = tomli.loads(shop.read("quarantine.toml"))["quarantine"]
    assert loan["substitute"] == sample.id(sample.substitute)
    assert loan["matrix"]["cells"].get(loan["attribution"]) != "pass"
    if sample.culprit:
        assert loan["matrix"]["culprits"] == [sample.id(sample.culprit)]
        assert loan["guards"] == [f"{sample.code}::total"]
        assert loan["proof"]["status"] == "proven" and loan["proof"]["caught"]
    else:
        assert loan["proof"]["status"] == "unproven" and "no coverage" in loan["proof"]["reason"]
    shop.commit()
    assert not [each for each in shop.check()["findings"] if each["severity"] == "error"]

    # Another test in the file changes what each seed does, and the culprit must still come first.
    extra = {".py": "def test_more(): pass\n", ".go": "func TestMore(t *testing.T) {}\n"}
    more = extra.get(sample.tests[-3:], 'test("more", () => {});\n')
    shop.commit({sample.tests: shop.read(sample.tests) + more})
    (replayed,) = data(shop, "replay", "--runs=2", today)["replays"]
    assert (replayed["runs"], replayed["failures"]) == (2, 1)
    assert "still fails" in shop.gate("release", test, *PATIENT, code=1).stderr

    edit(shop, sample.tests, *sample.fix)
    shop.gate("release", test, *PATIENT)
    assert "quarantine" not in tomli.loads(shop.read("quarantine.toml"))


def test_the_quarantined_test_verifies_a_change_as_the_target_has_it(shop, sample):
    lend(shop, sample)
    edit(shop, sample.code, SUM, "count * price")
    assert "gate check --wake" in shop.check(code=1)["findings"][0]["help"]
    assert "woken and passed" in shop.check("--wake")["findings"][0]["message"]

    edit(shop, sample.code, "count * price", "count + price")
    edit(shop, sample.tests, *((" 6", " 5") if sample.tests.endswith((".py", ".go")) else ("(6)", "(5)")))
    (blocked,) = [each for each in shop.check("--wake", code=1)["findings"] if each["rule"] == "guard-touched"]
    assert "failed on run 1" in blocked["message"]


def test_a_misspelt_test_is_an_error(shop, sample):
    test = sample.id(sample.victim.replace("2*3", "2*4"))
    assert "2*4" in shop.gate("matrix", test, *PATIENT, code=2).stderr
    if sample is not SAMPLES["pytest"]:  # It has no parameter of that name, which only its own collection shows.
        by_hand = ["--attribution=order", f"--guard={sample.code}", f"--substitute={sample.id(sample.substitute)}"]
        done = shop.run("gate", "add", test, "--obligation=It adds up.", "--no-prove", *by_hand, *PATIENT)
        assert done.returncode and "2*4" in done.stderr
        assert not shop.git("status", "--porcelain")


def test_triage_runs_a_frozen_test(shop, sample):
    (found,) = data(shop, "triage", sample.tests, "--runs=2")["tests"]
    assert (found["test"], found["failures"], found["runs"]) == (sample.id(sample.frozen), 0, 2)
