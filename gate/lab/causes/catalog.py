"""Every cause, in the order in which the matrix looks for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from gate.lab.causes.cause import Cause
from gate.lab.causes.clock import ClockCause
from gate.lab.causes.company import Parallel, Shuffled
from gate.lab.causes.garbage import GarbageCause
from gate.lab.causes.listing import Listing
from gate.lab.causes.locales import LocaleCause
from gate.lab.causes.neighbour import NeighbourCause
from gate.lab.causes.order import BackgroundWriter, Brittle, ExternalState, Order
from gate.lab.causes.repeat import SelfPolluting
from gate.lab.causes.seeds import HashOrder, Random
from gate.lab.causes.surroundings import Batches, Race, UnderLoad, Zones
from gate.lab.causes.timing import Timing
from gate.lab.causes.unexplained import Broken, Nondeterministic, Unreproduced
from gate.lab.conditions.condition import Conditions

CAUSES: tuple[Cause, ...] = (
    Order(),
    Brittle(),
    BackgroundWriter(),
    ExternalState(),
    Parallel(),
    Shuffled(),
    SelfPolluting(),
    Random(),
    Listing(),
    Timing(),
    GarbageCause(),  # After Timing, since collecting early also makes a test late.
    ClockCause(),
    Zones(),
    LocaleCause(),
    Race(),
    UnderLoad(),
    Batches(),
    HashOrder(),
    NeighbourCause(),
    Nondeterministic(),
    Broken(),
    Unreproduced(),
)
OUT_OF_REACH = {
    "isolate": "the tests of other files or packages are not run first",
    "seed": "the gate cannot seed its random numbers",
    "timing": "the gate cannot pause its lines",
}
"""The cells that take a look inside the test's process, with what is missed without one."""
CONDITIONS = tuple(dict.fromkeys(kind for cause in CAUSES for kind in cause.conditions))


def causes_for(causes: Sequence[Cause], *, inside: bool) -> list[Cause]:
    return [cause for cause in causes if cause.looks_inside in (None, inside)]


def cells_for(*, inside: bool) -> tuple[str, ...]:
    own = (cause.cell for cause in causes_for(CAUSES, inside=inside))
    return tuple(dict.fromkeys(("solo", *own, *(() if inside else OUT_OF_REACH))))


CELLS = cells_for(inside=True)


def cause_named(attribution: str) -> Cause:
    """An entry's attribution is free text. One that names no cause gets the defaults."""
    return next((cause for cause in CAUSES if attribution and cause.name == attribution), Cause())


def conditions_in(table: Mapping[str, object]) -> Conditions:
    """Raises ValueError for a value that no condition can have."""
    return Conditions(filter(None, (kind.from_table(table) for kind in CONDITIONS)))
