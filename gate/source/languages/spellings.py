"""How the test runners of other languages spell a test and a mark. To teach the gate a spelling, add a row here."""

from typing import Literal, NamedTuple


class Spelling(NamedTuple):
    """`pattern` is sought in code whose comments and strings are blanked. The arguments of the mark follow it."""

    pattern: str
    kind: Literal["skip", "xfail", "retry", "only"]
    # It is on the block `around` it, on the `next` declaration, or an `option` passed to a declaration.
    place: Literal["around", "next", "option"] = "around"
    # It holds `always`; `if` or `unless` its first argument is true; or depending on the `setting` that it names.
    when: Literal["always", "if", "unless", "setting"] = "always"
    given: str = ""  # It counts only after this, in the same block: Vitest's `skip` is one of a test's arguments.


class Language(NamedTuple):
    extensions: tuple[str, ...]
    strings: str
    group: str  # The patterns of declarations capture `name`, unless `titled`.
    function: str
    test: str  # A function is a test if this is found in it or in the annotations before it, up to its name.
    spellings: tuple[Spelling, ...]
    titled: str = ""  # The start of a call that declares a test or a group, with its title as the first argument.
    set_up: str = "(?!)"  # Like `test`, for a function that runs before each test of its group.


_QUOTED = r'"(?:[^"\\\n]|\\.)*"'
_CHARACTER = r"'(?:[^'\\\n]|\\.[^'\n]{0,8})'"
_RUNNER = r"(?<![\w$.])(?:it|test|specify|describe|context|suite)"
_CHAIN = _RUNNER + r"(?:\s*\.\s*\w+)*?\s*\.\s*"
_CONTEXT = r"(?<![\w$.])(?:this|t|ctx|context|testInfo|test\.info\(\))\s*\.\s*"
_AT = r"@(?:\w+\.)*"

# The words that may stand between `it` or `describe` and the title.
MODIFIERS = "skip|only|todo|fixme|fails?|failing|skipIf|runIf|each|for|concurrent|sequential|serial|parallel|describe"

LANGUAGES = (
    Language(  # Jest, Vitest, Playwright, Mocha and node:test
        (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"),
        strings=_QUOTED + r"|(?<!\w)'(?:[^'\\\n]|\\.)*'|`(?:[^`\\]|\\[\s\S])*`"
        r"|(?:(?<=[(,=:\[!&|?])|(?<=[(,=:\[!&|?] ))/(?![*/>])(?:[^/\\\n\[]|\\.|\[(?:[^\]\\\n]|\\.)*\])+/",
        group="(?!)",
        function=r"\b(?:function\s+|const\s+(?=\w+\s*=\s*(?:async\s*)?(?:\([^()]*\)|\w+)\s*=>\s*\{))(?P<name>\w+)",
        test="(?!)",
        titled=r"(?<![\w$.])(?:[xf]?(?:it|test|specify|describe|context)|suite|t\.test)\b",
        spellings=(
            Spelling(r"(?<![\w$.])x(?:it|test|specify|describe|context)\b(?=\s*[(.])", "skip"),
            Spelling(_CHAIN + r"(?:skip|fixme|todo|skipIf)\b", "skip", when="if"),
            Spelling(_CHAIN + r"runIf\b", "skip", when="unless"),
            Spelling(_CHAIN + r"(?:fails?|failing)\b", "xfail", when="if"),
            Spelling(_CHAIN + r"only\b|(?<![\w$.])f(?:it|describe)\b(?=\s*\(\s*['\"`])", "only"),
            Spelling(_CONTEXT + r"(?:skip|fixme|todo)(?=\s*\()", "skip", when="if"),
            Spelling(r"(?<![\w$.])skip(?=\s*\()", "skip", when="if", given=r"\(\s*\{[^{}]*\bskip\b[^{}]*\}\s*\)\s*=>"),
            Spelling(r"\b(?:jest\s*\.\s*retryTimes|this\s*\.\s*retries)(?=\s*\()", "retry", when="if"),
            Spelling(r"\b(?:skip|todo)\s*:", "skip", "option", "if"),
            Spelling(r"\b(?:fails|expectFailure)\s*:", "xfail", "option", "if"),
            Spelling(r"\b(?:retry|retries)\s*:", "retry", "option", "if"),
        ),
    ),
    Language(  # JUnit 4 and 5
        (".java", ".kt"),
        strings=rf'"""[\s\S]*?"""|{_QUOTED}|{_CHARACTER}|`[^`\n]*`',
        group=r"(?<![.:])\b(?:class|interface)\s+(?P<name>\w+)",
        function=r"\b(?:void|fun)\s+(?P<name>\w+|`[^`\n]*`)(?=\s*\()",
        test=_AT + r"(?:\w*Test|TestTemplate|RepeatedIfExceptionsTest|Property|Theory)\b|\bvoid\s+test",
        set_up=_AT + r"Before\w*|\bsetUp$",
        spellings=(
            Spelling(_AT + r"(?:Disabled|Ignore|DisabledUntil)\b", "skip", "next"),
            Spelling(_AT + r"(?:Dis|En)abled(?:On|If|For|In)\w*", "skip", "next", "setting"),
            Spelling(_AT + r"ExpectedToFail\b", "xfail", "next"),
            Spelling(_AT + r"(?:RetryingTest|RepeatedIfExceptionsTest|Retry|Flaky(?:Test)?)\b", "retry", "next"),
            Spelling(r"\bassumeTrue(?=\s*\()", "skip", when="unless"),
            Spelling(r"\bassumeFalse(?=\s*\()", "skip", when="if"),
            Spelling(r"\bassume(?:That|NotNull|NoException)(?=\s*\()", "skip", when="setting"),
            Spelling(r"\bAssumptions\s*\.\s*abort(?=\s*\()", "skip"),
            Spelling(r"\bthrow\s+(?:new\s+)?(?:TestAborted|AssumptionViolated)Exception\b", "skip"),
        ),
    ),
    Language(
        (".go",),
        strings=rf"{_QUOTED}|{_CHARACTER}|`[^`]*`",
        group="(?!)",
        function=r"(?m)^func\s+(?:\([^()]*\)\s*)?(?P<name>\w+)",
        test=r"\s(?:Test(?!Main$)|Fuzz|Example)(?![a-z])\w*$",
        titled=r"\b[ts]\.Run\b",
        spellings=(Spelling(r"(?:(?<![\w.])(?:t|tt|tb|test|b|f|c)|\.T\(\))\s*\.\s*Skip(?:f|Now)?(?=\s*\()", "skip"),),
    ),
    Language(
        (".rs",),
        strings=rf'\bb?r(?P<hashes>#*)"[\s\S]*?"(?P=hashes)|"(?:[^"\\]|\\[\s\S])*"|{_CHARACTER}',
        group=r"\bmod\s+(?P<name>\w+)(?=\s*\{)",
        function=r"\bfn\s+(?P<name>\w+)",
        test=r"#\[\s*(?:\w+::)*(?:\w*test|test_case|quickcheck)\b",
        spellings=(
            Spelling(r"#\[\s*ignore\b", "skip", "next"),
            Spelling(r"#\[\s*cfg_attr(?=\s*\([^\]]*,\s*ignore\b)", "skip", "next", "if"),
            Spelling(r"#\[\s*(?:\w+::)*(?:retry|flaky_test)\b", "retry", "next"),
        ),
    ),
)
