"""The tests and marks of a file in a language other than Python."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gate.source import freezes
from gate.source.blocks import Block, declared
from gate.source.braces import Source, Span
from gate.source.languages.spellings import LANGUAGES, Language, Spelling
from gate.source.model import Declared, Mark
from gate.source.outline import Outline

_TRUTHS = {
    "true": True,
    "! false": True,
    "all ( )": True,
    "false": False,
    "! true": False,
    "0": False,
    "any ( )": False,
}


def outline(path: str, content: bytes) -> Outline:
    found = Outline(exact=False)
    for language in LANGUAGES:
        if path.endswith(language.extensions):
            text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
            _Reader(Source(text, language.strings), language).fill(found)
    return found


class _Reader:
    def __init__(self, source: Source, language: Language) -> None:
        self.source = source
        self.file = Block(-1, len(source.bare) + 1, "group", "", 0)
        self.blocks = declared(source, language)
        self.marks: dict[Block, list[Mark]] = defaultdict(list)
        self.spans: list[Span] = []  # Those of the marks inside bodies.
        self.focused: dict[Block, Mark] = {}
        for spelling in language.spellings:
            for found in re.finditer(spelling.pattern, source.bare):
                self._read(spelling, found)

    def fill(self, outline: Outline) -> None:
        helpers = [block for block in self.marks if block.role == "helper"]
        chain = [self.file]
        for block in self.blocks:
            chain = [*(outer for outer in chain if block.start < outer.end), block]
            names = tuple(outer.name for outer in chain if outer.name and outer.role in ("group", "test"))
            marks = [mark for outer in chain for mark in self.marks.get(outer, ())]
            line = self.source.line(block.start)
            if block.role == "group" and block.name:
                outline.groups[names] = line
                outline.open[names] = tuple(marks)
            elif block.role == "test":
                marks += [mark for helper in helpers for mark in self._through(helper, block)]
                if not any(each.start < block.end and block.start < each.end for each in self.focused):
                    marks += list(self.focused.values())[:1]
                if block.call >= 0 and len(self.source.arguments(block.call)) == 1 and not marks:
                    marks.append(freezes.judge("skip", line, "a test with no body"))
                if names in outline.tests:  # Runners allow a title twice, and report both under it.
                    marks += outline.tests[names].marks
                outline.tests[names] = Declared(
                    names, line, tuple(dict.fromkeys(marks)), (), partial(self._tokens, block)
                )
        outline.open[()] = tuple(self.marks.get(self.file, ()))

    def _through(self, helper: Block, test: Block) -> Iterator[Mark]:
        """The marks that a test gets by calling a function of the same file."""
        for call in re.compile(rf"\b{re.escape(helper.name)}\s*\(").finditer(self.source.bare, test.body, test.end):
            conditions = self.source.conditions(call.start(), test.body)
            for mark in self.marks[helper] if not helper.start <= call.start() < helper.end else ():
                if conditions and mark.effect == "always":
                    mark = self._judge("skip", call.start(), mark.text, conditions, "flaky" * mark.flaky)
                yield mark

    def _around(self, at: int) -> Block:
        return next((block for block in reversed(self.blocks) if block.start <= at < block.end), self.file)

    def _read(self, spelling: Spelling, found: re.Match[str]) -> None:
        source, (at, end) = self.source, found.span()
        block, arguments = self._around(at), source.arguments(end)
        if spelling.given and not re.compile(spelling.given).search(source.bare, block.body, at):
            return
        if spelling.place == "next":
            block = next((block for block in self.blocks if block.start >= at), self.file)
            if block is self.file:
                return
            if source.match(r"\s*=", end):
                arguments = [(end, source.until("]", end))]
        elif spelling.place == "option":
            if not self._is_option(at, block):
                return
            arguments = [(end, source.until(",", end))]
        text = " ".join(found[0].split()).rstrip(": ") + ("]" if found[0].startswith("#[") else "")
        if spelling.kind == "only":
            self.focused[block] = freezes.judge("skip", source.line(at), f"{text} on another test")
            return
        declares = block.start <= at < block.call
        if declares and not found[0].endswith("If"):
            arguments = []  # They are the test's title and body.
        conditions = self._conditions(spelling, text, arguments)
        if conditions is None:
            return
        if declares and source.bare[block.start] == "(":
            conditions.append(source.text((block.start + 1, source.until("?", block.start + 1))))
        elif spelling.place == "around" and not declares:
            if not source.match(r"\s*\(", end):  # It is stored, as in `const maybe = ready ? it : it.skip`.
                return
            conditions += source.conditions(at, block.body)
        stop = arguments[-1][1] + 1 if arguments and spelling.place != "option" else end
        self.spans.append((at, max(stop, source.until(",;\n", end))))
        reason = " ".join(self._reason(span) for span in arguments)
        if block.role == "set-up":
            block = self._around(block.start - 1)
        self.marks[block].append(self._judge(spelling.kind, at, text, conditions, reason))

    def _is_option(self, at: int, block: Block) -> bool:
        """Whether this is a key of an object that is passed straight to a declaration, or to `configure`."""
        brace, call, *_ = *self.source.around(at), -1, -1
        before = self.source.bare[max(call, 0) : brace].rstrip()
        if call < 0 or self.source.bare[brace] != "{" or not before.endswith((",", "(")):
            return False
        return call == block.call or self.source.bare.endswith("describe.configure", 0, call)

    def _conditions(self, spelling: Spelling, text: str, arguments: list[Span]) -> list[str] | None:
        """What the mark's own arguments make it depend on. None if it never holds."""
        if spelling.when == "setting":
            given = (self.source.text(span) for span in arguments)
            return [" ".join([text.rpartition(".")[2].lstrip("@"), *(g for g in given if "disabledReason" not in g)])]
        # JUnit 4 puts the message first.
        tests = [self.source.text(span) for span in arguments if self.source.string(span) is None]
        if spelling.when == "always" or not tests or (spelling.kind == "retry" and tests[0] != "0"):
            return []
        truth = _TRUTHS.get(" ".join(self.source.tokens(tests[0])))
        if truth is None:
            return [tests[0] if spelling.when == "if" else f"!({tests[0]})"]
        return [] if truth == (spelling.when == "if") else None

    def _reason(self, span: Span) -> str:
        tokens = self.source.tokens(self._with_constants(self.source.text(span)))
        return " ".join(token for token in tokens if token.endswith('"'))

    def _with_constants(self, text: str) -> str:
        """An expression, followed by the values that the file gives to the names in it."""
        names = "|".join(dict.fromkeys(re.findall(r"(?<![\w.])[A-Za-z_]\w*", text))) or "(?!)"
        pattern = rf"\b(?:const|let|va[lr]|final \w+)\s+(?:{names})\s*(?::[^=\n]+)?=([^;\n]+)"
        return " ".join([text, *re.findall(pattern, self.source.code)])

    def _judge(self, kind: str, at: int, text: str, conditions: list[str], reason: str) -> Mark:
        condition = " ".join(token for each in conditions for token in self.source.tokens(each))
        condition = "" if re.fullmatch(r"if (?:\( )?true(?: \))?", condition) else condition
        names = re.findall(r"\w+", self._with_constants(" ".join(conditions)))
        mark = freezes.judge(
            kind, self.source.line(at), text, condition, in_ci=any(map(freezes.names_ci, names)), reason=reason
        )
        return replace(mark, key="retry (flaky)") if kind == "retry" else mark

    def _tokens(self, test: Block) -> tuple[str, ...]:
        at, parts = test.body, []
        for start, end in sorted(self.spans):
            if at <= start < test.end:
                parts.append(self.source.code[at:start])
                at = end
        tokens = " ".join(self.source.tokens(" ".join([*parts, self.source.code[at : test.end]])))
        # What is left of an `if` or of options that held nothing but marks.
        return tuple(re.sub(r"(?:\bif [^{}]*)?\{ \}|\bif \([^{}]*?\) (?=\})", "", tokens).split())
