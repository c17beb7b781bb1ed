import base64
import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from PIL import Image
from threadpoolctl import threadpool_limits

import defenses
import optim
from experiments.cli import main
from experiments.study import report, training
from experiments.study.plan import PRESETS, Study
from experiments.study.settings import Run
from experiments.study.store import Result, Store
from experiments.study.summary import Summary, paired_difference
from experiments.study.sweep import finished, prepare
from minigrad import nn
from minigrad.data import Dataset, Split

TINY = """
data = "digits"
model = "small-cnn"
width = 4
train_size = 400
validation_size = 40
test_size = 40
epochs = 2
batch_size = 20
eps = 0.05
steps = 1
eval_steps = 2
optimizer = ["sgd", "la-sgd"]
lr = [1e-2, 1e30]
final_seeds = [1, 2]
trace_steps = 5
"""


def sweep(folder, text, *options):
    folder.mkdir(exist_ok=True)
    (folder / "study.toml").write_text(text, encoding="utf-8")
    return main(["sweep", str(folder / "study.toml"), "--output", str(folder), "--device", "cpu", "--json", *options])


def outcomes(folder):
    store = Store(folder)
    return {run: replace(result, seconds=0) for run, result in finished(Study.of(store.source), store).items()}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    assert sweep(folder, TINY, "--workers", "1") == 0
    return folder


@pytest.mark.host_only
def test_finals_take_the_best_setting_and_divergence_is_a_result(swept):
    results = outcomes(swept)
    assert len(results) == 8
    for run, result in results.items():
        assert (result.status == "diverged") == (run.lr == 1e30) == (result.score == 0)
        assert (result.test is not None) == run.final
        assert len(result.validation) == 2
        assert all(clean >= max(fgsm, pgd) for clean, fgsm, pgd in result.validation)
    assert {run.lr for run in results if run.final} == {1e-2}
    (traced,) = [result for result in results.values() if result.trace]
    assert [row[1:3] for row in traced.trace] == [[0, 1], [1, 0], [2, 0], [3, 0], [4, 0], [5, 0], [5, 1]]
    assert traced.trace[0][3] == traced.validation[0][2]  # epoch 2 starts from the slow weights of epoch 1


@pytest.mark.host_only
def test_a_broken_off_sweep_resumes_on_more_workers_with_the_same_results(swept, tmp_path, capsys):
    (tmp_path / "runs").mkdir()
    for file in sorted(swept.glob("runs/*.json"))[:3]:
        (tmp_path / "runs" / file.name).write_bytes(file.read_bytes())
    (tmp_path / "runs" / ".half-written.json.0.tmp").write_text('{"sett')
    assert sweep(tmp_path, TINY, "--workers", "2") == 0
    assert json.loads(capsys.readouterr().out)["new"] == 5
    assert outcomes(tmp_path) == outcomes(swept)


@pytest.mark.host_only
def test_a_grown_grid_runs_what_is_new_and_a_changed_setting_reuses_nothing(swept, tmp_path, capsys):
    (tmp_path / "results.jsonl").write_bytes((swept / "results.jsonl").read_bytes())
    assert sweep(tmp_path, TINY.replace("1e30", "1e30, 1e31"), "--workers", "1") == 0
    assert json.loads(capsys.readouterr().out)["new"] == 2
    store = Store(tmp_path)
    assert not finished(Study.of(store.source | {"eps": 0.06}), store)


@pytest.mark.host_only
def test_the_content_of_the_data_is_part_of_a_run_and_its_place_is_not(tmp_path, digits, capsys):
    text = TINY.replace('"digits"', '"mine"').split("optimizer")[0] + 'optimizer = "adam"'
    for name, start, new in (("a.npz", 0, 1), ("b.npz", 0, 0), ("b.npz", 1, 1)):
        np.savez(tmp_path / name, x=digits.train.x[start:600], y=digits.train.y[start:600])
        assert sweep(tmp_path, text, "--workers", "1", "--data", f"mine={tmp_path / name}") == 0
        assert json.loads(capsys.readouterr().out)["new"] == new


