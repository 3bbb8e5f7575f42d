"""A test that relies on the order in which the file system lists a folder."""

from __future__ import annotations

from collections.abc import Iterator

from gate.lab.causes.cause import Cause, Explanation
from gate.lab.conditions.listing import ListingOrder
from gate.lab.diagnose.experiment import Experiment
from gate.lab.session import Session
from gate.lab.trial import Trial

_ORDERS = 10


class Listing(Cause):
    name = "listing-order"
    first_move = "Sort the listing. No file system promises an order."
    cell = "listing"
    conditions = (ListingOrder,)
    similar_trials = "with folders listed in other orders"

    def applies(self, experiment: Experiment) -> bool:
        return not experiment.turned

    def search(self, experiment: Experiment) -> Explanation | None:
        with experiment.cell(self.cell, 0.3):
            if not (places := experiment.uses(self.cell, "it lists no folder", "listing")):
                return None
            alone = experiment.usual._replace(fresh="listing at import" in experiment.observed().uses)
            if found := experiment.contrast(_orders(alone), self.cell):
                summary = "It fails or passes with the order in which the file system lists a folder."
                return Explanation(self, summary, found.failing, passing=found.passing, places=places)
        return None

    def failing(self, alone: Trial, culprits: tuple[str, ...]) -> Trial:
        return alone._replace(fresh=True)  # A module may list a folder as it is imported.

    def similar(self, session: Session, failing: Trial, scope: tuple[str, ...]) -> list[Trial]:
        return _orders(failing)

    def passing(self, alone: Trial) -> Iterator[Trial]:
        yield from _orders(alone._replace(fresh=True))


def _orders(trial: Trial) -> list[Trial]:
    return [trial.under(ListingOrder(order)) for order in range(_ORDERS)]
