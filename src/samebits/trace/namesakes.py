"""Matches the streams of processes that share a name, as those of `python a.py & python b.py` do.

Which of them begins first is chance, so they are matched by how they were started wherever that is possible.
"""

from collections import defaultdict
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from samebits.trace.reader import StreamInfo

    _Streams = dict[str, StreamInfo]


def keyed_like(model: "_Streams", streams: "_Streams") -> "_Streams":
    """The streams, each under the key of its counterpart among another run's. Without one, the keys stay."""
    theirs, keys = _by_name(model), dict[str, str]()
    for name, group in _by_name(streams).items():
        if len(theirs[name]) > 1:
            # The environments of two recordings seldom agree, and the arguments may hold a temporary name.
            keys |= _matched(theirs[name], group, parts=2) or _matched(theirs[name], group, parts=1)
    return {keys.get(key, key): stream for key, stream in streams.items()}


def _by_name(streams: "_Streams") -> "dict[str, _Streams]":
    groups: dict[str, _Streams] = defaultdict(dict)
    for key, stream in streams.items():
        if stream.length:
            groups[stream.name][key] = stream
    return groups


def _matched(model: "_Streams", streams: "_Streams", parts: int) -> dict[str, str]:
    """The model's key for each stream, by the first `parts` of how they were started, or nothing if any lacks one."""

    def start_of(stream: "StreamInfo") -> tuple[int, ...]:
        return tuple(stream.process.facts.get("started_with", ())[:parts])

    free = defaultdict(list)
    for key, stream in model.items():
        free[start_of(stream)].append(key)
    try:
        return {key: free[start_of(stream)].pop(0) for key, stream in streams.items()}
    except IndexError:
        return {}
