"""Names the twins of leftovers, which take an experiment's writes to the files that earlier runs wrote."""

import os

_MARK = ".trace-twins"


def twin_folder(trace: str) -> str:
    """The private folder of the run that writes this trace. A twin has its leftover's whole path inside it."""
    return os.path.splitext(trace)[0] + _MARK


def is_twin(path: object) -> bool:
    return isinstance(path, str) and _MARK + os.sep in path


def true_path(path: str) -> str:
    """The path that the script gave, for a twin's. Any other path is returned as it is."""
    return path.partition(_MARK)[2] if is_twin(path) else path
