from shop.orders import settle


def test_lines_sum_to_total():
    for price in range(95, 106):
        invoice = settle([(price, 3), (40, 10)])
        assert invoice.lines[:2] == [price * 3, 380]
        assert sum(invoice.lines) == invoice.total
        assert 0 not in invoice.lines
