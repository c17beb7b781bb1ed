"""The claims and errata at their reference parameters, against values that were worked out apart from this code."""

import functools
import math

import numpy as np
import pytest

import optim
from theory.claims import CLAIMS, ERRATA

pytestmark = pytest.mark.host_only

# For each comparison in turn: its prediction; or (bound, measurement) as a list; or None to leave it out.
REFERENCES = [
    ("xent", {}, [2.407606]),
    ("batch", {}, [1.166667]),
    ("temp", {}, [0.0209987]),
    ("squeeze", {}, [0.0333333, 16]),
    ("lbfgs", {}, [1.277259]),
    *[("fgm", {"p": p}, [gain]) for p, gain in [(1, 0.4), (2, 0.509902), (3, 0.586292), (math.inf, 0.8)]],
    ("pgd", {}, [(1, 0.2, 0.5)]),
    ("cw", {}, [1.2]),
    ("deepfool", {}, [0.707107]),
    ("jsma", {}, [(0.0196581, 0.00491453)]),
    ("linear", {}, [62.5542, None, 2.8**2]),
    ("feature", {}, [(0.196116, -0.0980581)]),
    ("gaas", {}, [4, 1.581139]),
    ("min-pert", {}, [2.2]),
    ("min-pert", {"p": math.inf}, [1.571429]),
    ("adv-loss", {}, [0.474077]),
    ("robust-lp", {}, [0.909091]),
    ("robust-lp", {"p": 2}, [0.933959]),
    ("chance", {}, [0.895810, 0.764397]),
    ("shared-r", {}, [[0.474077, 0.337745]]),
    ("saddle", {}, [(-1, -2, 0.5, -2)]),
    ("gda", {}, [1.004988]),
    ("gda-alt", {}, [1.9]),
    ("gda-alt", {"rate": 2.1}, [None, 1.877328]),
    ("eg", {}, [0.995038]),
    ("extra-adam", {}, [(0.899865, 1.099588)]),
    ("ogda", {}, [0.994936]),
    ("ogda", {"rate": 0.6}, [1.057353]),
    ("ema", {}, [2.625]),
    ("invariance", {}, [0.718537]),
    ("fig51", {}, [0.204755, -0.59049]),
    ("fig51", {"k": 10}, [0.674339, 0.348678]),
    ("nq-loss", {}, [5.25]),
    ("nq-cov", {}, [0.59049]),
    ("nq-sgd", {}, [0.0526316]),
    ("nq-la", {}, [0.0233144, None, None, 0.795245]),
    ("fig52", {}, [(0.108121, 0.113314)]),
    ("single-loop", {}, [0.795245]),
    ("thm523", {}, [[0.0969349, 0.0557364]]),
    ("thm524", {}, [[0.08, 0.0345477]]),
    ("lem525", {}, [[0.302832, 0.21]]),
    ("thm526", {}, [[0.1, 0.0167544]]),
    ("thm527", {}, [0.956606]),
    ("thm527", {"inner": optim.SGD(0.1)}, [0.981327]),
    ("thm527", {"inner": optim.SGD(0.1), "k": 2}, [1.000012]),
    ("thm711", {}, [0.673612, 0.739085]),
    ("lem712", {}, [[-0.341471, -0.956449]]),
    ("exists", {}, [0.707107]),
    ("lad", {}, [(22, 3)]),
    ("huber", {}, [4]),
    ("huber", {"t": 0.5}, [0.125]),
    ("contam", {}, [0.139710]),
    ("lipschitz", {}, [3.605551, [4.514993, 3.605551]]),
    ("kantorovich", {}, [2]),
    ("dro", {}, [1.792909]),
    ("dro", {"p": 1}, [2.111068]),
    ("dro-lip", {}, [2.126928]),
    ("margin", {}, [[None, 0.0584076]]),
    ("trade-off", {}, [(0.894427, 2.134375), [2.134375, 1.937926], [0.894427, 0.624695]]),
    ("long-servedio", {}, [(2.921949, 3.535910)]),
    ("variational", {}, [(1, 0.864665, 0.666667)]),
]

# For each comparison in turn: (printed, corrected).
COUNTEREXAMPLES = {
    "E1": [(0.642015, 0.761594)],
    "E2": [(2.242521, 1.001600)],
    "E3": [(0.325, 0.4), (0.575940, 0.586292)],
    "E4": [(1.2, 1)],
    "E5": [(1.2, 1)],
    "E6": [(5, 5.1)],
    "E7": [(74.2032, 5)],
    "E8": [(1000, 4)],
    "E9": [(1, 0)],
    "E10": [(-12.5, 2.5), ((0, 1), (1, 0))],
    "E11": [(0, 0.0209987), (0, 0.0000453958)],
    "E12": [(1, 0.524979)],
    "E13": [(0.111111, 0)],
    "E14": [(0.337745, 0.474077)],
    "E16": [(1, 1.11), (1, 1.119866)],
    "E17": [(0.0099995, 0.990099)],
    "E18": [(1.278233, 0.994936), (1.109902, 0.994936), (1.065841, 0.994936)],
    "E19": [(0.8, 0.81)],
    "E20": [(1.25, 1)],
    "E22": [(17.25, 5.25)],
    "E23": [(0, 1)],
    "E24": [(0.00442973, 0.0233144)],
    "E25": [(-0.0526316, 0.0526316)],
    "E26": [(0, 1)],
    "E27": [(0.08, 0.956370)],
    "E28": [(0, 0.1)],
    "E29": [(0, 0.0235090)],
    "E30": [(1, 282.136), (None, 1)],
    "E31": [(1.09049, 0.795245), (0.9, 0.795245)],
    "E32": [(1, 1.202052), (None, 0.948683)],
    "E33": [(4, 2)],
    "E35": [(1, 0)],
    "E36": [(1, 2)],
    "E37": [(0, 1)],
    "E38": [(0, math.hypot(1, 0.5) * math.log(100))],
    "E39": [(0, 0.22)],
    "E40": [(0.5, 1), (None, 2.197225)],
}

assert_close = functools.partial(np.testing.assert_allclose, rtol=5e-6, atol=1e-12)


def assert_match(values, expectations):
    for value, expected in zip(values, expectations, strict=True):
        if expected is not None:
            assert_close(np.asarray(value, float), expected)


def test_nothing_lacks_a_reference():
    assert {name for name, _, _ in REFERENCES} == set(CLAIMS)
    assert list(COUNTEREXAMPLES) == list(ERRATA)


@pytest.mark.parametrize(("name", "parameters", "references"), REFERENCES, ids=[row[0] for row in REFERENCES])
def test_the_claim_holds_and_gives_its_reference_value(name, parameters, references):
    comparisons = CLAIMS[name].check(**parameters)
    assert [comparison for comparison in comparisons if not comparison.holds] == []
    for comparison, reference in zip(comparisons[: len(references)], references, strict=True):
        assert_match(
            [comparison.predicted, comparison.measured], reference if isinstance(reference, list) else [reference, None]
        )


@pytest.mark.parametrize("name", COUNTEREXAMPLES)
def test_the_counterexample_refutes_the_print(name):
    for comparison, reference in zip(ERRATA[name].check(), COUNTEREXAMPLES[name], strict=True):
        assert comparison.holds, comparison
        assert_match([comparison.printed, comparison.predicted], reference)
