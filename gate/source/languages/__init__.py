"""The languages whose tests and definitions the gate reads. A new one is a package here and a line in `LANGUAGES`."""

from gate.source.language import Language
from gate.source.languages.go import language as go
from gate.source.languages.javascript import language as javascript
from gate.source.languages.jvm import language as jvm
from gate.source.languages.python import language as python
from gate.source.languages.rust import language as rust

LANGUAGES: tuple[Language, ...] = (python, javascript, go, jvm, rust)

_BY_EXTENSION = {extension: language for language in LANGUAGES for extension in language.EXTENSIONS}


def language_of(path: str) -> Language | None:
    return _BY_EXTENSION.get(path[path.rfind(".") :])
