"""What the end-to-end tests and the benchmarks share. Only conftest.py knows of pytest. See docs/testing.md."""

from .api import Api, Reply
from .events import Event, EventStream, Output
from .footprint import proc_fields
from .sandbox import Result, Sandbox
from .stack import ROOT, SERVICES, Stack
from .waiting import scaled, wait_until

__all__ = [
    "ROOT",
    "SERVICES",
    "Api",
    "Event",
    "EventStream",
    "Output",
    "Reply",
    "Result",
    "Sandbox",
    "Stack",
    "proc_fields",
    "scaled",
    "wait_until",
]
