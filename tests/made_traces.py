"""Traces of made-up trainings, written in this process."""

import sqlite3
from contextlib import closing

import numpy as np

from samebits.trace import format
from samebits.trace.format import Detail
from samebits.trace.marks import end_step
from samebits.trace.reader import Trace
from samebits.trace.recorder import Recorder
from samebits.trace.stream import Stream
from samebits.trace.weights import NamedArray, weights_of


def training(steps=6, seed=0):
    """The weights before the first step, and after each."""
    chance = np.random.default_rng(seed)
    shapes = {"embed.weight": (90, 64), "head.weight": (64, 64), "head.bias": (64,)}
    return [{name: chance.standard_normal(shape, "f") for name, shape in shapes.items()} for _ in range(steps + 1)]


def trace_of(path, *ranks, status=0, is_old=False, sketches=True, detail=Detail.OPS, **about):
    """A finished trace with a process for each training. An old one lacks the tables that came later."""
    path = str(path)
    about = {"command": "train.py", "folder": "/project", "environment": {}, "detail": detail.value} | about
    format.create(path, key=1, poison=1, **about)
    for rank, states in enumerate(ranks):
        name = f"main/rank {rank}" if len(ranks) > 1 else "main"
        recorder = Recorder(path, name, sketches=sketches, detail=detail)
        recorder.rank = (rank, len(ranks)) if len(ranks) > 1 else None
        stream = Stream(recorder, name, daemon=False)
        start, *later = ([NamedArray(*item) for item in state.items()] for state in states)
        stream.note_start(weights_of(start))
        for weights in later:
            end_step(stream, weights, None)
        recorder.finish()
    format.describe(path, status=status, stopped=False, limited=False)
    if is_old:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript("DROP TABLE parameters; DROP TABLE layouts; DROP TABLE calls")
    return Trace(path)


def shifted(states, name, step, by=1e-3):
    """The same training, but with one parameter scaled from a step on."""
    return [state | {name: state[name] * np.float32(1 + by)} if at > step else state for at, state in enumerate(states)]
