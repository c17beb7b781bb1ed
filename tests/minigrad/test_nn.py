import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from minigrad import check_grad, grad, models, nn, vjp

LAYERS = [
    ("Linear", (5, 3), (4, 2, 5)),
    ("Linear", (5, 3, False), (4, 5)),
    ("Conv2d", (3, 4, (2, 5), (2, 1), (0, 2)), (2, 3, 7, 6)),
    ("Conv2d", (3, 40, 3), (90, 3, 20, 20)),
    ("ReLU", (), (4, 5)),
    ("Softmax", (1,), (4, 5, 2)),
    ("Flatten", (), (2, 3, 4, 5)),
    ("MaxPool2d", (2,), (2, 3, 7, 6)),
    ("MaxPool2d", (3, 2, 1), (2, 3, 7, 6)),
    ("AvgPool2d", ((2, 3),), (2, 3, 7, 6)),
    ("AvgPool2d", (3, (1, 2), 1), (2, 3, 7, 6)),
    ("BatchNorm1d", (3,), (6, 3)),
    ("BatchNorm1d", (3, 1e-3, 0.3), (6, 3, 4)),
    ("BatchNorm2d", (3,), (2, 3, 4, 5)),
]


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("name", "arguments", "shape"), LAYERS)
def test_layers_agree_with_pytorch(torch, name, arguments, shape, training):
    rng = np.random.default_rng(0)
    ours, theirs = getattr(nn, name)(*arguments).astype(float), getattr(torch.nn, name)(*arguments).double()
    state = {k: np.asarray(rng.uniform(0.5, 2, v.shape)).astype(v.dtype) for k, v in ours.state_dict().items()}
    ours.load_state_dict(state)
    theirs.train(training).load_state_dict({key: torch.tensor(array) for key, array in state.items()})
    x = rng.integers(-3, 4, shape).astype(float)  # whole numbers, for ties and zeros

    y, pullback = vjp(lambda p: ours.bind(p[1])(p[0], training=training), (x, ours.parameters()))
    g = rng.standard_normal(y.shape)
    for_x, for_weights = pullback(g)
    expected = theirs(their_x := torch.tensor(x, requires_grad=True))
    expected.backward(torch.tensor(g))

    assert_allclose(y, expected.detach(), atol=1e-9)
    assert_allclose(for_x, their_x.grad, atol=1e-9)
    for key, parameter in theirs.named_parameters():
        assert_allclose(for_weights[key], parameter.grad, atol=1e-8)
    for key, array in theirs.state_dict().items():
        assert_allclose(ours.state_dict()[key], array)


