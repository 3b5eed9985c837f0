"""The script that outputs.trace was recorded from, with `samebits record --fix`."""
import json
import random
import time

import numpy as np

started = time.time()
report = {"scores": [random.random(), 2], "labels": {"a", "b"}, "weights": np.arange(2000), "bias": np.ones(2)}
with open("metrics.json", "w") as file:
    json.dump({"score": report["scores"][0], "elapsed": time.time() - started}, file)
print(time.strftime("%Y-%m-%d %H:%M:%S"), "score", report["scores"][0])
best = max(report["scores"])
