"""What the parts of the set-up have to tell the user."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """The outcome of one step. `done` is what happened, and the rest is left to the user.

    That is `todo` in the working tree, then a `commit` of a file, and last a `setting` on the `forge`.
    """

    done: str
    todo: tuple[str, ...] = ()
    commit: str = ""
    setting: str = ""
    forge: str = "GitHub"


def next_steps(steps: Sequence[Step], *, enforced: bool) -> list[str]:
    """At most three: finish the files, have the gate enforced, and use it."""
    files = list(dict.fromkeys(line for step in steps for line in step.todo))
    if written := [step.commit for step in steps if step.commit]:
        files.append(f"Commit {', '.join(written)} before you next push.")
    enforce = "Run `gate init --hook` to judge each push, and `gate init --github` or `gate init --gitlab` for CI."
    settings: dict[str, list[str]] = {}
    for step in steps:
        if step.setting:
            settings.setdefault(step.forge, []).append(step.setting)
    if settings:
        enforce = " ".join(f"On {forge}, {'; '.join(each)}." for forge, each in settings.items())
    elif enforced:
        enforce = ""
    use = "Run `gate check` to judge your working tree, and `gate add` with the id of a flaky test to quarantine it."
    return [line for line in (" ".join(files), enforce, use) if line]