def test_a_whole_network_matches_finite_differences():
    model = nn.Sequential(
        nn.Normalize([0.4, 0.5], [0.2, 0.3]),
        nn.Conv2d(2, 3, 3, padding=1, bias=False),
        nn.BatchNorm2d(3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.AvgPool2d(2, 1),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(12, 4),
    ).initialize(0)
    x = np.random.default_rng(0).random((3, 2, 6, 6))
    error = check_grad(
        lambda x, w: nn.cross_entropy(model.bind(w)(x, training=True, rng=0), [0, 3, 1]), x, model.parameters()
    )
    assert error < 1e-5


def test_a_batch_in_chunks_equals_its_inputs_one_by_one(digits):
    model, x, y = (
        models.small_cnn(rng=0).astype(float),
        digits.test.x[:71].astype(float),
        digits.test.y[:71],
    )
    gradient = grad(lambda p, y: nn.cross_entropy(model.bind(p[1])(p[0]), y, reduction="sum"))
    assert_allclose(model(x), np.concatenate([model(one[None]) for one in x]), atol=1e-12)
    together = gradient((x, model.parameters()), y)
    apart = [gradient((x[i : i + 1], model.parameters()), y[i : i + 1]) for i in range(len(x))]
    assert_allclose(together[0], np.concatenate([g[0] for g in apart]), atol=1e-12)
    for key, array in together[1].items():
        assert_allclose(array, sum(g[1][key] for g in apart), atol=1e-10)


def test_batch_norm_needs_two_values_for_each_channel():
    layer = nn.BatchNorm1d(3)
    with pytest.raises(ValueError, match="more than one value"):
        layer(np.ones((1, 3)), training=True)
    assert_array_equal([layer.running_mean, layer.running_var], [[0] * 3, [1] * 3])
    assert np.isfinite(layer(np.ones((1, 3)))).all()
    assert np.isfinite(nn.BatchNorm2d(3)(np.ones((1, 3, 2, 2)), training=True)).all()


def test_a_large_constant_channel_normalises_to_zero():
    assert not nn.BatchNorm2d(1)(np.full((1, 1, 3, 3), 123456792, "f"), training=True).any()


def test_dropout_acts_in_training_only_and_keeps_the_mean():
    layer, x = nn.Dropout(0.25), np.ones((200, 200), "f")
    dropped = layer(x, training=True, rng=0)
    assert_allclose(np.unique(dropped), [0, 4 / 3])
    assert abs(dropped.mean() - 1) < 0.01
    assert_array_equal(dropped, layer(x, training=True, rng=0))
    assert_array_equal(layer(x), x)


def test_normalize():
    assert_allclose(nn.Normalize([1, 2], [2, 4])(np.full((1, 2, 1, 1), 5.0)).ravel(), [2, 0.75])


class Residual(nn.Module):
    def __init__(self):
        shared = nn.Linear(2, 2, rng=0)
        self.gain = nn.Parameter(np.ones(2, "f"))
        self.blocks = [shared, nn.BatchNorm1d(2), shared]

    def forward(self, x):
        for block in self.blocks:
            x = x + self.gain * block(x)
        return x


def test_a_users_module_with_a_list_and_a_shared_layer():
    model, x = Residual(), np.random.default_rng(0).random((4, 2))
    assert list(model.parameters()) == ["gain", "blocks.0.weight", "blocks.0.bias", "blocks.1.weight", "blocks.1.bias"]
    assert "blocks.2.weight" in model.state_dict()
    assert check_grad(lambda w: model.bind(w)(x), model.parameters()) < 1e-6
    twin = copy.deepcopy(model)
    model(x, training=True)
    assert (model.blocks[1].num_batches_tracked, twin.blocks[1].num_batches_tracked) == (1, 0)
    assert not model.training and not model.blocks[1].training


def test_the_summary():
    lines = repr(models.thesis_cnn()).splitlines()
    assert lines[1].startswith("  0: Conv2d(in_channels=1, out_channels=64, kernel_size=(8, 8)")
    assert lines[-1] == ")  # 972,490 parameters"


def test_initialisation_is_seeded_and_has_pytorchs_range():
    weight = models.mlp(rng=1)[1].weight
    assert_array_equal(weight, models.mlp(rng=1)[1].weight)
    assert_allclose([weight.min(), weight.max()], [-1 / 28, 1 / 28], rtol=1e-3)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"weight": np.ones((3, 2))}, r"missing keys \['bias'\]"),
        ({"weight": np.ones((3, 2)), "bias": np.ones(2)}, r"bias has shape \(2,\), expected \(3,\)"),
        ({"weight": np.ones((3, 2)), "bias": np.full(3, np.nan)}, "NaN or infinity in bias"),
    ],
)
def test_weights_that_do_not_fit_change_nothing(state, message):
    layer = nn.Linear(2, 3)
    before = layer.weight
    with pytest.raises(ValueError, match=message):
        layer.load_state_dict(state)
    assert_array_equal(layer.weight, before)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ones((2, 784)), r"\(batch, channels, height, width\), got shape \(2, 784\)"),
        (np.ones((2, 28, 28, 1)), r"\(batch, 1, height, width\), got shape \(2, 28, 28, 1\)"),
        (np.ones((2, 1, 32, 32)), r"\(batch, 800\), got shape \(2, 1152\)"),
        (np.ones((2, 1, 28, 28), np.uint8), "float32 or float64 inputs, got uint8"),
    ],
)
def test_bad_inputs(x, message):
    with pytest.raises((ValueError, TypeError), match=message):
        models.small_cnn()(x)


def test_cross_entropy_by_hand():
    assert_allclose(nn.cross_entropy(np.array([[1.0, 2, 3]]), [0]), 2.407606, atol=1e-6)
    assert nn.cross_entropy(np.array([[1e30, -1e30]], "f"), [1]) == np.float32(2e30)
    assert nn.cross_entropy(np.array([[0, -np.inf]]), np.array([[1.0, 0]])) == 0
    assert_allclose(nn.softmax(np.array([2.0, 1]), temperature=10)[0], 0.524979, atol=1e-6)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_soft_labels_and_temperature_agree_with_pytorch(torch, reduction):
    rng = np.random.default_rng(0)
    z, q = rng.standard_normal((5, 4)), rng.dirichlet(np.ones(4), 5)
    expected = torch.nn.functional.cross_entropy(torch.tensor(z) / 3, torch.tensor(q), reduction=reduction)
    assert_allclose(nn.cross_entropy(z, q, temperature=3, reduction=reduction), expected)
    assert check_grad(lambda z: nn.cross_entropy(z, q, temperature=3, reduction=reduction), z) < 1e-6


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 3], "from 0 to 2"),
        ([-1, 0], "labels from -1"),
        ([0], "each of 2 inputs"),
        ([0.5, 1], "whole numbers"),
        (np.ones((2, 3)), "sum to 1"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        nn.cross_entropy(np.zeros((2, 3)), labels)


def test_a_subclass_with_its_own_forward_sees_the_whole_batch():
    class Centred(nn.Conv2d):
        def forward(self, x):
            y = super().forward(x)
            return y - y.mean(0)

    x = np.random.default_rng(0).random((300, 1, 28, 28))
    y = nn.Sequential(Centred(1, 4, 3, rng=0))(x)
    assert np.abs(y.mean(0)).max() < 1e-12 < 1e-3 < np.abs(y[:150].mean(0)).max()


def test_arguments_and_assignments_that_do_not_fit():
    with pytest.raises(TypeError, match="start_dim"):
        nn.Flatten(start_dim=2)
    with pytest.raises(ValueError, match=r"bias to have shape \(3,\)"):
        nn.Linear(2, 3).bias = np.zeros(1)
