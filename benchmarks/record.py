"""The record model under standard AutoAttack, on the first 1,000 test digits: python -m benchmarks.record."""

import attacks
import minigrad
from benchmarks.evaluation import autoattack

if __name__ == "__main__":
    model = minigrad.models.pretrained("mnist-record", device="cpu")
    x, y = (array[:1000] for array in minigrad.data.mnist().test)
    ours = attacks.evaluate(model, x, y, 0.3).robust
    theirs = minigrad.predict(model, autoattack(model, x, y, "inf", 0.3)) == y
    print(f"attacks.evaluate {ours.mean():.1%}, AutoAttack {theirs.mean():.1%}, both {(ours & theirs).mean():.1%}")
