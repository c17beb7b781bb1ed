"""The same work in PyTorch, written as someone who cares about its speed would write it."""

import itertools
from collections import OrderedDict

import numpy as np
import torch
from torch.nn.functional import cross_entropy

import defenses
from minigrad import nn
from optim.schedules import Schedule

MODES = {"default": torch.contiguous_format, "channels_last": torch.channels_last}


def twin(model: nn.Sequential, mode: str = "default", fold: bool = False) -> torch.nn.Module:
    """A PyTorch model with the same layers and weights. `fold` merges batch norm into the convolution before it."""
    theirs = _translate(model)
    theirs.load_state_dict({key: torch.from_numpy(array) for key, array in model.state_dict().items()})
    for parent in list(theirs.eval().modules()) if fold else []:
        for (name, conv), (next_name, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(conv, torch.nn.Conv2d) and isinstance(norm, torch.nn.BatchNorm2d):
                setattr(parent, name, torch.nn.utils.fuse_conv_bn_eval(conv, norm))
                delattr(parent, next_name)
    return theirs.to(memory_format=MODES[mode]).eval()


def _translate(layer: nn.Module) -> torch.nn.Module:
    if isinstance(layer, nn.Sequential):
        container = _Residual if isinstance(layer, nn.Residual) else torch.nn.Sequential
        return container(OrderedDict((name, _translate(child)) for name, child in layer.layers().items()))
    if isinstance(layer, nn.GlobalAvgPool2d):
        return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    if isinstance(layer, nn.ReLU):
        return torch.nn.ReLU(inplace=True)
    return getattr(torch.nn, type(layer).__name__)(**layer.settings())


class _Residual(torch.nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = shortcut = x
        for name, layer in self.named_children():
            y, shortcut = (y, layer(x)) if name == "downsample" else (layer(y), shortcut)
        return y.add_(shortcut).relu_()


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


def train_step(
    model: torch.nn.Module,
    x: torch.Tensor,
    y: torch.Tensor,
    optimizer: torch.optim.Optimizer,
    attack: tuple[float, int, float] | None,
) -> None:
    if attack:
        x = pgd(model, x, y, *attack)
    if not model.training:
        model.train().requires_grad_()
    optimizer.zero_grad()
    cross_entropy(model(x), y).backward()
    optimizer.step()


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
        optimizer.param_groups[0]["lr"] = rate(step - 1)
        train_step(model, x[inputs], y[inputs], optimizer, attack and attack.settings_at(step / len(batches)))
        if step % 5 == 0:
            with torch.no_grad():
                torch._foreach_lerp_(slow, fast, 0.5)
                torch._foreach_copy_(fast, slow)
