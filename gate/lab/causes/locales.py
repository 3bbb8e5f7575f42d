"""A test that relies on the locale, or on the default encoding."""

from __future__ import annotations

from collections.abc import Iterator

from gate.errors import GateError
from gate.lab.budget import OutOfTime
from gate.lab.causes.cause import Cause, Explanation
from gate.lab.conditions.locales import Locale
from gate.lab.diagnose.experiment import Experiment
from gate.lab.runners.runner import CannotRun
from gate.lab.session import Session
from gate.lab.trial import Trial

# ASCII; UTF-8; one byte a letter; a decimal comma; a dotless i. Those that are not installed are left out.
_NAMES = ("C", "C.UTF-8", "en_US.UTF-8", "en_US.ISO-8859-1", "de_DE.UTF-8", "tr_TR.UTF-8")


class LocaleCause(Cause):
    name = cell = "locale"
    first_move = 'Name the encoding, as in `open(path, encoding="utf-8")`, and format without the locale.'
    looks_inside = None
    conditions = (Locale,)
    similar_trials = "under other locales"

    def search(self, experiment: Experiment) -> Explanation | None:
        with experiment.cell(self.cell, 0.3) as cell:
            inside = experiment.session.sees_inside
            places = experiment.uses(self.cell, "it uses no locale or default encoding", "locale") if inside else ()
            if inside and not places:
                return None
            experiment.require(experiment.usual.under(Locale("C")))
            trials = self.similar(experiment.session, experiment.usual, ())
            cell.reason = f"{len(trials)} of the {len(_NAMES)} locales are installed" * (len(trials) < len(_NAMES))
            try:
                found = experiment.contrast(trials, self.cell)
            except OutOfTime:
                raise
            except GateError as error:
                raise CannotRun("the tests cannot be collected under another locale") from error
            if found and (locale := found.failing.conditions.get(Locale)):
                ascii = ", where the default encoding is ASCII" * (inside and locale.locale == "C")
                summary = f"It fails under the locale {locale.locale}{ascii}."
                move = "" if inside else "Name the locale wherever the code formats, parses or sorts."
                return Explanation(self, summary, found.failing, passing=found.passing, places=places, first_move=move)
        return None

    def similar(self, session: Session, failing: Trial, scope: tuple[str, ...]) -> list[Trial]:
        return session.possible(self.passing(failing))

    def passing(self, alone: Trial) -> Iterator[Trial]:
        return (alone.under(Locale(name)) for name in _NAMES)
