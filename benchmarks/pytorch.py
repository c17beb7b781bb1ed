"""The same work in PyTorch, written as someone who cares about its speed would write it."""

import numpy as np
import torch
from torch.nn.functional import cross_entropy

import defenses
from minigrad import nn
from optim.schedules import Schedule

MODES = {"default": torch.contiguous_format, "channels_last": torch.channels_last}


def twin(model: nn.Sequential, mode: str = "default") -> torch.nn.Module:
    """A PyTorch model with the same layers and weights."""
    layers = [
        torch.nn.ReLU(inplace=True)
        if isinstance(layer, nn.ReLU)
        else getattr(torch.nn, type(layer).__name__)(**layer.settings())
        for layer in model
    ]
    theirs = torch.nn.Sequential(*layers)
    theirs.load_state_dict({key: torch.from_numpy(array) for key, array in model.state_dict().items()})
    return theirs.to(memory_format=MODES[mode]).eval()


def images(x: np.ndarray, mode: str) -> torch.Tensor:
    return torch.from_numpy(x).to(memory_format=MODES[mode])


def pgd(
    model: torch.nn.Module, x: torch.Tensor, y: torch.Tensor, eps: float, steps: int, step_size: float
) -> torch.Tensor:
    model.eval().requires_grad_(False)
    low, high = (x - eps).clamp_(min=0), (x + eps).clamp_(max=1)
    point = torch.empty_like(x).uniform_(-eps, eps).add_(x).clamp_(low, high)
    for _ in range(steps):
        (gradient,) = torch.autograd.grad(cross_entropy(model(point.requires_grad_()), y, reduction="sum"), point)
        point = point.detach().add_(gradient.sign_(), alpha=step_size).clamp_(low, high)
    return point


def train(
    model: torch.nn.Module,
    x: torch.Tensor,
    y: torch.Tensor,
    rate: Schedule,
    attack: defenses.Adversarial | None,
    epochs: int,
    batch_size: int = 100,
) -> None:
    """Lookahead (5, 0.5) on AdamW with decay 0.02."""
    fast = list(model.parameters())
    slow = [weight.detach().clone() for weight in fast]
    optimizer = torch.optim.AdamW(fast, weight_decay=0.02, fused=True)
    batches = [inputs for _ in range(epochs) for inputs in torch.randperm(len(x)).split(batch_size)]
    for step, inputs in enumerate(batches, 1):
        batch = (
            x[inputs] if attack is None else pgd(model, x[inputs], y[inputs], *attack.settings_at(step / len(batches)))
        )
        optimizer.param_groups[0]["lr"] = rate(step - 1)
        optimizer.zero_grad()
        cross_entropy(model.train().requires_grad_()(batch), y[inputs]).backward()
        optimizer.step()
        if step % 5 == 0:
            with torch.no_grad():
                torch._foreach_lerp_(slow, fast, 0.5)
                torch._foreach_copy_(fast, slow)
