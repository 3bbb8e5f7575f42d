"""The groups, tests and helper functions that a file in another language declares."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from gate.source.braces import Source, Span
from gate.source.languages.spellings import MODIFIERS, Language


class Block(NamedTuple):
    start: int
    end: int
    role: Literal["group", "test", "helper", "set-up"]
    name: str
    body: int  # Where its code begins: after its name or title.
    call: int = -1  # For one that a call declares, the bracket of that call.


def declared(source: Source, language: Language) -> list[Block]:
    """In the order of the file, so that a block comes before those inside it."""
    found = [*_named(source, language), *(_titled(source, language) if language.titled else ())]
    return sorted(found, key=lambda block: block.start)


def _named(source: Source, language: Language) -> Iterator[Block]:
    for pattern in (language.group, language.function):
        for found in re.finditer(pattern, source.bare):
            # A Kotlin function may be `= runTest { ... }`, and an abstract one has no body.
            opener = source.until("{;", found.end())
            end = source.after(opener) if source.bare[opener : opener + 1] == "{" else opener
            if following := re.compile(language.function).search(source.bare, found.end(), opener):
                end = found.end() if pattern is language.group else following.start()
            head = source.bare[_annotations_start(source, found.start()) : found.end()]
            role: Literal["group", "test", "helper", "set-up"] = "helper"
            if pattern is language.group:
                role = "group"
            elif re.search(language.test, head):
                role = "test"
            elif re.search(language.set_up, head):
                role = "set-up"
            yield Block(found.start(), end, role, source.text(found.span("name")).strip("`"), found.end())


def _annotations_start(source: Source, at: int) -> int:
    """The end of what comes before a declaration. Braces inside an annotation's arguments do not count."""
    depth = 0
    for index in range(at - 1, -1, -1):
        char = source.bare[index]
        depth += (char in ")]") - (char in "([")
        if depth < 0 or (depth == 0 and char in "{};"):
            return index + 1
    return 0


def _titled(source: Source, language: Language) -> Iterator[Block]:
    for found in re.finditer(language.titled, source.bare):
        start, at = found.span()
        # `.skipIf(x)`, `.each([...])` and a table in backquotes come between the name and the title.
        while link := source.match(rf"\s*\.\s*({MODIFIERS})\b", at):
            at = link.end()
            if link[1] in ("skipIf", "runIf", "each", "for") and (table := source.match(r"\s*(<[^()`]*>)?[(`]", at)):
                last = table.end() - 1
                at = source.after(last) if source.bare[last] == "(" else source.bare.find("`", last + 1) + 1 or at
        words = source.bare[start:at]
        if choice := source.match(r"\s*\)(?=\s*\()", at):  # `(ready ? it : it.skip)("title", ...)`
            start, at = next(source.around(start), start), choice.end()
        arguments = source.arguments(at)
        is_group = bool(re.match(r"[xf]?(?:describe|context|suite)|test\s*\.\s*describe", words))
        if arguments and (name := _title(source, arguments, words, is_group)) is not None:
            call = source.bare.index("(", at)
            body = arguments[0][1] if name else call
            yield Block(start, source.after(call), "group" if is_group else "test", name, body, call)


def _title(source: Source, arguments: list[Span], words: str, is_group: bool) -> str | None:
    if (title := source.string(arguments[0])) is not None:
        return title
    # Playwright's `test.skip(condition, "reason")` declares nothing, and nor does Go's `t.Run(row.name, ...)`.
    if words.endswith("Run") or not re.search(r"=>|\bfunction\b", source.bare[slice(*arguments[-1])]):
        return None
    return source.text(arguments[0]) if arguments[1:] else "" if is_group else None
