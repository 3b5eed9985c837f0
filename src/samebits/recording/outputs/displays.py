"""What a notebook displays: each value whole, and each of its forms, such as an image."""

from collections.abc import Callable, Mapping
from typing import Any

from samebits.base import shadows
from samebits.base.user_line import Line
from samebits.outputs.notes import Note, NoteWriter
from samebits.trace.marks import ignore
from samebits.trace.recorder import Recorder
from samebits.trace.stream import current

_BINARY = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")

# In a traced process: its recorder, its notes, and the functions that are told what it prints.
_process: tuple[Recorder, NoteWriter, list[Callable[[str], None]]] | None = None


def install(recorder: Recorder, notes: NoteWriter, listeners: list[Callable[[str], None]]) -> None:
    global _process
    _process = recorder, notes, listeners


def note(name: str, value: object, forms: Mapping[str, Any], line: Line | None) -> None:
    """Write a display as text, in a traced process. It takes the place of an earlier one of the same name.

    `forms` are by MIME type. The plain text is left out, since it is compared as standard output.
    """
    if _process is None or (current.stream and current.stream.ignoring):
        return
    from samebits.outputs.values import ValueWriter
    from samebits.recording.outputs.found_arrays import ArrayReader

    recorder, notes, listeners = _process
    with ignore(), shadows.ASIDE:
        writer = ValueWriter(ArrayReader(recorder, wants_finite=False))
        text = "" if value is None else writer.text_of(value, name)
        # A table's HTML adds nothing to its columns, and hides which of its numbers are times.
        left_out = ("text/plain", "text/html") if text and type(value).__name__ == "DataFrame" else ("text/plain",)
        shown = {kind: _comparable(kind, form) for kind, form in forms.items() if kind not in left_out}
        text += writer.text_of(shown, name) if shown else ""
    recorder.unseen.update(f"{path}, which cannot be read" for path in writer.unreadable[:5])
    if writer.gave_up:
        recorder.unseen.add(f"some of {name}, which is too deep or too much to search")
    notes.add(Note.DISPLAY, recorder.name, name, line, text)
    for listener in listeners:
        listener(text)


def _comparable(kind: str, form: object) -> object:
    """An image as bytes, which are hashed, and text as lines, in which bookkeeping can be found."""
    if not isinstance(form, str):
        return form
    return form.encode() if kind in _BINARY else form.splitlines()
