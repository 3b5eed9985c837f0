"""Hooks the places where the system's entropy and the file system's order enter TensorFlow."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from samebits.base import settings
from samebits.base.patches import Patches
from samebits.frameworks.protocols import Entropy
from samebits.frameworks.tensorflow import internals

_GENERATOR = "TensorFlow generator"


def install_entropy_hooks(patches: Patches, entropy: Entropy) -> None:
    """Make unseeded ops and generators, and listings, ask `entropy`.

    It raises ImportError or AttributeError if this version hides one of them.
    """

    def op_seeds(original: Callable[[int | None], object], op_seed: int | None) -> object:
        global_seed = internals.eager_seed() if tf.executing_eagerly() else tf.compat.v1.get_default_graph().seed
        if op_seed is None and global_seed is None:
            op_seed = entropy.fresh_seed(_GENERATOR)
        return original(op_seed)

    def global_generator(original: Callable[[], tf.random.Generator]) -> tf.random.Generator:
        if internals.existing_global_generator() is None:
            seed = internals.eager_seed() if settings.current else None
            if seed is None:
                seed = entropy.fresh_seed(_GENERATOR)
            if seed is not None:
                with tf.init_scope():
                    tf.random.set_global_generator(tf.random.Generator.from_seed(seed))
        return original()

    def unseeded_generator(
        original: Callable[..., tf.random.Generator], cls: type[tf.random.Generator], alg: object = None
    ) -> tf.random.Generator:
        seed = entropy.fresh_seed(_GENERATOR)
        return original(cls, alg) if seed is None else cls.from_seed(seed, alg)

    def listing(original: Callable[..., list[str]], /, *args: object, **kwargs: object) -> list[str]:
        names = original(*args, **kwargs)
        return entropy.arranged(names, names)

    internals.check_for_entropy()
    internals.redirect_op_seeds(patches, op_seeds)
    internals.redirect_global_generator(patches, global_generator)
    patches.redirect(tf.random.Generator.from_non_deterministic_state.__func__, unseeded_generator)
    internals.redirect_listings(patches, listing)
