"""How sure a measured share is."""


def lowest_probability(successes: float, trials: int, alpha: float) -> float:
    """With k successes in n trials, p ≥ the α-quantile of Beta(k, n − k + 1), except with probability α."""
    from scipy.special import betaincinv  # here, because importing it takes longer than all of minigrad

    return float(betaincinv(successes, trials - successes + 1, alpha)) if successes > 0 else 0.0


def clopper_pearson(successes: float, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """The exact two-sided interval for a binomial probability (Clopper and Pearson 1934)."""
    tail, failures = (1 - confidence) / 2, trials - successes
    return lowest_probability(successes, trials, tail), 1 - lowest_probability(failures, trials, tail)