@pytest.mark.host_only
def test_sweeps_on_two_data_sets_can_share_a_folder_at_the_same_time(tmp_path, digits):
    study = Study.of({"data": ["a", "b"], "optimizer": "sgd", "model": "mlp", "validation_size": 10, "epochs": 1})
    data = Dataset(*(Split(x[:40], y[:40]) for x, y in (digits.train, digits.test)))
    earlier = Store(tmp_path)
    earlier.source, earlier.digests = study.source, {"a": "of older data"}
    earlier.save()
    stores = {name: Store(tmp_path) for name in study.data}
    for name, store in stores.items():
        prepare(study.only([name]), {name: data}, store)
    for run in study.grid:
        stores[run.data].add(run, made_up([0.5]))
        stores[run.data].save()
    shutil.rmtree(tmp_path / "runs")
    assert list(outcomes(tmp_path)) == study.grid


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


@pytest.mark.host_only
def test_a_cluster_that_loses_a_worker_in_mid_run_gives_the_same_results(swept, tmp_path):
    distributed = pytest.importorskip("distributed")
    processes, contact, folder = [], tmp_path / "scheduler.json", tmp_path / "client"

    def start(home, *arguments):
        (tmp_path / home).mkdir()
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        processes.append(subprocess.Popen([sys.executable, *arguments], cwd=tmp_path / home, env=environment))
        return processes[-1]

    def executing():
        return client.run(lambda dask_worker: [str(task.key) for task in dask_worker.state.executing])

    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    try:
        start("scheduler", "-m", "dask", "scheduler", *local, "--port", "0", "--scheduler-file", contact)
        address = json.loads(wait_until(lambda: contact.exists() and contact.read_text()))["address"]
        for home in ("first", "second"):
            start(home, "-m", "dask", "worker", address, *local, "--nthreads", "1", "--no-nanny")
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            ids = client.run(os.getpid)
            (tmp_path / "study.toml").write_text(TINY)
            program = "import sys; from experiments.cli import main; sys.exit(main())"
            options = ["--scheduler", address, "--output", folder, "--device", "cpu"]
            command = start("client", "-c", program, "sweep", tmp_path / "study.toml", *options)
            busy = wait_until(lambda: [worker for worker, keys in executing().items() if "execute" in str(keys)])
            next(process for process in processes if process.pid == ids[busy[0]]).kill()
            assert command.wait(timeout=120) == 0
            assert len(client.nthreads()) == 1
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert outcomes(folder) == outcomes(swept)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs", "epohcs", "the nearest is 'epochs'"),
        ('"la-sgd"', '"la-adm"', "the nearest is 'la-adam'"),
        ('"digits"', '"mnsit"', "the nearest is 'mnist'"),
        ('"digits"', '"=1+1"', "data to be a name"),
        ("1e30", "-1", "lr to be a number in"),
        ("1e30", "true", "lr to be a number"),
        ("eps = 0.05", "eps = 8", "eps to be a number in"),
        ("epochs = 2", "epochs = []", "at least one value for epochs"),
        ("epochs = 2", "epochs = 2\nEpochs = 3", "each key once"),
        ("epochs = 2", "epochs = 2\nk = 41", "at most the 40 steps"),
        ("epochs = 2", "epochs = 2\noutputs = 3", "cannot train small-cnn on digits"),
        ("epochs = 2", "epochs 2", "line 8"),
        ("final_seeds = [1, 2]", "final_seeds = [0, 1]", "got 0, a seed of the grid"),
        ("final_seeds = [1, 2]", "final_seeds = 10", "a list of seeds such as"),
        ("trace_steps = 5", "[[grid]]\n[[grid]]\nlr = 1\nfinal_seeds = [3]", "got [1, 2] and [3]"),
        ("lr =", "learning_rate =", "the nearest is 'lr'"),
        ('"la-sgd"', '"Lookahead-SGD"', "the nearest is 'la-sgd'"),
        ("eps = 0.05", "eps = 8/255", 'eps = "8/255"'),
        ('model = "small-cnn"', "", "got one for thesis-cnn"),
        ("train_size = 400", "train_size = 9999", "fit in the 10,000"),
        ("epochs = 2", f"epochs = {list(range(1, 400))}\nseed = {list(range(400))}", "at most 100,000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_refused_before_any_run(tmp_path, capsys, old, new, message):
    assert sweep(tmp_path, TINY.replace(old, new)) == 1
    assert message in capsys.readouterr().err
    assert [file.name for file in tmp_path.iterdir()] == ["study.toml"]


def test_spelling_and_the_way_a_file_was_saved_do_not_matter(tmp_path):
    (tmp_path / "plain.toml").write_text(TINY)
    other = TINY.replace("la-sgd", "LA_SGD").replace("batch_size", "Batch-Size").replace("0.05", '"1/20"')
    (tmp_path / "other.toml").write_text(other, encoding="utf-8-sig", newline="\r\n")
    assert Study.read(str(tmp_path / "other.toml")).grid == Study.read(str(tmp_path / "plain.toml")).grid


def test_the_presets_have_the_sizes_of_the_protocol_and_start_with_every_optimizer():
    studies = {name: Study.read(name) for name in PRESETS}
    assert studies["thesis"].size == 3 * (30 + 180 + 100)
    assert studies["laptop"].only(["MNIST"]).size == 30 + 180 + 100
    assert len({(run.data, run.optimizer, run.lr) for run in studies["laptop"].grid[:120]}) == 2 * 10 * 6
    assert len({run.method for run in studies["collapse"].grid[:6]}) == 6
    assert [(run.data, run.train_size) for run in studies["thesis"].trial(2).grid] == [
        (name, 200) for name in ("mnist", "fashion-mnist", "cifar-10")
    ]


@pytest.mark.parametrize(
    ("name", "rule"),
    [("sgd", optim.SGD), ("adam", optim.Adam), ("ogd", optim.OGD), ("extra-adam", optim.ExtraAdam)],
)
def test_a_summed_loss_is_the_mean_times_the_batch_size(name, rule):
    ours, start = Run.of({"optimizer": name, "lr": 1e-3, "batch_size": 100}).inner_optimizer(), np.array([1, 1e-9])
    expected = optim.trajectory(rule(1e-3), lambda w: 100 * w, start, steps=5)
    assert_allclose(optim.trajectory(ours, lambda w: w, start, steps=5), expected)


def test_validation_data_is_not_trained_on():
    numbered = Split(np.arange(100.0)[:, None], np.arange(100) % 2)
    data = training.split(Dataset(numbered, numbered), Run(validation_size=30))
    assert sorted(np.concatenate([data.train.x, data.validation.x]).ravel()) == list(range(100))


@pytest.mark.filterwarnings("ignore")
def test_the_three_extrapolations_differ_and_measuring_leaves_training_alone(digits):
    run = Run(model="mlp", width=None, train_size=200, validation_size=200, epochs=2, batch_size=20, eps=0.02)
    run = replace(run, optimizer="la-extra-sgd", lr=1e-2, steps=1, eval_steps=1)
    runs = [replace(run, extrapolate=name) for name in ("fresh-batch", "previous-gradient")]
    with threadpool_limits(1):  # gives this process its threads back
        results = [
            training.execute(r, training.split(digits, r), "auto") for r in (*runs, run, replace(run, trace_steps=2))
        ]
    assert len({str(result.validation) for result in results}) == 3
    assert results[-1].validation == results[-2].validation


def test_the_interval_is_scipys_for_the_shared_seeds():
    first, second = {1: 90.0, 2: 70.0, 3: 81.0, 4: 0.0}, {3: 80.0, 2: 67.0, 1: 88.0}
    low, high = scipy.stats.ttest_rel([90, 70, 81], [88, 67, 80]).confidence_interval()
    assert paired_difference(first, second) == f"+2.0 [{low:+.1f}, {high:+.1f}], 3 seeds"


def test_equal_differences_get_no_interval():
    assert paired_difference({1: 0.3, 2: 0.4}, {1: 0.1, 2: 0.2}) == "+0.2 (no interval: the same for all 2 seeds)"


def made_up(curve, test=None):
    status = "collapsed" if curve[-1] == 0.1 else "trained"
    return Result(status, [[1, 1, pgd] for pgd in curve], test, 0, "cpu")


def test_the_tables_by_hand():
    study = Study.of({"data": "mnist", "optimizer": "sgd", "lr": [1, 2], "epochs": 2, "final_seeds": [1, 2]})
    results = dict(zip(study.grid, [made_up([0.5, 0.1]), made_up([0.3, 0.7])], strict=True))
    finals = study.finals(results)
    results |= {run: made_up([0, 0], [1, 0.9, pgd]) for run, pgd in zip(finals, (0.6, 0.8), strict=True)}
    summary = Summary(study.grid, results)
    assert summary.over_the_grid()[1] == ["SGD", "2", "20.0", "40.0 ± 30.0", "γ 2", "1", "0"]
    assert summary.of_finals()[1] == ["SGD", "γ 2", "2", "100.0 ± 0.0", "90.0 ± 0.0", "70.0 ± 14.1", "0"]


def test_the_report_names_who_chose_a_rate_at_the_edge_of_the_grid():
    best_rates = {"sgd": 3, "adam": 2, "ogd": 1}
    study = Study.of({"data": "mnist", "optimizer": list(best_rates), "lr": [2, 1, 3], "final_seeds": [1]})
    results = {run: made_up([0.9 if run.lr == best_rates[run.optimizer] else 0.5]) for run in study.grid}
    results |= {run: made_up([0.9], [1, 1, 1]) for run in study.finals(results)}
    assert "may do better beyond it: SGD; OGD." in report.page(study, results)


def test_a_legend_of_many_rates_is_not_cut_off():
    study = Study.of({"data": "mnist", "optimizer": "sgd", "lr": [1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5]})
    page = report.page(study, dict.fromkeys(study.grid, made_up([0.5])))
    _, by_rate = re.findall('base64,([^"]+)', page)
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(by_rate))))
    assert (pixels[:, [0, 1, 2, -3, -2, -1]] == 255).all()


