"""Each claim over its range of validity: the same function as `python -m theory` runs, at drawn parameters."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import optim
from theory import NoisyQuadratic
from theory.claims import CLAIMS
from theory.claims.convergence import as_smooth_problem
from theory.margins import logistic_loss

pytestmark = pytest.mark.host_only


def reals(low, high):
    """Rounded, because a subnormal number tests floating point and not the claim."""
    return st.floats(low, high).map(lambda x: round(x, 4))


def arrays(*shape, low=-5, high=5):
    size = math.prod(shape)
    return st.lists(reals(low, high), min_size=size, max_size=size).map(lambda values: np.reshape(values, shape))


def normals(n):
    return arrays(n).filter(lambda w: np.abs(w).max() > 0.3)


def invertible(n):
    return arrays(n, n, low=-2, high=2).filter(lambda A: np.linalg.svd(A)[1][-1] > 0.1)


def sized(build, low=1, high=4):
    return st.integers(low, high).flatmap(build)


def given_as(**strategies):
    return st.fixed_dictionaries(strategies)


EXPONENTS = st.sampled_from([1, 2, math.inf]) | reals(1.2, 8)
K, ALPHA, EPS = st.integers(1, 12), reals(0.01, 1), reals(0.01, 2)
CHAINS, SEEDS = st.just(20_000), st.integers(0, 2**32)
MATRICES = sized(invertible, high=3)


def models(n):
    return st.builds(NoisyQuadratic, arrays(n, low=0.1), arrays(n, low=0.1), normals(n))


@st.composite
def stable(draw, **others):
    model = draw(sized(models, high=3))
    return {"model": model, "rate": draw(reals(0.01, 1.99)) / model.curvature.max(), **draw(given_as(**others))}


@st.composite
def admissible(draw, **others):
    drawn = draw(given_as(model=sized(models, high=3), k=K, alpha=ALPHA, **others))
    largest = as_smooth_problem(drawn["model"]).largest_rate(drawn["k"], drawn["alpha"])
    return drawn | {"rate": draw(reals(0.01, 1)) * largest}


@st.composite
def reachable(draw):
    """Targets that need between tens and a thousand steps."""
    drawn = draw(given_as(model=sized(models, high=2), k=K, alpha=ALPHA))
    terms = as_smooth_problem(drawn["model"]).trade_off(drawn["k"], drawn["alpha"])
    return drawn | {"error": 3 * terms.tuned_bound(draw(st.integers(50, 1000)))}


@st.composite
def races(draw):
    drawn = draw(stable(k=K, alpha=ALPHA, loops=st.integers(1, 20)))
    sgd_must_win = len(drawn["model"].start) == 1 and drawn["rate"] * drawn["model"].curvature[0] < 1
    return drawn | {"winner": "sgd" if sgd_must_win else None}


@st.composite
def bilinear(draw, *edges):
    """Rates on both sides of the edge of stability, but not on it, where rounding would decide."""
    A, product = draw(MATRICES), draw(reals(0.02, 3))
    assume(all(abs(s / np.linalg.norm(A, 2) * product - e) > 1e-3 for e in edges for s in np.linalg.svd(A)[1]))
    return {"A": A, "rate": product / np.linalg.norm(A, 2)}


@st.composite
def minmax(draw):
    game = draw(bilinear(0.5, 2))
    rate = game["rate"] / 2.9
    inners = [optim.SGD(rate), optim.SGD(rate, -0.3), optim.ExtraSGD(rate, 0.2), optim.OGD(rate)]
    inner = draw(st.sampled_from([*inners, optim.Alternating(optim.SGD(rate))]))
    return {"inner": inner, "A": game["A"], "k": draw(st.integers(1, 6)), "alpha": draw(ALPHA)}


@st.composite
def separable(draw, n):
    turn = np.linalg.qr(np.random.default_rng(draw(SEEDS)).standard_normal((n, n)))[0]
    count = draw(st.integers(1, 6))
    return np.c_[draw(arrays(count, low=0.3, high=3)), draw(arrays(count, n - 1, low=-3, high=3))] @ turn


@st.composite
def descents(draw):
    signed = draw(sized(separable, 2, 4))
    return {"signed": signed, "rate": draw(reals(0.1, 7.99)) / np.linalg.norm(signed, 2) ** 2, "steps": 2000}


@st.composite
def penalties(draw):
    drawn = draw(given_as(w=sized(normals), score=reals(-8, -0.1)))
    share = draw(reals(0.01, 1.5).filter(lambda share: abs(share - 0.5) > 0.01))
    return drawn | {"c": share * np.linalg.norm(drawn["w"])}


def distributions(n):
    return arrays(n, low=0, high=1).filter(np.any).map(lambda masses: masses / masses.sum())


def squared_hinge(margin):
    return np.maximum(1 - margin, 0) ** 2


def madaboost(margin):
    return np.exp(-np.maximum(margin, 0)) + np.maximum(-margin, 0)


def has_distinct_classes(drawn):
    W, logits = drawn["weights"], np.sort(drawn["weights"] @ drawn["x"])
    return logits[-1] - logits[-2] > 1e-3 and len(np.unique(W + 0.0, axis=0)) == len(W)


def tanh_network(W):
    return lambda x: np.tanh(x @ W[:2]) * W[2]


DRO = {"samples": sized(lambda n: arrays(n, low=-3, high=3)), "w": reals(-3, 3), "radius": EPS}
RANGES = {
    "xent": sized(lambda n: given_as(logits=arrays(n, low=-50, high=50), label=st.integers(0, n - 1)), 2, 6),
    "batch": sized(lambda n: given_as(gradients=arrays(n), size=st.integers(1, n)), 2, 9),
    "temp": given_as(logits=sized(arrays, 2, 6), temperature=reals(0.05, 100)),
    "squeeze": given_as(bits=st.integers(1, 16)),
    "lbfgs": penalties(),
    "fgm": given_as(g=sized(normals), eps=EPS, p=EXPONENTS),
    "pgd": sized(lambda n: given_as(x=arrays(n, low=0, high=1), g=arrays(n), eps=reals(0.01, 1), step=reals(0.02, 1))),
    "cw": given_as(
        w=sized(normals).filter(lambda w: w @ w > 1), score=reals(-3, -0.1), c=reals(0.01, 10), confidence=reals(0, 2)
    ),
    "deepfool": sized(
        lambda n: given_as(weights=sized(lambda m: arrays(m, n), 2, 5), x=normals(n), p=st.sampled_from([2, math.inf]))
    ).filter(has_distinct_classes),
    "jsma": given_as(x=arrays(2), target=st.integers(0, 3), model=arrays(3, 4, low=-2, high=2).map(tanh_network)),
    "linear": given_as(n=st.integers(1, 200), eps=EPS),
    "feature": sized(lambda n: given_as(w=normals(n), signal=arrays(n), eps=EPS, p=EXPONENTS, samples=st.just(2000))),
    "gaas": given_as(g=sized(normals, 1, 8), eps=EPS, gain=reals(0.05, 5)),
    "min-pert": sized(lambda n: given_as(w=normals(n), x=arrays(n), p=EXPONENTS)),
    "adv-loss": sized(lambda n: given_as(w=normals(n), x=arrays(n), y=st.sampled_from([-1, 1]), eps=EPS, p=EXPONENTS)),
    "robust-lp": given_as(row=arrays(2, low=0.2), radius=reals(0, 2), p=EXPONENTS),
    "chance": given_as(row=arrays(2, low=0.2), covariance=invertible(2).map(lambda L: L @ L.T), risk=reals(0.01, 0.5)),
    "shared-r": sized(
        lambda n: given_as(
            inputs=arrays(n), labels=arrays(n).map(lambda y: np.where(y < 0, -1, 1)), w=reals(-3, 3), eps=EPS
        )
    ),
    "saddle": sized(lambda n: given_as(A=invertible(n), b=arrays(n), c=arrays(n)), high=3),
    "gda": bilinear(),
    "gda-alt": bilinear(2),
    "eg": bilinear(1),
    "extra-adam": given_as(
        start=arrays(2), rate=reals(0.001, 2), beta1=reals(0, 0.99), beta2=reals(0, 0.999), eps=st.floats(1e-8, 1)
    ),
    "ogda": bilinear(0.5, 3**-0.5),
    "ema": given_as(start=reals(-5, 5), ends=sized(arrays, 1, 8), k=K, alpha=ALPHA),
    "invariance": given_as(
        curvature=sized(lambda n: arrays(n, low=0.1), 2, 5),
        rate=reals(0.01, 0.39),
        k=K,
        alpha=ALPHA,
        loops=st.integers(1, 5),
        seed=SEEDS,
    ),
    "fig51": given_as(factor=reals(-1.5, 1), k=K, alpha=ALPHA),
    "nq-loss": sized(
        lambda n: given_as(curvature=arrays(n, low=0.1), noise=arrays(n, low=0), mean=arrays(n), variance=reals(0, 5))
    ),
    "nq-cov": stable(k=K, chains=CHAINS),
    "nq-sgd": stable(steps=st.integers(1, 40), chains=CHAINS),
    "nq-la": stable(k=K, alpha=ALPHA, loops=st.integers(1, 5), chains=CHAINS),
    "fig52": races(),
    "single-loop": given_as(
        curvature=reals(0.1, 2), noise=reals(0, 5), rate=reals(0.01, 1), k=K, alpha=ALPHA, loops=st.integers(1, 4)
    ),
    "thm523": admissible(power=reals(0.51, 1), loops=st.integers(1, 50)),
    "thm524": admissible(steps=st.integers(1, 300)),
    "lem525": given_as(
        r0=reals(0.001, 100), b=reals(0, 100), e=reals(0, 100), d=reals(0, 100), steps=st.integers(1, 10**6)
    ).filter(lambda terms: terms["b"] + terms["e"] + terms["d"]),
    "thm526": reachable(),
    "thm527": minmax(),
    "thm711": given_as(gain=reals(-1.25, 1.25), offset=reals(0.001, 0.01) | reals(-0.01, -0.001)),
    "lem712": given_as(x=reals(-5, 5), v=reals(-5, 5), frequency=reals(0, 5)),
    "exists": given_as(direction=sized(normals), radius=reals(0.01, 10)),
    "lad": given_as(values=sized(arrays, 3, 12)),
    "huber": given_as(t=reals(-50, 50), eta=reals(0.01, 20)),
    "contam": given_as(share=reals(0, 0.45), outlier=reals(-1e6, 1e6) | reals(-2, 2)),
    "lipschitz": sized(
        lambda n: given_as(hidden=arrays(n, 2), output=arrays(n), x=arrays(2), p=st.sampled_from([1, 2, math.inf]))
    ).filter(lambda net: (net["output"][:, None] * net["hidden"]).sum(0).any()),
    "kantorovich": sized(lambda n: given_as(points=arrays(n), first=distributions(n), second=distributions(n)), 1, 7),
    "dro": given_as(**DRO, p=st.just(1) | reals(1, 4), grid=st.just(101)),
    "dro-lip": given_as(**DRO, p=st.just(1) | reals(1.01, 3)).map(lambda d: d | {"reach": 1e6 if d["p"] == 1 else 100}),
    "margin": descents(),
    "trade-off": given_as(signed=separable(2)),
    "long-servedio": given_as(
        flip_rate=reals(0.01, 0.49),
        loss=st.sampled_from([logistic_loss, lambda m: np.exp(-m), squared_hinge, madaboost]),
    ),
    "variational": given_as(loss=reals(0, 50), other=reals(0, 50)),
}


def test_every_claim_has_a_range():
    assert list(RANGES) == list(CLAIMS)


@pytest.mark.parametrize("name", RANGES)
@settings(max_examples=25)
@given(data=st.data())
def test_the_claim_holds_wherever_it_is_made(name, data):
    comparisons = CLAIMS[name].check(**data.draw(RANGES[name]))
    assert comparisons
    assert [comparison for comparison in comparisons if not comparison.holds] == []
