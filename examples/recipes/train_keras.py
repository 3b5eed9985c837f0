"""Trains a small classifier with Keras, to the same weights in every run, on any of its back ends."""

import keras
import numpy as np

import samebits

# This comes before the layers are made, since each takes its seed then.
samebits.enable_determinism(seed=0)

tokens = np.random.randint(50, size=(64, 6))
model = keras.Sequential(
    [
        keras.layers.Embedding(50, 8),
        keras.layers.GlobalAveragePooling1D(),
        keras.layers.Dropout(0.1),
        keras.layers.Dense(2, activation="softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(tokens, tokens[:, 0] % 2, batch_size=16, epochs=2)
model.save("model.keras")

print(samebits.fingerprint(model))
