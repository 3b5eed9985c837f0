"""Prints what follows a stored state. With a second argument, it first makes that state."""
import json
import random
import sys

import samebits

samebits.enable_determinism(3)
if len(sys.argv) == 2:
    samebits.set_rng_state(json.load(open(sys.argv[1])))

import numpy as np
import torch
import tensorflow as tf
import keras


def draws():
    return [
        random.getrandbits(32),
        int(np.random.randint(1 << 30)),
        int(np.random.default_rng().bit_generator.random_raw()),
        int(torch.randint(1 << 30, ())),
        int(tf.random.uniform([], maxval=1 << 30, dtype=tf.int32)),
        int(tf.random.get_global_generator().uniform([], maxval=1 << 30, dtype=tf.int32)),
        int(keras.random.randint([], 0, 1 << 30)),
    ]


if len(sys.argv) > 2:
    draws()
    json.dump(samebits.get_rng_state(), open(sys.argv[1], "w"))
print(draws(), draws())
