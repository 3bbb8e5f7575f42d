"""From many things that together have an effect, to the fewest that do."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T")
Effect = Callable[[tuple[T, ...]], bool]


def bisect(items: tuple[T, ...], effect: Effect[T]) -> tuple[tuple[T, ...], tuple[T, ...]]:
    """Bets that one item is enough, and tries one half only. Gives that guess, and the last list seen to work."""
    known = items
    while len(items) > 1:
        early, late = items[: len(items) // 2], items[len(items) // 2 :]
        if effect(late):
            known = items = late
        else:
            items = early
    return items, known


def minimise(items: tuple[T, ...], effect: Effect[T]) -> tuple[T, ...]:
    """Delta debugging. No item of the answer can be left out, even where one item undoes another's work."""
    tried: dict[tuple[T, ...], bool] = {}
    parts = 2
    while len(items) > 1:
        cuts = [len(items) * part // parts for part in range(parts + 1)]
        spans = list(pairwise(cuts))[::-1]
        pieces = [items[start:end] for start, end in spans]
        for candidate in (*pieces, *(items[:start] + items[end:] for start, end in spans)):
            if candidate not in tried:
                tried[candidate] = effect(candidate)
            if tried[candidate]:
                items, parts = candidate, 2 if candidate in pieces else max(parts - 1, 2)
                break
        else:
            if parts >= len(items):
                break
            parts = min(parts * 2, len(items))
    return items
