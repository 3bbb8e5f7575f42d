"""How the till rounds: to the cent for cards, and to the smallest coin for cash."""

_smallest_coin = 1


def set_smallest_coin(cents):
    global _smallest_coin
    _smallest_coin = cents


def payable(cents):
    """The nearest amount that can be paid. Halves round up."""
    return (cents + _smallest_coin // 2) // _smallest_coin * _smallest_coin
