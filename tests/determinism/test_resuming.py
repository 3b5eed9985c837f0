import io
import json
import random
import sys

import numpy as np
import pytest
import torch
from command_line import DATA

import samebits
from samebits import derive_seed, get_rng_state, set_rng_state

STORED = DATA / "generators-1"


def test_derived_seeds_are_the_same_in_every_release():
    assert [derive_seed(0), derive_seed(2**64 - 1, "é", -5, b"\0", 2**70)] == [3209911685948915544, 1282498372062123240]


def test_no_two_lists_of_keys_share_a_seed():
    keys = [(), (0,), ("0",), (b"0",), (0, 0), ("",), ("", ""), ("a", "b"), ("ab",), ("a\0b",), (1, 2), (2, 1), (-1,)]
    seeds = [derive_seed(seed, *key) for seed in (0, 1) for key in keys]
    seeds += [derive_seed(seed, "sample", key) for seed in range(200) for key in range(200)]
    assert len(set(seeds)) == len(seeds)
    bits = np.unpackbits(np.array(seeds, ">u8").view("u1")).reshape(-1, 64).mean(0)
    assert bits[0] == 0
    assert np.abs(bits[1:] - 0.5).max() < 0.02
    assert derive_seed(np.uint8(1), np.int64(7)) == derive_seed(1, torch.tensor(7)) == derive_seed(1, 7)


def test_a_derived_seed_of_any_width_is_the_leading_bits_of_the_widest():
    for key in range(20):
        widest = derive_seed(0, key, bits=256)
        assert [derive_seed(0, key, bits=bits) for bits in range(1, 257)] == [widest >> n for n in range(255, -1, -1)]
        assert derive_seed(0, key) == derive_seed(0, key, bits=np.int8(63))
        np.random.RandomState(derive_seed(0, key, bits=32))
    assert max(derive_seed(0, key, bits=32) for key in range(20)).bit_length() == 32
    for bits, error in [(0, ValueError), (257, ValueError), (32.0, TypeError), (True, TypeError), (None, TypeError)]:
        with pytest.raises(error, match="bits must be"):
            derive_seed(0, bits=bits)


@pytest.mark.parametrize("arguments", [(None,), (1.5,), (-1,), (0, 1.0), (0, None), (0, (1, 2)), (0, np.ones(2, int))])
def test_what_has_no_lasting_form_is_refused(arguments):
    with pytest.raises((TypeError, ValueError), match=r"(seed|a key) must be"):
        derive_seed(*arguments)


def draws():
    # An odd number of normals leaves one waiting in each generator.
    return random.random(), random.gauss(0, 1), np.random.randn(), np.random.rand(), torch.randn(1).double().item()


def through_torch_save(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("carry", [through_torch_save, lambda state: json.loads(json.dumps(state))])
@pytest.mark.parametrize("kind", ["MT19937", "PCG64", "Philox"])
def test_a_state_is_plain_data_and_repeats_the_draws(kind, carry):
    usual = np.random.get_bit_generator()
    np.random.set_bit_generator(getattr(np.random, kind)(1))
    try:
        draws()
        state, expected = get_rng_state(), [draws(), draws()]
        np.random.set_bit_generator(usual)
        for _ in range(2):
            set_rng_state(carry(state))
            assert [draws(), draws()] == expected
    finally:
        np.random.set_bit_generator(usual)


def test_generators_made_without_a_seed_go_on_where_they_were():
    samebits.enable_determinism(5)
    first = np.random.default_rng().random()
    state, second = get_rng_state(), np.random.default_rng().random()
    samebits.enable_determinism(5)
    set_rng_state(json.loads(json.dumps(state)))
    assert np.random.default_rng().random() == second != first


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format 2, from a newer samebits"),
        ({"format": None}, "must be what get_rng_state gave"),
        ({"python": [3, [1], None]}, "'python' part cannot be used"),
        ({"numpy": {"bit_generator": "default_rng"}}, "'numpy' part cannot be used"),
        ({"torch": {"cpu": "00", "cuda": []}}, "'torch' part cannot be used"),
        ({"model": 1}, "unknown part 'model'"),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(change, message):
    state = get_rng_state()
    draws()
    before = get_rng_state()
    with pytest.raises((TypeError, ValueError), match=f"set_rng_state: .*{message}"):
        set_rng_state(state | change)
    assert get_rng_state() == before


def test_a_framework_that_is_not_installed_is_left_out_with_a_warning(monkeypatch):
    state, expected = get_rng_state() | {"keras": {}}, draws()
    monkeypatch.setitem(sys.modules, "keras", None)
    with pytest.warns(UserWarning, match="the generators of keras are left out"):
        set_rng_state(state)
    assert draws() == expected


def test_format_1_still_opens_even_before_its_frameworks_are_imported(project):
    done = project.call("python", STORED / "draw.py", STORED / "state.json")
    assert done.out == (STORED / "draws.txt").read_text(), done.err
