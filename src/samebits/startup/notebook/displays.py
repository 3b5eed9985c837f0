"""Takes what a notebook displays: its text is printed, and a traced run compares all of it."""

from collections import Counter
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import DisplayFormatter

from samebits.base.user_line import user_line
from samebits.recording.outputs import displays

Forms = dict[str, Any]


class Formatter(DisplayFormatter):
    """Remembers the value that it last formatted, since a publisher is given only its forms."""

    latest: tuple[object, Forms] | None = None

    def format(self, obj: object, include: Any = None, exclude: Any = None) -> Any:
        forms, metadata = super().format(obj, include, exclude)  # type: ignore[no-untyped-call]
        self.latest = obj, forms
        return forms, metadata


class LastExpression(DisplayHook):
    """Displays a cell's last expression as any other value."""

    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: Forms, md_dict: object = None) -> None:
        shell: Any = self.shell
        shell.publisher.publish(format_dict)


class Publisher(DisplayPublisher):
    """Names each display after its cell and its position there, as in `cell2.output1`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)  # type: ignore[no-untyped-call]
        self._counts = Counter[int]()
        # By the id of a display that can be updated: its name, and the text of an update that is yet to be printed.
        self._names: dict[str, str] = {}
        self._updates: dict[str, str] = {}

    def publish(self, data: Forms, metadata: object = None, *args: object, **options: Any) -> None:
        shell: Any = self.shell
        latest, shell.display_formatter.latest = shell.display_formatter.latest, None
        identity = (options.get("transient") or {}).get("display_id")
        text = data.get("text/markdown") or data.get("text/plain")
        # Only a display's last state stays in a notebook. How many come before it often follows the clock.
        if options.get("update") and identity in self._names:
            name = self._names[identity]
            self._updates[identity] = text or ""
        else:
            self._counts[shell.cell_number] += 1
            name = f"cell{shell.cell_number}.output{self._counts[shell.cell_number]}"
            if identity:
                self._names[identity] = name
            if text:
                print(text)
        # Figures are shown when their cell has ended.
        line = user_line() if shell.is_in_code else shell.last_line
        displays.note(name, latest[0] if latest and latest[1] is data else None, data, line)

    def print_updates(self) -> None:
        for text in filter(None, self._updates.values()):
            print(text)
        self._updates.clear()

    def clear_output(self, wait: bool = False) -> None:
        """Leave what was printed, as a log would."""
