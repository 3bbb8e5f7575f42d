"""What one part of the set-up has to tell the user."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """The outcome of one step: `done` is what happened, and `todo` is what is left to the user."""

    done: str
    todo: tuple[str, ...] = ()
