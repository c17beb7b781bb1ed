"""Folded, reordered and split, layers still compute what they do one by one, and what PyTorch does."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import minigrad
from minigrad import models, nn, panels, threads, vjp
from minigrad.lockstep import gather, run_in_lockstep
from minigrad.nn import splitting


def used(model, seed=0):
    """The model in float64, with batch norm as it might be after training."""
    rng, state = np.random.default_rng(seed), model.initialize(seed).astype(np.float64).state_dict()
    for key, array in state.items():
        if array.ndim == 1:
            state[key] = rng.uniform(0.5, 2, array.shape) if key.endswith("var") else rng.normal(0, 0.7, array.shape)
    return model.load_state_dict(state)


def chain():
    block = nn.Residual(nn.Conv2d(24, 24, 3, padding=1), nn.BatchNorm2d(24))
    first = nn.Conv2d(3, 24, 3, padding=1), nn.BatchNorm2d(24), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    return used(nn.Sequential(*first, block, nn.GlobalAvgPool2d(), nn.Linear(24, 5), nn.ReLU()))


def test_neighbours_together_are_the_layers_one_by_one():
    model, x = chain(), np.random.default_rng(0).random((3, 3, 9, 8))

    def one_by_one(x):
        for layer in model:
            x = minigrad.relu(layer[1](layer[0](x)) + x) if isinstance(layer, nn.Residual) else layer(x)
        return x

    (y, pullback), (expected, expected_pullback) = vjp(model, x), vjp(one_by_one, x)
    assert_allclose(y, expected, atol=1e-12)
    assert_allclose(pullback(y), expected_pullback(y), atol=1e-12)


@pytest.mark.parametrize("name", ["weight", "bias", "running_mean", "running_var", "eps"])
def test_a_folded_batch_norm_never_goes_stale(name):
    model, x = chain()[:2], np.random.default_rng(0).random((2, 3, 5, 5))
    for _ in range(3):
        assert_allclose(model(x), model[1](model[0](x)), atol=1e-12)
        setattr(model[1], name, getattr(model[1], name) + 0.5)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    ("make", "shape"),
    [(chain, (61, 3, 33, 36)), (lambda: used(models.resnet((1, 1), 7)), (81, 3, 37, 33))],
)
def test_a_split_batch_gives_pytorchs_values_gradients_and_statistics(make, shape, training):
    torch = pytest.importorskip("torch")
    from benchmarks.pytorch import twin

    model, x = make(), np.random.default_rng(0).random(shape)
    assert x.size * model.growth > splitting._FEWEST_NUMBERS
    theirs = twin(model).double().train(training)
    theirs.load_state_dict({key: torch.from_numpy(array) for key, array in model.state_dict().items()})
    expected = theirs(inputs := torch.from_numpy(x).requires_grad_())
    expected.square().sum().backward()

    y, pullback = vjp(lambda both: model.bind(both[1], training=training)(both[0]), (x, model.parameters()))
    for_x, for_weights = pullback(2 * y)
    assert_allclose(y, expected.detach(), atol=1e-9)
    assert_allclose(for_x, inputs.grad, atol=1e-8)
    for name, weight in theirs.named_parameters():
        assert_allclose(for_weights[name], weight.grad, rtol=1e-7, atol=1e-7)
    for key, array in model.state_dict().items():
        assert_allclose(array, theirs.state_dict()[key], atol=1e-10)


def test_pooled_statistics_do_not_depend_on_the_number_of_threads():
    x = np.random.default_rng(0).random((61, 3, 33, 36), np.float32)
    with threadpool_limits(1):
        alone = chain()(x, training=True)
    assert_array_equal(chain()(x, training=True), alone)


def test_an_error_in_one_chunk_reaches_the_caller_and_frees_the_others():
    def work(item):
        assert gather(item) == [0, 1, 2, 3, 4]
        return gather(1 / (item - 3))

    before = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        run_in_lockstep(work, range(5))
    assert threading.active_count() == before


@pytest.mark.parametrize(("make", "count"), [(models.resnet18, 11_689_512), (models.resnet34, 21_797_672)])
def test_resnets_have_torchvisions_published_size(make, count):
    assert make(1000).count_parameters() == count


def test_a_resnet_is_saved_with_its_architecture(tmp_path):
    model = used(models.resnet((1, 2), 3, stem="cifar", channels=1, normalize=([0.5], [0.2])))
    minigrad.save(model, tmp_path / "model")
    loaded, x = minigrad.load(tmp_path / "model"), np.random.default_rng(0).random((2, 1, 8, 8))
    assert "layer2.0.downsample.1.running_var" in loaded.state_dict()
    assert_array_equal(loaded(x), model(x))


def test_every_key_that_does_not_fit_is_listed():
    state = models.mlp(hidden=[5]).state_dict() | {"extra": np.ones(1)}
    del state["3.bias"]
    with pytest.raises(ValueError, match=r"missing.*3.bias.*unexpected.*extra.*1.weight has.*1.bias has.*3.weight has"):
        models.mlp(hidden=[6]).load_state_dict(state)


def test_layers_with_unfit_names_or_shapes():
    with pytest.raises(ValueError, match="'training', which is in use"):
        nn.Sequential(training=nn.ReLU())
    with pytest.raises(ValueError, match="shortcut's shape"):
        nn.Residual(nn.Linear(3, 1))(np.ones((2, 3)))


def test_a_slice_keeps_its_names_and_a_residual_its_shortcut():
    model = models.resnet((1,), 3)
    assert set(model[:-1].state_dict()) == set(model.state_dict()) - {"fc.weight", "fc.bias"}
    with pytest.raises(TypeError, match="shortcut"):
        model.layer1[0][:]


def test_a_forward_from_a_mixin_sees_the_whole_batch():
    class Centring:
        def forward(self, x):
            return x - x.mean(0)

    class Layer(Centring, nn.ReLU):
        pass

    x = np.random.default_rng(0).random((700, 1, 28, 28))
    assert_allclose(nn.Sequential(Layer())(x), x - x.mean(0))


@pytest.mark.parametrize("shape", [(1, 128, 40, 40), (2, 256, 12, 12)])
@pytest.mark.host_only
def test_spare_cores_change_no_bit(shape):
    layer, x = nn.Conv2d(shape[1], 256, 3, padding=1, rng=0), np.random.default_rng(0).random(shape, np.float32)
    with threadpool_limits(1):
        alone = layer(x)
    assert_array_equal(layer(x), alone)
    assert_allclose(alone, minigrad.conv.plain_conv2d(x, layer.weight, layer.bias, padding=1), atol=5e-5)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(("rows", "inner", "columns"), [(0, 5, 64), (1, 700, 128), (53, 700, 192), (200, 300, 70)])
def test_panels_multiply_like_their_matrices_on_any_processor(monkeypatch, in_place, rows, inner, columns):
    monkeypatch.setattr(panels, "_multiplies_in_place", lambda: in_place)
    rng = np.random.default_rng(0)
    x, matrices = rng.standard_normal((3, rows, inner)), rng.standard_normal((3, inner, columns))
    assert_allclose(panels.times_panels(x, panels.in_panels(matrices)), x @ matrices, atol=1e-10)


def test_threads_follow_the_cores_that_the_process_may_use(monkeypatch):
    monkeypatch.setattr(threads, "_usable_cores", lambda process: 1)
    assert set(threads.run_all(lambda _: threading.get_ident(), range(8))) == {threading.get_ident()}


def test_a_loaded_model_is_sliced_like_a_built_one(tmp_path):
    minigrad.save(models.mlp(hidden=[4]), tmp_path / "model")
    assert list(minigrad.load(tmp_path / "model")[3:].state_dict()) == ["0.weight", "0.bias"]
