"""Keras, on any back end, and its older line `tf_keras`. Their arrays and kernels are the back end's."""

import sys
from functools import partial

from samebits.frameworks.protocols import Framework, Generators, Seeding, Tracer


def _load_generators() -> Generators:
    from samebits.frameworks.keras import generators

    return generators


def _load_tracer(name: str) -> Tracer:
    from samebits.frameworks.keras.tracing import KerasTracer

    return KerasTracer(sys.modules[name])


KERAS = Framework(
    "keras", seeding=Seeding("keras.utils.set_random_seed", 32, _load_generators), tracer=partial(_load_tracer, "keras")
)
TF_KERAS = Framework("tf_keras", tracer=partial(_load_tracer, "tf_keras"))
