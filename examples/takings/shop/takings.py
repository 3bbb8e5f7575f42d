"""What all the tills have taken today."""


class Takings:
    def __init__(self):
        self.total = 0

    def add(self, cents):
        before = self.total
        self.total = before + cents
