"""The ways in which TensorFlow and JAX can run a function. Each takes and returns NumPy arrays."""

import os

import numpy as np

from samebits.kernels.codes import DTYPES

# An environment for an old version has only one of them. Any that is named here must be installed.
FRAMEWORKS = os.environ.get("FRAMEWORKS", "tensorflow,jax").split(",")


class TensorFlow:
    """Runs a function eagerly, as a `tf.function` with fixed or with dynamic shapes, or under XLA."""

    def __init__(self, how):
        self.how = how
        self.is_eager = how == "eager"
        # Whether an index that is out of range is refused. If not, it is dropped.
        self.raises = how != "xla"

    def __call__(self, function, *arrays):
        import tensorflow as tf

        from samebits.frameworks.tensorflow.arrays.adapter import ADAPTER

        arrays = [ADAPTER.from_numpy(x).tensor for x in arrays]
        if self.how != "eager":
            shapes = [[None] * x.ndim if self.how == "dynamic" else x.shape for x in arrays]
            signature = [tf.TensorSpec(shape, x.dtype) for shape, x in zip(shapes, arrays, strict=True)]
            function = tf.function(function, signature, autograph=False, jit_compile=self.how == "xla")
        return tf.nest.map_structure(lambda x: np.asarray(x.numpy()).view(DTYPES[x.dtype.name]), function(*arrays))

    def pull(self, function, cotangent, *inputs):
        """Return the function's result, and the gradients of the inputs for this cotangent."""
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(inputs)
            out = function(*inputs)
        return out, [tf.convert_to_tensor(grad) for grad in tape.gradient(out, inputs, cotangent)]


class Jax:
    """Runs a function with 64-bit types: eagerly, under `jit`, or exported."""

    def __init__(self, how):
        self.how = how
        self.is_eager = self.raises = how == "eager"

    def __call__(self, function, *arrays):
        import jax
        import jax.export

        from samebits.frameworks.jax.arrays.graph_ops import with_64_bits

        with with_64_bits():
            arrays = [jax.numpy.asarray(x) for x in arrays]
            function = function if self.is_eager else jax.jit(function)
            function = jax.export.export(function)(*arrays).call if self.how == "export" else function
            return jax.tree.map(np.asarray, function(*arrays))

    def pull(self, function, cotangent, *inputs):
        """Return the function's result, and the gradients of the inputs for this cotangent."""
        import jax

        out, back = jax.vjp(function, *inputs)
        return out, list(back(cotangent))


MODES = {f"tensorflow-{how}": TensorFlow(how) for how in ("eager", "function", "dynamic", "xla")}
MODES |= {f"jax-{how}": Jax(how) for how in ("eager", "jit", "export")}
MODES = {name: mode for name, mode in MODES.items() if name.partition("-")[0] in FRAMEWORKS}
