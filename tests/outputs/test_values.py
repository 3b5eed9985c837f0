"""Which values count, when a script's variables are written as text."""

import collections
import dataclasses
import datetime
import io
import random
import threading

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.tree import DecisionTreeRegressor

from samebits.outputs.values import ValueWriter


@dataclasses.dataclass
class Record:
    _score: object


def text(value):
    writer = ValueWriter()
    written = writer.text_of(value, "x")
    assert not (writer.unreadable or writer.gave_up)
    return written


class Node:
    def __init__(self, value):
        self.value, self.neighbours = value, set()


class History(list):
    def __init__(self, best):
        self.best = best


def ring(n):
    nodes = [Node(n), *map(Node, range(2, 30))]
    for node in nodes:
        node.neighbours.update(nodes)
    return set(nodes)


def looped(n):
    items = [n]
    items.append(items)
    return items


def nested(n):
    for _ in range(40):
        n = {"inner": n}
    return n


HOLDERS = {
    "float": lambda n: n + 0.1,
    "huge integer": lambda n: 10**5000 + n,
    "long text": lambda n: "a" * 200_000 + str(n),
    "bytes": lambda n: bytes(1000) + bytes([n]),
    "set": lambda n: {"a", frozenset({n})},
    "key": lambda n: {(n, "a"): print},
    "ordered": lambda n: collections.OrderedDict.fromkeys([n, 1 - n]),
    "long list": lambda n: [0.5] * 30_000 + [n],
    "long list of records": lambda n: [{"a": i} for i in range(25_000)] + [n],
    "large dict": lambda n: dict.fromkeys(range(10_000), 0) | {5: n},
    "dataclass": Record,
    "named tuple": lambda n: collections.namedtuple("Pair", "a b")(1, n),
    "loop": looped,
    "choice": lambda n: {"all": (pair := [[1], [2]]), "chosen": pair[n]},
    "object as key": lambda n: {Node(n): 1},
    "graph of sets": ring,
    "class attribute": lambda n: type("Config", (), {"rate": n, "__module__": "__main__"}),
    "list with attributes": lambda n: History(n),
    "view": lambda n: {"a": n}.values(),
    "deep": nested,
    "date": lambda n: datetime.date(2020, 1, 1 + n),
    "buffer": lambda n: io.StringIO(str(n)),
    "scalar": np.float32,
    "strings": lambda n: np.array(["a", str(n)]),
    "records": lambda n: np.array([(1, n)], "i1,f8"),
    "masked": lambda n: np.ma.array([1, 2], mask=[0, n]),
    "long double": lambda n: np.ones(2, np.longdouble) + n * np.finfo(np.longdouble).eps,
    "pandas text": lambda n: pd.DataFrame({"a": ["x", str(n)]}),
    "pandas index": lambda n: pd.Series([1, 2], index=[n, 5]),
    "pandas columns": lambda n: pd.DataFrame({"a": [1], "b": [1]}).iloc[:, [n, 1 - n]],
    "polars": lambda n: pl.DataFrame({"a": ["x", None, str(n)]}),
    "graph": lambda n: nx.Graph([(0, 2 + n)]),
    "sparse": lambda n: scipy.sparse.csr_array([[1, n]]),
    "tree": lambda n: DecisionTreeRegressor(random_state=0).fit([[0], [1]], [2, n]),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_a_difference_shows_and_nothing_else_does(hold):
    assert text(hold(0)) == text(hold(0)) != text(hold(1))


def test_times_stay_apart_from_results_in_a_long_history():
    first, second = (text([{"loss": i, "elapsed": n} for i in range(15_000)]).splitlines() for n in (1, 2))
    assert all("elapsed" in a for a, b in zip(first, second, strict=True) if a != b)


def test_what_holds_no_result_has_no_text():
    for value in (random.Random(), np.random.default_rng(), np.random.RandomState(), threading.Lock(), iter([1]), text):
        assert text(value) == ""
    assert text({"a": 1, "b": 2}) == text({"b": 2, "a": 1})
