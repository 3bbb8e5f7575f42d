"""Build examples/shop in a temporary folder, then show one push stopped and one allowed."""

import datetime
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

FLAKY = "tests/test_orders.py::test_settles_invoice"
ENTRY = f"""
[[quarantine]]
test = '{FLAKY}'
obligation = "A settled invoice's lines add up to its total."
attribution = "order"
substitute = 'tests/test_props.py::test_lines_sum_to_total'
guards = ['shop/orders.py']
owner = "@payments"
expires = {datetime.datetime.now(datetime.timezone.utc).date() + datetime.timedelta(days=14)}
"""
SKIP = '@pytest.mark.skip(reason="flaky")\n'
FIXTURE = """\
import pytest

from shop import till


@pytest.fixture(autouse=True)
def card_till():
    till.set_smallest_coin(1)
"""
# The demo's repository must not meet the user's git settings, nor take itself for a CI job.
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith(("GIT", "PRE_COMMIT", "PYTEST_"))},
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
}


def say(text: str) -> None:
    print(f"\n== {text}", flush=True)


def run(line: str, status: int = 0) -> None:
    """Show a command and run it. The demo fails if it does not end as told."""
    print(f"$ {line}", flush=True)
    if subprocess.call(shlex.split(line), env=ENVIRONMENT, stderr=subprocess.STDOUT) != status:
        sys.exit(f"The demo expected `{line}` to exit with {status}.")


def git(*args: str) -> None:
    subprocess.run(["git", *args], env=ENVIRONMENT, check=True, stdout=subprocess.DEVNULL)


def commit(message: str) -> None:
    git("add", "--all")
    git("commit", "--message", message)


def edit(name: str, old: str, new: str) -> None:
    path = Path(name)
    path.write_text(path.read_text("utf-8").replace(old, new, 1), "utf-8")


def set_up() -> None:
    git("init", "--initial-branch=main")
    git("init", "--initial-branch=main", "--bare", "../origin.git")
    git("config", "user.name", "demo")
    git("config", "user.email", "demo@example.invalid")
    git("remote", "add", "origin", "../origin.git")
    commit("Open the shop")


def story() -> None:
    say("One test fails in the suite and passes alone.")
    run("pytest -q --tb=no", status=1)
    run(f"pytest -q {FLAKY}")

    say("We install the gate, skip the test, and write the loan into the ledger on main.")
    run("gate init --hook")
    edit("tests/test_orders.py", "from shop", "import pytest\n\nfrom shop")
    edit("tests/test_orders.py", "def test_settles_invoice", SKIP + "def test_settles_invoice")
    with open("quarantine.toml", "a", encoding="utf-8") as ledger:
        ledger.write(ENTRY)
    print(ENTRY, end="")
    commit("Quarantine test_settles_invoice")
    git("push", "--quiet", "--no-verify", "origin", "main")

    say("A patch rewrites settle() in shop/orders.py. The suite is green, but the push is stopped.")
    git("switch", "--quiet", "--create", "patch")
    edit("shop/orders.py", "if rounding != 0:", "if rounding:")
    commit("Tidy settle")
    run("pytest -q")
    run("git push origin patch", status=1)

    say("We fix the flake, wake the test and remove its entry. Now the same patch is tested, and the push is allowed.")
    Path("tests/conftest.py").write_text(FIXTURE, "utf-8")
    git("restore", "--source=main~1", "tests/test_orders.py")
    edit("quarantine.toml", ENTRY, "")
    commit("Reset the till before each test")
    run("pytest -q")
    run("git push --quiet origin patch")
    say("Done: one push stopped, one allowed.")


def main() -> None:
    example = Path(__file__).resolve().with_name("shop")
    with tempfile.TemporaryDirectory(prefix="gate-demo-") as folder:
        os.chdir(shutil.copytree(example, Path(folder, "shop")))
        try:
            set_up()
            story()
        finally:
            os.chdir(example)


if __name__ == "__main__":
    main()
