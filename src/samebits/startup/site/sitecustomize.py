"""Boots samebits in a process that inherited a plan.

Python imports this as it starts, because `samebits.pth` put its folder on the path. The folder is on PYTHONPATH too,
for an environment that lacks that file. It runs under any Python 3.
"""

import os
import sys


def _start() -> None:
    """Take this folder off the path, boot samebits, and then run the sitecustomize that this one hides."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != here]
    sys.path_importer_cache.pop(here, None)
    try:
        from samebits.startup.boot import boot
    except (ImportError, SyntaxError):
        # Another Python's children are no concern of ours, but the target itself is.
        if os.environ.get("SAMEBITS_PROCESS", "main") == "main":
            sys.stderr.write("samebits is not installed for " + sys.executable + ", which therefore runs as it is\n")
    else:
        boot()

    # The environment's own sitecustomize, if it has one, takes this one's place.
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


_start()
