from shop.orders import line_amount, settle


def test_bulk_discount_starts_at_ten():
    assert line_amount(100, 9) == 900
    assert line_amount(100, 10) == 950


def test_settles_invoice():
    invoice = settle([(199, 2), (120, 10)])
    assert invoice.lines == [398, 1140]
    assert invoice.total == 1538
