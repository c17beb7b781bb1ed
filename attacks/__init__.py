"""Attacks. Each is called as attack(model, x, y, ...) and returns adversarial inputs shaped like x."""

from attacks.gradient import fgsm, pgd

__all__ = ["fgsm", "pgd"]
