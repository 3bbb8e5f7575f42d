"""Source in a language with braces, told apart into code, strings and comments, with its brackets paired."""

import re
from bisect import bisect_right
from collections.abc import Iterator

Span = tuple[int, int]

_BRANCH = r"\b(?:if|else|catch|switch|select|when|for|while)\b(?!\s*[:.])"


class Source:
    """`code` has its comments blanked, and `bare` the insides of its strings too. Offsets are the same in both."""

    def __init__(self, text: str, strings: str) -> None:
        self._pieces = re.compile(rf"(?P<comment>//[^\n]*|/\*[\s\S]*?(?:\*/|\Z))|{strings}")
        self.code = self._pieces.sub(lambda piece: _blank(piece[0]) if piece["comment"] else piece[0], text)
        self.bare = self._pieces.sub(_bare, text)
        self._lines = [0, *(newline.end() for newline in re.finditer("\n", text))]
        self._closers: dict[int, int] = {}
        self._openers: dict[int, int] = {}
        self._brackets: list[int] = []
        self._inside: list[int] = []  # The innermost open bracket after each of `_brackets`, or -1.
        self.balanced = True
        stack = [-1]
        for bracket in re.finditer(r"[][(){}]", self.bare):
            at = bracket.start()
            if bracket[0] in "([{":
                stack.append(at)
            elif len(stack) > 1 and self.bare[stack[-1]] + bracket[0] in ("()", "[]", "{}"):
                self._openers[at] = stack.pop()
                self._closers[self._openers[at]] = at
            else:
                self.balanced = False
            self._brackets.append(at)
            self._inside.append(stack[-1])
        self.balanced &= len(stack) == 1

    def line(self, at: int) -> int:
        return bisect_right(self._lines, at)

    def after(self, opener: int) -> int:
        """Where the bracket that opens here ends. If brackets do not pair up, indentation decides."""
        closer = self._closers.get(opener)
        if closer is not None and (self.balanced or self.line(closer) == self.line(opener)):
            return closer + 1
        row = self.bare[self._lines[self.line(opener) - 1] : opener]
        outdent = re.compile(rf"\n[ \t]{{0,{len(row) - len(row.lstrip())}}}(?:[)}}\]]+|(?=[^\s{{]))")
        return found.end() if (found := outdent.search(self.bare, opener)) else len(self.bare)

    def around(self, at: int) -> Iterator[int]:
        """The brackets that are open at an offset, innermost first."""
        while (index := bisect_right(self._brackets, at - 1)) and (at := self._inside[index - 1]) >= 0:
            yield at

    def match(self, pattern: str, at: int) -> re.Match[str] | None:
        return re.compile(pattern).match(self.bare, at)

    def until(self, stops: str, at: int, end: int | None = None) -> int:
        """The first of the characters `stops` outside any brackets that open after `at`, or where these close."""
        end = len(self.bare) if end is None else end
        pattern = re.compile(f"[][(){{}}{stops}]")
        while (found := pattern.search(self.bare, at, end)) and found[0] not in stops + ")]}":
            at = self.after(found.start())
        return found.start() if found else end

    def arguments(self, at: int) -> list[Span]:
        """Those of the call whose bracket comes next, if one does."""
        spans = []
        if opener := self.match(r"\s*\(", at):
            at, end = opener.end(), self.after(opener.end() - 1) - 1
            while at < end:
                stop = self.until(",", at, end)
                spans.append((at, stop))
                at = stop + 1
        return [span for span in spans if self.text(span)]

    def text(self, span: Span) -> str:
        return self.code[span[0] : span[1]].strip()

    def string(self, span: Span) -> str | None:
        """The value of a span that is one string and no more."""
        text = self.text(span)
        if text[:1] in ("'", '"', "`") and (piece := self._pieces.match(text)) and piece.end() == len(text):
            return re.sub(r"\\(['\"`\\])", r"\1", text[1:-1])
        return None

    def tokens(self, text: str) -> list[str]:
        """Words, strings and signs, without the punctuation and the quotes that formatters disagree on."""
        found = re.finditer(rf"{self._pieces.pattern}|\w+|[^\s,;]", text)
        return [f'"{token[0][1:-1]}"' if token[0][0] in "'`" and token[0][1:] else token[0] for token in found]

    def conditions(self, at: int, start: int) -> list[str]:
        """The heads of the `if`s and the like that govern an offset, as far out as `start`."""
        heads = [self._head(at, start)]
        for opener in self.around(at):
            if opener <= start:
                break
            if self.bare[opener] == "{":
                head = self._head(opener, start)
                # Go's loop over a table of subtests is no condition: a skip inside takes every row.
                heads.append("" if head.startswith("for ") and ".Run(" in self.bare[opener:at] else head)
        return [head for head in reversed(heads) if head]

    def _head(self, end: int, limit: int) -> str:
        """The start of the statement that `end` is in, if that makes it conditional."""
        at = end
        while at > limit:
            char = self.bare[at - 1]
            if char in ")]" or (char == "}" and self.match(r"\s*else\b", at)):
                at = self._openers.get(at - 1, at - 1)
            elif char in "{}([" or (char in ";\n" and not self._continues(at - 1)):
                break
            else:
                at -= 1
        head = re.sub(r"\{[\s\S]*\}", "", self.code[at:end])
        return head.strip() if re.search(_BRANCH + r"|&&|\|\||\?\s", self.bare[at:end]) else ""

    def _continues(self, at: int) -> bool:
        """Whether a statement goes on past a semicolon or the end of a line."""
        row = self.bare[self._lines[self.line(at) - 1] : at].strip()
        if self.bare[at] == ";":
            return bool(re.fullmatch(r"(?:\} else )?(?:if|for|switch) [^({][^{]*", row))  # Go: `if x := f(); x {`
        if row.endswith(")") and (opener := self._openers.get(self.bare.rindex(")", 0, at))):
            return bool(re.search(r"\bif\s*$", self.bare[max(opener - 8, 0) : opener]))
        return row.endswith(("&&", "||", "else", "?"))


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _bare(piece: re.Match[str]) -> str:
    text = piece[0]
    return _blank(text) if piece["comment"] else text[0] + " " * (len(text) - 2) + text[-1]
