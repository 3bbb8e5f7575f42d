"""Runs each test in the gate's trace. OpenTelemetry's own instrumentation carries it to the services."""

from __future__ import annotations

import os
from collections.abc import Generator
from importlib.metadata import entry_points

import pytest
from opentelemetry import context, propagate, trace
from opentelemetry.sdk.trace import TracerProvider

_CLIENTS = {"aiohttp-client", "grpc_aio_client", "grpc_client", "httpx", "requests", "threading", "urllib", "urllib3"}
_TRACE = int(os.environ["GATE_LAB_TRACE"], 16)


def pytest_collection_finish() -> None:
    """After the project's own set-up, which comes first."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(TracerProvider())
    for point in entry_points(group="opentelemetry_instrumentor"):
        if point.name in _CLIENTS:
            try:
                instrumentor = point.load()()
            except ImportError:  # The client that it is for is not installed.
                continue
            if not instrumentor.is_instrumented_by_opentelemetry:
                instrumentor.instrument()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol() -> Generator[None, None, None]:
    span = trace.SpanContext(_TRACE, 1, is_remote=True, trace_flags=trace.TraceFlags(trace.TraceFlags.SAMPLED))
    token = context.attach(trace.set_span_in_context(trace.NonRecordingSpan(span)))
    carrier: dict[str, str] = {}
    propagate.inject(carrier)
    os.environ.update({name.upper(): value for name, value in carrier.items()})  # For a client that is a subprocess.
    yield
    context.detach(token)
