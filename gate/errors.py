"""The failures that we expect, and show without a traceback."""


class GateError(Exception):
    """The gate could not tell. `str(error)` is the cause and `error.help` is the remedy."""

    def __init__(self, cause: str, help: str = "") -> None:
        super().__init__(cause)
        self.help = help


class Refusal(GateError):
    """The gate could tell, and the answer is no. Nothing was written."""
