"""The exceptions that samebits defines."""


class NondeterministicError(RuntimeError):
    """The RuntimeError for an op that cannot repeat, or is not portable, unless the settings let it through."""

    __module__ = "samebits"


class TooOldError(RuntimeError):
    """A framework is older than the oldest that samebits works with."""


class UsageError(Exception):
    """A command cannot do what was asked. The message is complete, and needs no traceback."""
