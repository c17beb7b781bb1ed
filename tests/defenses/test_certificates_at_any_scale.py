import numpy as np
import pytest

from defenses import certificates
from minigrad import nn


@pytest.mark.parametrize("seed", [3, 9, 13])
@pytest.mark.parametrize(
    ("first", "second", "unit"), [(1, 1, 1), (1e5, 1e5, 1), (1e9, 1e-9, 1), (1e-4, 1e-4, 1), (1, 1, 1e8), (1, 1, 1e-6)]
)
def test_the_exact_distance_agrees_with_a_grid(seed, first, second, unit):
    """Scaling the layers of a ReLU network, or the unit of its inputs, changes no decision."""
    rng = np.random.default_rng(seed)
    model = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 2))
    model[0].weight, model[0].bias = rng.normal(size=(8, 2)) * 3 * first / unit, rng.normal(size=8) * first
    model[2].weight, model[2].bias = rng.normal(size=(8, 8)) * second, rng.normal(size=8) * first * second
    model[4].weight, model[4].bias = rng.normal(size=(2, 8)), np.zeros(2)
    grid = (np.stack(np.meshgrid(*[np.linspace(0, 1, 151)] * 2), -1).reshape(-1, 2) * unit).astype("f")
    model[4].bias = [np.quantile(np.diff(model(grid)), 0.1), 0]
    x = (rng.random((2, 2)) * unit).astype("f")
    y, answers = model(x).argmax(1), model(grid).argmax(1)
    on_grid = np.array([np.abs(grid[answers != label] - point).max(1).min() for point, label in zip(x, y, strict=True)])

    exact = certificates.minimal_distortion(model, x, y, bounds=(0, unit))
    assert exact.finished.all() and (exact.lower <= on_grid).all() and (exact.upper <= 1.01 * on_grid).all()
    assert not certificates.certify(model, x, y, 1.01 * float(on_grid.max()), "milp", bounds=(0, unit)).any()
