"""What the audit and its workers tell each other, as JSON."""

from typing import TypedDict


class Request(TypedDict):
    """What a worker is to do. It is the worker's one argument."""

    framework: str
    device: tuple[str, int]
    # Whether to turn determinism on.
    fix: bool
    portable: bool
    # Whether to run each op just for its digests, in place of every check.
    digests_only: bool
    ops: list[str]


class Ready(TypedDict):
    """A worker's first message, once it has loaded the framework.

    It sends null instead if the device is missing, and a sentence if the framework is too old.
    """

    version: str
    threads: int
    # What `enable_determinism` could not give this version.
    unavailable: list[str]
