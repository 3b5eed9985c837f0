"""Naming a device in the same way for every framework."""

import re
from typing import NamedTuple


class Device(NamedTuple):
    """A kind of device, such as "cpu" or "gpu", and which one of that kind."""

    kind: str
    number: int


CPU = Device("cpu", 0)


class NoSuchDevice(LookupError):
    """The framework does not have the device that was asked for."""


def parse_device(name: str) -> Device | None:
    """Read a name such as "cuda:1" or "/device:GPU:1", or return None. "cuda" and "gpu" are one kind."""
    found = re.fullmatch(r"/?(?:device:)?([a-z]+)(?::(\d{1,4}))?", name.lower())
    if found is None:
        return None
    return Device("gpu" if found[1] == "cuda" else found[1], int(found[2] or 0))
