"""Undoing a patch takes back our change, and nobody else's."""

import functools
import itertools
import os
import pickle
import random
import threading
from types import ModuleType

import pytest

import samebits
from samebits.base.patches import Patches


def labelled(label):
    return lambda original: f"{label}({original()})"


@pytest.fixture
def library():
    module = ModuleType("library")
    exec("def call(): return 'stock'", vars(module))
    return module


def patch(how, patches, library, label):
    if how == "redirect":
        patches.redirect(library.call, labelled(label))
    else:
        getattr(patches, how)(library, "call", labelled(label))


def cover(owner, name):
    """Another library's wrapper, put on as such libraries do. Returns what it covers."""
    below = getattr(owner, name)
    setattr(owner, name, functools.wraps(below)(lambda *args, **kwargs: below(*args, **kwargs)))
    return below


each_way = pytest.mark.parametrize("how", ["wrap", "stand_in", "redirect"])


@each_way
def test_a_wrapper_on_top_of_ours_stays_and_ours_goes_quiet(how, library):
    patch(how, patches := Patches(), library, "ours")
    below = library.call
    library.call = functools.wraps(below)(lambda: f"theirs({below()})")
    assert library.call() == "theirs(ours(stock))"
    patches.undo()
    assert library.call() == "theirs(stock)"
    patch(how if how != "redirect" else "wrap", patches, library, "again")
    patches.undo()
    assert library.call() == "theirs(stock)"


@each_way
@pytest.mark.parametrize("order", list(itertools.permutations("abc")), ids="".join)
def test_our_own_patches_may_be_undone_in_any_order(how, order, library):
    stock, patches = library.call, {label: Patches() for label in "abc"}
    for label in "abc":
        patch(how, patches[label], library, label)
    for label in order:
        patches.pop(label).undo()
        assert library.call() == functools.reduce(lambda inner, outer: f"{outer}({inner})", patches, "stock")
    assert library.call is stock


def test_a_value_that_someone_has_changed_since_is_left(library, monkeypatch):
    monkeypatch.setenv("SAMEBITS_TEST", "before")
    patches, items = Patches(), []
    patches.attribute(library, "flag", "ours")
    patches.variable("SAMEBITS_TEST", "ours")
    patches.append(items, "ours")
    library.flag = os.environ["SAMEBITS_TEST"] = "theirs"
    items[:] = ["theirs"]
    patches.undo()
    assert (library.flag, os.environ["SAMEBITS_TEST"], items) == ("theirs", "theirs", ["theirs"])


@pytest.mark.parametrize(("before", "added", "after"), [(None, "", None), ("-a", "", "-a"), ("-a", " -b", "-a -b")])
def test_only_our_flags_are_taken_out_of_a_variable(before, added, after, monkeypatch):
    monkeypatch.setenv("SAMEBITS_TEST", before or "")
    if before is None:
        del os.environ["SAMEBITS_TEST"]
    (patches := Patches()).add_flags("SAMEBITS_TEST", ["-x", "-y"])
    assert os.environ["SAMEBITS_TEST"].split() == [*(before or "").split(), "-x", "-y"]
    os.environ["SAMEBITS_TEST"] += added
    patches.undo()
    assert os.environ.get("SAMEBITS_TEST") == after


def test_a_function_imported_in_one_block_is_deterministic_in_the_next(tmp_path):
    names = [f"{number * 7919 % 101}" for number in range(30)]
    for name in names:
        (tmp_path / name).touch()
    with samebits.deterministic(0):
        listdir, seed = os.listdir, random.seed
        seed()
        first = random.random()
    with samebits.deterministic(0):
        seed()
        assert (listdir(tmp_path), random.random()) == (sorted(names), first)
    seed()
    assert random.random() != first


def test_a_function_imported_in_a_block_still_pickles_after_it():
    with samebits.deterministic(0):
        listdir = os.listdir
    assert listdir is not os.listdir
    assert pickle.loads(pickle.dumps(listdir)) is os.listdir


def test_an_inherited_method_is_inherited_again():
    class Base:
        def call(self):
            return "stock"

    class Derived(Base):
        pass

    (patches := Patches()).wrap(Derived, "call", lambda original, _: "ours")
    patches.undo()
    Base.call = lambda _: "theirs"
    assert Derived().call() == "theirs"


@pytest.mark.parametrize(("owner", "name"), [(threading.Thread, "start"), (os, "listdir"), (random.Random, "seed")])
def test_turning_determinism_off_leaves_another_librarys_patch(owner, name, monkeypatch):
    monkeypatch.setattr(owner, name, stock := getattr(owner, name))
    with samebits.deterministic(0):
        ours = cover(owner, name)
        theirs = getattr(owner, name)
    assert getattr(owner, name) is theirs
    assert random.Random().random() != random.Random().random()
    # The other library takes its patch back, and our leftover goes at the next chance.
    setattr(owner, name, ours)
    with samebits.deterministic(0):
        pass
    assert getattr(owner, name) is stock
