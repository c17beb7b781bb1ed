"""Time and memory for the usual number of inputs, and for ten times as many: python -m benchmarks.scaling"""

import functools
import time

import numpy as np

import attacks
import defenses
import minigrad
import optim
from benchmarks.memory import peak_megabytes

model, rng = minigrad.models.small_cnn(rng=0, device="cpu"), np.random.default_rng(0)
JOBS = {
    "inference": (60_000, lambda x, y: minigrad.predict(model, x)),
    "PGD-10": (10_000, lambda x, y: attacks.pgd(model, x, y, 0.3, 10)),
    "an epoch of ordinary training": (
        60_000,
        lambda x, y: defenses.train(model, x, y, optim.SGD(0.0), epochs=1, progress=False),
    ),
}

print("| small CNN | inputs | their size | time | peak memory beside them |\n| --- | --- | --- | --- | --- |")
for name, (usual, job) in JOBS.items():
    for count in (usual, 10 * usual):
        x, y = rng.random((count, 1, 28, 28), np.float32), rng.integers(10, size=count)
        started = time.perf_counter()
        peak = peak_megabytes(functools.partial(job, x, y))
        print(
            f"| {name} | {count:,} | {x.nbytes / 1e6:.0f} MB | {time.perf_counter() - started:.1f} s | {peak:.0f} MB |"
        )
