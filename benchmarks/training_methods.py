"""Time each training method beside a plain PyTorch loop: python -m benchmarks.training_methods [words in a name].

Each trains the small CNN with Adam for one epoch of 100 steps at batch 100. Our times include all that
`defenses.train` adds: its checks, the test for collapse, and starting a helper process.
"""

import functools
import sys
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import conv2d, cross_entropy, kl_div

import defenses
import optim
from benchmarks import pytorch
from benchmarks.timing import Race, race
from defenses.objectives import Objective
from minigrad import data, models

Loss = Callable[[torch.nn.Module, Tensor, Tensor], Tensor]
EPS, RATE, BATCH, ROUNDS = 0.1, 1e-3, 100, 3
STEPS, BETA, SIGMA, WEIGHT, H, TEMPERATURE = 10, 6.0, 0.25, 1.0, 0.01, 20.0
TEACHER = models.pretrained("mnist-ordinary", device="cpu")


def ordinary(model: torch.nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return cross_entropy(model(x), y)


def adversarial(model: torch.nn.Module, x: Tensor, y: Tensor, steps: int, step_size: float) -> Tensor:
    attacked = pytorch.pgd(model, x, y, EPS, steps, step_size)
    return ordinary(model.requires_grad_(), attacked, y)


def trades(model: torch.nn.Module, x: Tensor, y: Tensor) -> Tensor:
    clean = model(x)
    log_p = clean.log_softmax(1)
    low, high = (x - EPS).clamp_(min=0), (x + EPS).clamp_(max=1)
    point = torch.randn_like(x).mul_(0.001).add_(x).clamp_(low, high)
    for _ in range(STEPS):
        divergence = kl_div(
            model(point.requires_grad_()).log_softmax(1), log_p.detach(), reduction="sum", log_target=True
        )
        (gradient,) = torch.autograd.grad(divergence, point)
        point = point.detach().add_(gradient.sign_(), alpha=2 * EPS / STEPS).clamp_(low, high)
    divergence = kl_div(model(point).log_softmax(1), log_p, reduction="batchmean", log_target=True)
    return cross_entropy(clean, y) + BETA * divergence


def lipschitz(model: torch.nn.Module, x: Tensor, y: Tensor) -> Tensor:
    losses = cross_entropy(model(x.requires_grad_()), y, reduction="none")
    (gradient,) = torch.autograd.grad(losses.sum(), x, retain_graph=True)
    ahead = x.detach() + H * torch.nn.functional.normalize(gradient, dim=(1, 2, 3))
    slopes = (cross_entropy(model(ahead), y, reduction="none") - losses) / H
    return (losses + WEIGHT / 2 * slopes**2).mean()


def interval_bounds(model: torch.nn.Module, x: Tensor, y: Tensor) -> Tensor:
    *body, head = model.children()
    low, high = (x - EPS).clamp_(min=0), (x + EPS).clamp_(max=1)
    for layer in body:
        if not hasattr(layer, "weight"):
            low, high = layer(low), layer(high)
            continue
        centre, radius, size = layer((high + low) / 2), (high - low) / 2, layer.weight.abs()
        radius = conv2d(radius, size, None, layer.stride, layer.padding) if x.ndim == radius.ndim else radius @ size.T
        low, high = centre - radius, centre + radius
    logits, rows = head((high + low) / 2), head.weight[y][:, None] - head.weight
    return cross_entropy(logits + (rows.abs() @ ((high - low) / 2)[:, :, None])[:, :, 0], y)


def distillation(mode: str) -> Loss:
    teacher = pytorch.twin(TEACHER, mode).requires_grad_(False)
    return lambda model, x, y: cross_entropy(model(x) / TEMPERATURE, (teacher(x) / TEMPERATURE).softmax(1))


def in_any_mode(loss: Callable[..., Tensor], **settings: float) -> Callable[[str], Loss]:
    return lambda mode: functools.partial(loss, **settings)


# For each method: our objective, and what gives PyTorch's loss for a memory format.
METHODS: dict[str, tuple[Objective, Callable[[str], Loss]]] = {
    "ordinary": (defenses.ordinary, in_any_mode(ordinary)),
    "Gaussian noise": (
        defenses.GaussianNoise(SIGMA),
        in_any_mode(lambda model, x, y: ordinary(model, torch.randn_like(x).mul_(SIGMA).add_(x), y)),
    ),
    "distillation": (defenses.Distillation(TEACHER, TEMPERATURE), distillation),
    "Lipschitz penalty": (defenses.LipschitzPenalty(WEIGHT, h=H), in_any_mode(lipschitz)),
    "fast FGSM": (defenses.fast_fgsm(EPS, ramp=0), in_any_mode(adversarial, steps=1, step_size=1.25 * EPS)),
    f"PGD-{STEPS}": (
        defenses.Adversarial(EPS, STEPS, ramp=0),
        in_any_mode(adversarial, steps=STEPS, step_size=2 * EPS / STEPS),
    ),
    f"TRADES-{STEPS}": (defenses.Trades(EPS, STEPS, ramp=0, beta=BETA), in_any_mode(trades)),
    "IBP": (defenses.IntervalBounds(EPS, ramp=0, final_kappa=0), in_any_mode(interval_bounds)),
}


def training(objective: Objective, loss_in: Callable[[str], Loss], steps: int = 100, rounds: int = ROUNDS) -> Race:
    x, y = (array[: steps * BATCH] for array in data.mnist().train)
    start = models.small_cnn(rng=0, device="cpu")

    def ours() -> None:
        defenses.train(start.bind(), x, y, optim.Adam(RATE), objective, epochs=1, batch_size=BATCH, progress=False)

    def theirs(mode: str) -> None:
        model, images, labels = pytorch.twin(start, mode), pytorch.images(x, mode), torch.from_numpy(y)
        weights, loss = list(model.parameters()), loss_in(mode)
        optimizer = torch.optim.Adam(weights, RATE, fused=True)
        for inputs in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            loss(model, images[inputs], labels[inputs]).backward(inputs=weights)
            optimizer.step()

    return race(ours, {mode: functools.partial(theirs, mode) for mode in pytorch.MODES}, rounds, warm_up=False)


if __name__ == "__main__":
    training(*METHODS["ordinary"], steps=20, rounds=1)  # both libraries set themselves up at their first step
    print(f"PyTorch {torch.__version__} on {torch.get_num_threads()} threads\n")
    print("| 100 steps of | minigrad | PyTorch's faster mode | ratio (range) |\n| --- | --- | --- | --- |")
    for name, method in METHODS.items():
        if all(word in name for word in sys.argv[1:]):
            print(f"| {name} | {training(*method)} |", flush=True)
