"""What all the tills have taken today."""

from threading import Lock


class Takings:
    def __init__(self):
        self.total = 0
        self._lock = Lock()

    def add(self, cents):
        with self._lock:
            self.total += cents
