"""The suite properties through which the pytest plugin says what pytest's own report leaves out."""

UNFINISHED = "quarantine-gate.unfinished"
"""Its value says why the run is no success, whatever its cases show."""
RERUNS = "quarantine-gate.reruns"
"""Present if a plugin reran a failed test. pytest writes the failed attempt as a pass."""
