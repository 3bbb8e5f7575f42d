"""Every cause, in the order in which the matrix looks for them."""

from __future__ import annotations

from collections.abc import Mapping

from gate.lab.causes.cause import Cause
from gate.lab.causes.clock import ClockCause
from gate.lab.causes.garbage import GarbageCause
from gate.lab.causes.listing import Listing
from gate.lab.causes.locales import LocaleCause
from gate.lab.causes.neighbour import NeighbourCause
from gate.lab.causes.order import BackgroundWriter, Brittle, ExternalState, Order
from gate.lab.causes.repeat import SelfPolluting
from gate.lab.causes.seeds import HashOrder, Random
from gate.lab.causes.timing import Timing
from gate.lab.causes.unexplained import Broken, Nondeterministic, Unreproduced
from gate.lab.conditions.condition import Conditions

CAUSES: tuple[Cause, ...] = (
    Order(),
    Brittle(),
    BackgroundWriter(),
    ExternalState(),
    SelfPolluting(),
    Random(),
    Listing(),
    Timing(),
    GarbageCause(),  # After Timing, since collecting early also makes a test late.
    ClockCause(),
    LocaleCause(),
    HashOrder(),
    NeighbourCause(),
    Nondeterministic(),
    Broken(),
    Unreproduced(),
)
CELLS = tuple(dict.fromkeys(("solo", *(cause.cell for cause in CAUSES))))
CONDITIONS = tuple(dict.fromkeys(kind for cause in CAUSES for kind in cause.conditions))


def cause_named(attribution: str) -> Cause:
    """An entry's attribution is free text. One that names no cause gets the defaults."""
    return next((cause for cause in CAUSES if cause.name == attribution), Cause())


def conditions_in(table: Mapping[str, object]) -> Conditions:
    """Raises ValueError for a value that no condition can have."""
    return Conditions(filter(None, (kind.from_table(table) for kind in CONDITIONS)))