def test_one_run_has_no_spread():
    (run,) = Study.of({"data": "mnist", "optimizer": "sgd"}).grid
    assert Summary([run], {run: made_up([0.5])}).over_the_grid()[1][:4] == ["SGD", "1", "–", "50.0"]


def test_the_report_tells_the_batch_from_lookahead(tmp_path):
    store, study = Store(tmp_path), Study.read("collapse")
    store.source, store.digests = study.source, {"mnist": "made up"}
    for run in study.grid[:-40]:
        store.add(run, made_up([0.1 if run.extrapolate == "same-batch" else 0.6] * run.epochs))
    store.save()
    assert main(["report", str(tmp_path)]) == 0
    rows = re.findall("<tr><td>(.*)</td></tr>", (tmp_path / "report.html").read_text(encoding="utf-8"))
    effects = {
        (cells[0], cells[3][:20], cells[4][:6]) for row in rows if "seeds" in (cells := row.split("</td><td>"))[-1]
    }
    assert {(change, accuracy.split()[0], share.split()[0]) for change, accuracy, share in effects} == {
        ("Lookahead", "+0.0", "+0.0"),
        ("the batch", "+50.0", "-100.0"),
        ("both, as in the thesis", "+50.0", "-100.0"),
    }


@pytest.mark.parametrize("kept", [0, 3, 8])
@pytest.mark.host_only
def test_a_report_needs_only_the_compact_file_and_says_what_is_missing(swept, tmp_path, capsys, kept):
    header, *lines = (swept / "results.jsonl").read_text().splitlines()
    lines.sort(key=lambda line: json.loads(line)["settings"]["final"])
    (tmp_path / "results.jsonl").write_text("\n".join([header, *lines[:kept]]))
    assert main(["report", str(tmp_path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["missing"] == 8 - kept
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ("<h3>Missing" in page) == (kept < 8)
    assert ("<h3>Fast against slow" in page) == ("<h3>Lookahead&#x27;s effect" in page) == (kept == 8)
    assert all(source.startswith("data:") for source in re.findall('(?:src|href)="(.{5})', page))
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    assert len(rows) == 2 * kept + 4 * (kept == 8)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"format_version":1', '"format_version":2', "a newer minigrad"), ('"trained"', '"=A1"', "line")],
)
@pytest.mark.host_only
def test_a_damaged_or_newer_file_is_named(swept, tmp_path, capsys, old, new, message):
    (tmp_path / "results.jsonl").write_text((swept / "results.jsonl").read_text().replace(old, new))
    assert main(["report", str(tmp_path)]) == 1
    assert message in capsys.readouterr().err


def test_traced_weights_get_batch_norm_statistics_of_their_own(digits):
    model, run = nn.Sequential(nn.BatchNorm2d(1), nn.Flatten(), nn.Linear(784, 10)), Run(batch_size=8)
    measured = training._with_own_statistics(model, defenses.Adversarial(0, 1), digits.train, run)
    assert_allclose(measured.state_dict()["0.running_mean"], digits.train.x[:8].mean(), rtol=1e-5)
