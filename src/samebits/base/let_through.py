"""The ops that ran with a framework's own kernel in portable mode, because the user's settings let them through."""

# Each such op of this process, with the user's line. Records hold this very list, so that they stay up to date.
ops: list[str] = []


def note(op: str, line: str) -> None:
    """Remember that `op` was let through at `line`, which is given as "file:number"."""
    if (text := f"{op} at {line}") not in ops:
        ops.append(text)
