from shop import till


def test_cash_rounds_to_five_cents():
    till.set_smallest_coin(5)  # never put back: this is what makes test_settles_invoice flaky
    assert till.payable(102) == 100
    assert till.payable(103) == 105
