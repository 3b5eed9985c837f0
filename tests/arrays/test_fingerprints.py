import enum
from collections import namedtuple

import numpy as np
import pytest
import torch
from hard_inputs import hard_values

from samebits import fingerprint
from samebits.arrays import fingerprints
from samebits.frameworks.torch.backends.memory import tensor_from
from samebits.kernels.codes import TYPE_NAMES

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_it_is_the_same_in_every_release():
    value = {"w": X, 1: [None, True, -7, 0.5, 2j, "é", b"x", {3}], "b": np.array([True])}
    assert fingerprint(value) == "73ced3d07a8fdcaae30809c7f67db911"


@pytest.mark.parametrize("type_name", TYPE_NAMES)
def test_strides_and_framework_do_not_count(type_name, monkeypatch):
    x = hard_values(np.random.default_rng(0), "not-finite", (5, 4, 3), type_name)
    expected = fingerprint(x)
    monkeypatch.setattr(fingerprints, "_CHUNK_BYTES", 16)
    for same in (np.asfortranarray(x), np.repeat(x, 2, 1)[:, ::2], tensor_from(x), tensor_from(x.T).permute(2, 1, 0)):
        assert fingerprint(same) == expected


def test_byte_order_lazy_conjugation_and_key_order_do_not_count():
    assert fingerprint(X.astype(">f4")) == fingerprint(X) == fingerprint(torch.tensor(X, requires_grad=True))
    assert fingerprint(torch.tensor([1j]).conj()) == fingerprint(np.complex64([1j]).conj())
    assert fingerprint({"a": 1, "b": 2}) == fingerprint({"b": 2, "a": 1})


def test_everything_else_does():
    values = [
        X,
        X[::-1],
        X.reshape(3, 2),
        X.ravel(),
        X.view(np.int32),
        X.astype(float),
        np.where(X, X, -0.0).astype("f4"),
    ]
    values += [[X], [[X]], [X, X], {"a": X}, {"b": X}, ["ab", "c"], ["a", "bc"], 1, 1.0, True, "1", b"1", None, [], {}]
    values += [
        np.zeros((0, 2)),
        np.zeros((2, 0)),
        {"a": 1, "b": 2},
        {"a": 2, "b": 1},
        torch.eye(2).to_sparse(),
        torch.eye(2),
    ]
    values += [torch.ones(1).to(dtype) for dtype in (torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16)]
    values += [namedtuple("Pair", fields)(1, 2) for fields in ("x y", "y x")] + [torch.float32, "float32"]
    values += [enum.IntEnum("Mode", {"ON": number}).ON for number in (1, 2)]
    assert len(set(map(fingerprint, values))) == len(values)


def test_modules_and_optimizers():
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    optimizer = torch.optim.Adam(model.parameters())
    seen = [fingerprint([model, optimizer])]
    for change in (
        lambda: model(torch.tensor(X)).sum().backward(),
        optimizer.step,
        lambda: optimizer.param_groups[0].update(lr=1),
    ):
        change()
        seen.append(fingerprint([model, optimizer]))
    assert len(set(seen)) == 4
    assert fingerprint(model) == fingerprint({name: value.numpy() for name, value in model.state_dict().items()})


def test_what_has_no_value_is_refused_by_its_path():
    loop = []
    loop.append(loop)
    for value, message in [
        ({"a": [object()]}, r"obj\['a'\]\[0\] is a object"),
        (loop, "contains itself"),
        (torch.empty(1, device="meta"), "no values"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            fingerprint(value)
