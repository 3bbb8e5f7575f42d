"""Turning an order into an invoice."""

from dataclasses import dataclass

from shop.till import payable

BULK_QUANTITY = 10
BULK_DISCOUNT_PERCENT = 5


@dataclass(frozen=True)
class Invoice:
    lines: list
    total: int


def line_amount(price, quantity):
    amount = price * quantity
    if quantity >= BULK_QUANTITY:
        amount -= amount * BULK_DISCOUNT_PERCENT // 100
    return amount


def settle(items):
    """The invoice for (price, quantity) pairs. What the till rounds away gets a line of its own."""
    lines = [line_amount(price, quantity) for price, quantity in items]
    total = payable(sum(lines))
    rounding = total - sum(lines)
    if rounding != 0:
        lines.append(rounding)
    return Invoice(lines, total)
