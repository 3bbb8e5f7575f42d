"""The Action's second step: turn its inputs into flags, run `gate check`, and set its outputs."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def main() -> int:
    report = Path(tempfile.mkdtemp(prefix="quarantine-report-", dir=os.environ["RUNNER_TEMP"]), "report.json")
    trust_the_workspace(report.with_name("gitconfig"))
    status = run(report)
    outputs = {"ok": "false", "errors": "", "report": ""}
    if report.exists():
        verdict = json.loads(report.read_bytes())
        errors = sum(finding["severity"] == "error" for finding in verdict["findings"])
        outputs = {"ok": json.dumps(verdict["ok"]), "errors": str(errors), "report": str(report)}
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        file.writelines(f"{name}={value}\n" for name, value in outputs.items())
    return status


def trust_the_workspace(config: Path) -> None:
    """In a container job the workspace belongs to another user, and git refuses it for "dubious ownership".

    Before 2.38, git takes `safe.directory` only from a global or system file. The job's own files must stay as they
    are, so this step gets a global file of its own that includes them.
    """
    home = os.environ.get("HOME") or os.path.expanduser("~")
    usual = [f"{os.environ.get('XDG_CONFIG_HOME') or f'{home}/.config'}/git/config", f"{home}/.gitconfig"]
    included = [os.environ["GIT_CONFIG_GLOBAL"]] if "GIT_CONFIG_GLOBAL" in os.environ else usual
    settings = [
        ("include", "path", os.path.abspath(path))
        for path in included
        if os.path.isfile(path) and os.access(path, os.R_OK)
    ]
    settings.append(("safe", "directory", Path(os.environ["GITHUB_WORKSPACE"]).resolve().as_posix()))
    lines = (f"[{section}]\n{key} = {json.dumps(value, ensure_ascii=False)}\n" for section, key, value in settings)
    config.write_text("".join(lines), "utf-8", "surrogateescape")
    os.environ["GIT_CONFIG_GLOBAL"] = str(config)


def run(report: Path) -> int:
    switches = []
    for name in ("warn-only", "wake"):
        value = os.environ[f"INPUT_{name.upper().replace('-', '_')}"].strip().lower()
        if value not in ("true", "false", ""):
            print(f"::error::The input {name} must be true or false.")
            return 2
        if value == "true":
            switches.append(f"--{name}")
    flags = [f"--ledger={line.strip()}" for line in os.environ["INPUT_LEDGER"].splitlines() if line.strip()]
    if base := os.environ["INPUT_BASE"].strip():
        flags.append(f"--base={base}")
    # -I keeps the repository's files and the job's PYTHON* variables out of the gate's imports.
    gate = [sys.executable, "-I", "-X", "utf8", "-m", "gate"]
    return subprocess.call([*gate, "check", "--format=github", f"--report={report}", *flags, *switches])


if __name__ == "__main__":
    sys.exit(main())
