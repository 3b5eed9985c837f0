"""The names by which saved graphs call the kernels are those of the release that saved them."""

import numpy as np
import pytest
from command_line import DATA
from modes import FRAMEWORKS

import samebits

VALUES, IDS = np.array([2**30, 1, -(2**30), 5], np.float32), np.array([0, 0, 0, 1], np.int32)


def tensorflow_names():
    import tensorflow as tf

    def total(x, ids):
        return samebits.ops.unsorted_segment_sum(x, ids, 2)

    graph = tf.function(total).get_concrete_function(VALUES, IDS).graph
    assert "samebits-kernels-1" in str(graph.as_graph_def())
    saved = tf.saved_model.load(str(DATA / "release-1fa1b0d/saved-model"))
    assert saved.total(VALUES, IDS).numpy().tolist() == [1, 5]


def jax_names():
    import jax

    traced = jax.jit(lambda x: samebits.ops.unsorted_segment_sum(x, IDS, 2)).trace(VALUES)
    assert "samebits_reduce_rows[" in str(traced.jaxpr)
    assert "custom_call @samebits_reduce_rows(" in traced.lower().as_text()


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_graphs_call_the_kernels_by_their_released_names(name):
    {"tensorflow": tensorflow_names, "jax": jax_names}[name]()
