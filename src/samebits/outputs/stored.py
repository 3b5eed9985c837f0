"""Keeps a run's outputs in its saved trace, as digests. What the run printed or wrote is never stored."""

import json
import time
from contextlib import closing

from samebits.outputs import texts
from samebits.outputs.masks import Masker
from samebits.outputs.output import Kind, Output, Outputs
from samebits.trace import format
from samebits.trace.reader import Site, Trace

# The key in `run` that says that a trace holds outputs. The traces of release 0.1 hold none.
_KEY = "outputs"
# Raise this with any change to what `masked_digests` gives, or to the text of a value.
RULES = 1
_MOST_SECONDS = 60
_TABLE = """CREATE TABLE outputs (
    kind TEXT, name TEXT, digest TEXT, masked TEXT, attributed INTEGER, new INTEGER, arrays INTEGER, site TEXT
)"""


def save(path: str, outputs: Outputs) -> None:
    masker = Masker(outputs.circumstances)
    # Logs are few, and come before a great many files of data.
    deadline = time.monotonic() + _MOST_SECONDS
    masked = {
        item.title: texts.masked_digests(item, outputs, masker)
        for item in sorted(outputs.items, key=lambda item: item.kind is Kind.FILE)
        if item.content is not None and time.monotonic() < deadline
    }
    rows = [
        (
            item.kind.value,
            json.dumps(item.name),
            item.digest,
            " ".join(masked.get(item.title, ())),
            item.is_attributed,
            item.is_new,
            item.arrays,
            json.dumps(item.site),
        )
        for item in outputs.items
    ]
    with closing(format.connect(path)) as connection, connection:
        connection.execute(_TABLE)
        format.insert(connection, {"outputs": rows})
    run, names = outputs.circumstances, "\n".join(item.name for item in outputs.items).replace("-", "")
    about = {
        "rules": RULES,
        "wall": run.wall,
        "pids": sorted(run.pids),
        # Only those in the names of files are needed, and any other may be a secret.
        "temporary_names": sorted(name for name in run.temporary_names if name in names),
        "uuids": sorted(uuid for uuid in run.uuids if uuid[:6] in names or uuid[-6:] in names),
        **{key: getattr(outputs, key) for key in ("is_partial", "set_aside", "unseen", "unreadable")},
    }
    format.describe(path, **{_KEY: about})


def rules_of(trace: Trace) -> int | None:
    """The version of the rules by which a trace's outputs were hashed, or None if it holds no outputs."""
    about = trace.about.get(_KEY)
    return None if about is None else int(about["rules"])


def load(trace: Trace) -> Outputs:
    about = trace.about[_KEY]
    items = [
        Output(
            Kind(kind),
            json.loads(name),
            digest,
            Site(*place) if (place := json.loads(site)) else None,
            is_new=bool(new),
            is_attributed=bool(attributed),
            arrays=arrays,
            masked=tuple(masked.split()),
        )
        for kind, name, digest, masked, attributed, new, arrays, site in trace.query(
            "SELECT * FROM outputs ORDER BY rowid"
        )
    ]
    outputs = Outputs(items, **{key: about[key] for key in ("is_partial", "set_aside", "unseen", "unreadable")})
    run = outputs.circumstances
    run.wall, run.pids = [(began, ended) for began, ended in about["wall"]], set(about["pids"])
    run.temporary_names, run.uuids = set(about["temporary_names"]), set(about["uuids"])
    return outputs
