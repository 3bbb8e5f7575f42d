"""Whether a change deletes a test that reading the source cannot otherwise rule out."""

from __future__ import annotations

import re

from gate.rules.context.rule_context import RuleContext
from gate.testid import split_id
from gate.vcs.tree import TooLarge, Tree


def _vanished(context: RuleContext, test: str, folder: str) -> bool:
    """A test that might be generated has the benefit of the doubt, but not in the change that deletes its code."""
    after = context.sources.after(test, folder)
    if after.presence != "unsure":
        return False
    return _lost_row(context, test, folder) if after.tests else _deleted(context, test, folder)


def _lost_row(context: RuleContext, test: str, folder: str) -> bool:
    """Whether its parameter is gone from a list in which every other can still be told."""
    param, before = split_id(test)[2], context.sources.before(test, folder)
    if param is None or before.presence != "present":
        return False
    was, now = (set(found.tests[0].params) for found in (before, context.sources.after(test, folder)))
    return param in was - now and bool(now) and not any(each.startswith("<") or param in each for each in now)


def _deleted(context: RuleContext, test: str, folder: str) -> bool:
    before = context.sources.before(test, folder)
    if before.presence != "present" or before.path is None:
        return False
    name, extension = before.tests[0].names[-1], before.path[before.path.rfind(".") :]
    places = context.sources.changed_words(extension).holding(name)
    word = re.escape(name.encode("utf-8", "replace"))
    # It may have moved to a base class, or into a table of cases.
    return not any(_holds(context.change.merged, path, word) for path in places)


def _holds(tree: Tree, path: str, word: bytes) -> bool:
    try:
        content = tree.read(path) or b""
    except TooLarge:
        return True
    return any(
        not re.match(rb"\w", content[found.end() : found.end() + 1])
        and not re.match(rb"\w", content[found.start() - 1 : found.start()])
        for found in re.finditer(word, content)
    )
