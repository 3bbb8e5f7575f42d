"""What a CI says about the run that the gate is part of."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class RunFacts:
    """Each field is None where the CI does not say.

    `trunk` is the name of the default branch. The `branch` of a proposed change is never that name, even if it comes
    from a fork's `main`. `job` tells the legs of a matrix apart, as far as the CI's variables do.
    """

    commit: str | None = None
    branch: str | None = None
    job: str | None = None
    trunk: str | None = None
    is_fork: bool | None = None
