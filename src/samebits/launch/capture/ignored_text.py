"""Takes what was printed under `samebits.ignore()` out of a run's standard output."""

from collections.abc import Iterable, Sequence


def encoded(pieces: Iterable[str]) -> bytes:
    return "".join(pieces).encode(errors="replace")


def without_ignored(data: bytes, printed: Iterable[tuple[Sequence[str], bool]]) -> bytes:
    """The data without one occurrence of each ignored text. `printed` has each text's writes and whether it is ignored.

    The texts mostly come in the data's order. Those that stay are stepped over, so that an ignored text is not
    mistaken for the same characters in a result.
    """
    left, at, spans = bytearray(data), 0, []

    def take(text: bytes) -> bool:
        nonlocal at
        if (found := left.find(text, at)) < 0 and (found := left.find(text)) < 0:
            return False
        at = found + len(text)
        # No UTF-8 has this byte, so the span is not found again.
        left[found:at] = b"\xff" * len(text)
        spans.append((found, at))
        return True

    for pieces, is_ignored in printed:
        text = encoded(pieces)
        if not is_ignored:
            at += len(text) if left.startswith(text, at) else 0
        # Other threads may have written between the pieces.
        elif not take(text):
            for piece in pieces:
                take(encoded([piece]))
    edges = [0, *(edge for span in sorted(spans) for edge in span), len(data)]
    return b"".join(data[begin:end] for begin, end in zip(edges[::2], edges[1::2], strict=True))
