"""The hook in a service: it notes which of the service's functions run under the traces that `gate guards` asks for.

The gate asks by making a folder named after the trace's id. Each process appends to a file of its own in there, at
once, so nothing waits to be flushed. Every other trace costs one look at the disk.
"""

from __future__ import annotations

import json
import logging
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType
from urllib.parse import quote

from gate.languages.catalog import PYTHON

FOLDER_VARIABLE = "GATE_TRACES"
ROLL = "services"
TRUNCATED = "truncated"
MAX_TRACES = 1024
MAX_WANTED = 16
MAX_FUNCTIONS = 20_000
_MAX_FILES = 50_000
_MONITOR = 4  # A tool id that Python gives no meaning to.

_log = logging.getLogger("gate")
_installed: list[Recorder] = []


def record_traces(
    service: str, *, folder: str | os.PathLike[str] | None = None, root: str | os.PathLike[str] | None = None
) -> bool:
    """Let `gate guards` see what this service executes for a test. Call it at start-up, before threads are started.

    `folder` is shared with the gate, and is $GATE_TRACES by default; with neither, nothing is installed. Only code
    below `root` is recorded: by default the repository that holds the working folder, or else that folder. Returns
    whether it is recording, and never raises.
    """
    folder = folder or os.environ.get(FOLDER_VARIABLE)
    if _installed or not folder:
        return bool(_installed)
    try:
        from opentelemetry.instrumentation.threading import ThreadingInstrumentor
        from opentelemetry.trace import get_current_span

        here = Path.cwd()
        root = root or next((above for above in (here, *here.parents) if (above / ".git").exists()), here)
        recorder = Recorder(
            service, Path(folder).absolute(), Path(root), lambda: get_current_span().get_span_context().trace_id
        )
        recorder.enrol()
        _listen(recorder)
        if not (threads := ThreadingInstrumentor()).is_instrumented_by_opentelemetry:
            threads.instrument()  # OpenTelemetry's own hand-off to threads and pools. asyncio needs none.
    except Exception as error:
        _log.warning("quarantine-gate records nothing for %s: %r", service, error)
        return False
    _installed.append(recorder)
    return True


class Recorder:
    """Its memory is bounded by the limits above. It takes no lock: a race costs a repeated line at worst."""

    def __init__(self, service: str, folder: Path, root: Path, current_trace: Callable[[], int]) -> None:
        self._name, self._folder, self._current_trace = quote(service, safe=""), folder, current_trace
        self._root = os.path.join(os.path.realpath(root), "")
        self.paths: dict[str, str | None] = {}
        self.unwanted: set[int] = set()
        self.wanted: dict[int, set[tuple[str, int, str]]] = {}

    def enrol(self) -> None:
        """So that the gate can name a service that was running and reported nothing."""
        (self._folder / ROLL).mkdir(parents=True, exist_ok=True)
        (self._folder / ROLL / self._name).touch()

    def called(self, code: CodeType) -> bool:
        """False for code that is never of interest."""
        try:
            path = self.paths.get(code.co_filename, "")
            if path == "":
                path = self._path_of(code.co_filename)
            if path is None:
                return False
            if (trace := self._current_trace()) and trace not in self.unwanted:
                self._note(trace, path, code)
        except Exception:  # A full disk, a deep recursion or a closing interpreter is not for us to report.
            pass
        return True

    def _path_of(self, filename: str) -> str | None:
        real = os.path.realpath(filename)
        ours = PYTHON.owns(filename) and real.startswith(self._root) and "-packages" not in real
        if len(self.paths) >= _MAX_FILES:
            self.paths.clear()
        self.paths[filename] = path = real[len(self._root) :].replace(os.sep, "/") if ours else None
        return path

    def _note(self, trace: int, path: str, code: CodeType) -> None:
        if (seen := self.wanted.get(trace)) is None:
            if not os.path.isdir(self._folder / f"{trace:032x}"):
                if len(self.unwanted) >= MAX_TRACES:
                    self.unwanted.clear()
                self.unwanted.add(trace)
                return
            for old in list(self.wanted)[: 1 - MAX_WANTED]:
                self.wanted.pop(old, None)
            seen = self.wanted.setdefault(trace, set())
        function = path, code.co_firstlineno, getattr(code, "co_qualname", "")
        if function not in seen and len(seen) <= MAX_FUNCTIONS and not _is_importing():
            seen.add(function)
            line = json.dumps(function if len(seen) <= MAX_FUNCTIONS else TRUNCATED)
            with suppress(OSError), open(self._folder / f"{trace:032x}" / f"{self._name}.{os.getpid()}", "a") as file:
                file.write(line + "\n")


def _is_importing() -> bool:
    """Whether a module is being imported, but not the one whose import runs the whole service."""
    frame: FrameType | None = sys._getframe()
    for _ in range(16):
        frame = frame.f_back if frame else None
        if frame and frame.f_code.co_name == "_call_with_frames_removed":
            return True
    return False


def _listen(recorder: Recorder) -> None:
    if sys.version_info >= (3, 12):
        monitoring = sys.monitoring
        monitoring.use_tool_id(_MONITOR, "quarantine-gate")
        for event in (monitoring.events.PY_START, monitoring.events.PY_RESUME):
            monitoring.register_callback(_MONITOR, event, lambda code, _: recorder.called(code) or monitoring.DISABLE)
        monitoring.set_events(_MONITOR, monitoring.events.PY_START | monitoring.events.PY_RESUME)
    else:
        if sys.getprofile() or threading.getprofile():
            raise RuntimeError("a profiler is running, and before Python 3.12 there can be only one")

        def profile(frame: FrameType, event: str, _: object) -> None:
            if event == "call":
                recorder.called(frame.f_code)

        threading.setprofile(profile)
        sys.setprofile(profile)
