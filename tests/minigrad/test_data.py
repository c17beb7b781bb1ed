"""Splits, the standard layouts, downloads, .npz files and folders of images."""

import gzip
import hashlib
import http.server
import io
import pickle
import struct
import subprocess
import sys
import tarfile
import threading
import tracemalloc
import zipfile
import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from minigrad import data, hub
from minigrad.data import cifar, download, idx

pytestmark = pytest.mark.host_only

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 3, 32, 32), np.uint8)
FLOATS = PIXELS / np.float32(255)
LABELS = np.arange(12, dtype=np.uint8) % 3


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def idx_files(prefix="", packed=True):
    arrays = PIXELS[:8, 0], LABELS[:8], PIXELS[8:, 0], LABELS[8:]
    plain = [bytes([0, 0, 8, a.ndim]) + struct.pack(f">{a.ndim}I", *a.shape) + a.tobytes() for a in arrays]
    return {
        prefix + name + ".gz" * packed: gzip.compress(content, mtime=0) if packed else content
        for name, content in zip(idx.NAMES, plain, strict=True)
    }


def batches(prefix=""):
    records = [bytes([label]) + image.tobytes() for image, label in zip(PIXELS, LABELS, strict=True)]
    return {prefix + name: b"".join(records[2 * k : 2 * k + 2]) for k, name in enumerate(cifar.NAMES)}


def tar(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def npz(save=np.savez, **arrays):
    save(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def encoded(image, kind="PNG", **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(f"{name}.npy", content)
    return buffer.getvalue()


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_a_dataset_is_a_pair_with_names(digits):
    train, test = digits
    assert train is digits[0] is digits.train and test is digits.test
    assert (digits.classes, digits.bounds) == (tuple("0123456789"), (0, 1))
    assert data.Dataset(train, test).classes == digits.classes


def test_importing_minigrad_leaves_the_slow_libraries_alone():
    code = "import sys, minigrad; print({'pooch', 'requests', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@given(st.lists(st.integers(1, 60), min_size=1, max_size=5).filter(lambda s: max(s) > 1), st.floats(0.01, 0.5))
def test_hold_out_is_a_seeded_stratified_partition(sizes, share):
    y = np.repeat(np.arange(len(sizes)), sizes)
    split = data.Split(np.arange(len(y))[:, None], y)
    rest, held = data.hold_out(split, share, seed=3)
    assert sorted([*rest.x[:, 0], *held.x[:, 0]]) == list(range(len(y)))
    assert_array_equal(y[held.x[:, 0]], held.y)
    assert set(rest.y) == set(y) and len(held.y)
    assert_allclose(np.bincount(held.y, minlength=len(sizes)), share * np.array(sizes), atol=2.5)
    assert_array_equal(data.hold_out(split, share, seed=3)[1].x, held.x)


def test_hold_out_depends_on_the_seed_and_checks_its_share(digits):
    first, second = (data.hold_out(digits.test, seed=seed)[1] for seed in (0, 1))
    assert len(first.x) == 200 and not np.array_equal(first.x, second.x)
    with pytest.raises(ValueError, match="share"):
        data.hold_out(digits.test, 10)


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("prefix", ["", "raw/", "MNIST/raw/", "FashionMNIST/raw/", "fashion-mnist/"])
def test_idx_layouts(tmp_path, prefix, packed):
    loaded = data.load(write(tmp_path, idx_files(prefix, packed)))
    assert_array_equal(loaded.train.x, FLOATS[:8, :1])
    assert_array_equal(loaded.test.y, LABELS[8:].astype(np.int64), strict=True)
    assert loaded.classes[1] == ("Trouser" if "ashion" in prefix else "1")


@pytest.mark.parametrize(
    ("files", "source"),
    [
        (batches(), ""),
        (batches("cifar-10-batches-bin/"), ""),
        ({cifar.ARCHIVE: tar(batches("cifar-10-batches-bin/"))}, ""),
        ({"in/my.tgz": tar(batches("../") | {"../stray": b"x"})}, "in/my.tgz"),
    ],
)
def test_cifar_layouts(tmp_path, files, source):
    loaded = data.load(write(tmp_path, files) / source)
    assert_array_equal(np.concatenate([loaded.train.x, loaded.test.x]), FLOATS)
    assert (loaded.train.y.tolist(), loaded.classes[9]) == (LABELS[:10].tolist(), "truck")
    assert sum(path.is_file() for path in tmp_path.rglob("*")) == len(files)


GREY = PIXELS[0, 0]


@pytest.mark.parametrize(
    ("files", "source", "message"),
    [
        ({"cifar-10-batches-py/data_batch_1": pickle.dumps({})}, "", "pickled"),
        ({"a.tar.gz": tar({"cifar-10-batches-py/data_batch_1": b"x"})}, "a.tar.gz", "pickled"),
        (batches() | {"test_batch.bin": b"\0" * 3000}, "", "test_batch.bin.*got 3,000 bytes"),
        (batches() | {"test_batch.bin": b"\x0a" * 3073}, "", "labels from 0 to 9"),
        ({"test_batch.bin": b"\0" * 3073}, "", "data_batch_1.bin"),
        ({cifar.ARCHIVE: tar(batches())[:9000]}, "", "cut off"),
        (idx_files("MNIST/raw/") | idx_files("FashionMNIST/raw/"), "", "one data set"),
        ({"notes.md": b""}, "", "got notes.md"),
        ({}, "imagenet", "fashion-mnist.*found nothing"),
        ({"a.npz": npz(x=PIXELS, y=LABELS.astype(object))}, "a.npz", "pickled"),
        ({"a.npz": npz(foo=PIXELS)}, "a.npz", "x_train.*got foo"),
        ({"a.npz": npz(x=PIXELS, y=LABELS[1:])}, "a.npz", "each of the 12"),
        ({"a.npz": npz(x=FLOATS - 0.5, y=LABELS)}, "a.npz", "-0.5 to 0.5"),
        ({"a.npz": npz(x=PIXELS, y=LABELS / 2)}, "a.npz", "whole numbers or names, got 0.5"),
        ({"a.npz": npz(x=np.full((12, 2), np.nan), y=LABELS)}, "a.npz", "finite"),
        ({"a.npz": npz(x_train=PIXELS, y_train=LABELS, x_test=PIXELS[:, 0], y_test=LABELS)}, "a.npz", "one shape"),
        ({"a.npz": npz(x_train=PIXELS, y_train=LABELS, x_test=PIXELS, test_y=LABELS)}, "a.npz", "test_y, x_test"),
        ({"a/1.png": encoded(GREY), "b/1.png": encoded(GREY[1:])}, "", "image_size"),
        ({"a/1.png": encoded(GREY), "b/2.png": encoded(GREY)[:200]}, "", "2.png"),
        ({"a/1.png": encoded(GREY), "b/2.HEIC": b"..."}, "", "2.HEIC"),
        ({"a/1.png": encoded(GREY), "a/2.png": encoded(GREY)}, "", "2 classes"),
        ({"train/1.png": encoded(GREY), "test/1.png": encoded(GREY)}, "", "folder for each class"),
        ({f"{name}/1.png": encoded(GREY) for name in ("train/a", "train/b", "test/images")}, "", "only others"),
    ],
)
def test_messages_name_the_cause(tmp_path, files, source, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        data.load(write(tmp_path, files) / source)


def _boasting_png():
    content = bytearray(encoded(GREY))
    content[16:24] = struct.pack(">2I", 9000, 9000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


@pytest.mark.parametrize(
    ("files", "source"),
    [
        (idx_files(packed=False) | {idx.NAMES[0]: b"\0\0\x08\x03" + struct.pack(">3I", 1000, 1000, 1000)}, ""),
        ({"a.npz": zipped(x=npy(GREY).replace(b"(32, 32), }    ", b"(9999, 99999),}"), y=npy(LABELS))}, "a.npz"),
        ({"a/1.png": _boasting_png()}, ""),
    ],
)
def test_a_boasting_header_allocates_nothing(tmp_path, files, source):
    write(tmp_path, files)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"for its shape.*cut off|header promises"):
            data.load(tmp_path / source)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for every download host, on localhost."""
    files = idx_files() | {cifar.ARCHIVE: tar(batches())}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            host.requests.append(self.path)
            content = files[self.path[1:]]
            self.send_response(404 if host.fault == "gone" else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write({"corrupt": content[::-1], "cut": content[:20]}.get(host.fault, content))

        def log_message(self, *_):
            pass

    host = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    host.requests, host.fault = [], None
    for name, published in download.PUBLISHED.items():
        hashes = {file: hashlib.sha256(files[file]).hexdigest() for file in published.sha256}
        local = download.Published(f"http://127.0.0.1:{host.server_port}/", hashes, published.classes)
        monkeypatch.setitem(download.PUBLISHED, name, local)
    monkeypatch.setenv("MINIGRAD_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
    yield host
    host.shutdown()
    host.server_close()


@pytest.mark.parametrize(
    ("name", "files", "last"), [("MNIST", 4, "9"), ("Fashion_MNIST", 4, "Ankle boot"), ("cifar10", 1, "truck")]
)
def test_a_download_happens_once(server, capfd, name, files, last):
    first = data.load(name)
    assert "100%" in capfd.readouterr().err
    assert_array_equal(first.train.x[:8, 0], FLOATS[:8, 0])
    assert_array_equal(data.load(name).test.x, first.test.x)
    assert (len(server.requests), first.classes[-1]) == (files, last)


@pytest.mark.parametrize(("fault", "cause"), [("corrupt", "SHA-256"), ("cut", "IncompleteRead"), ("gone", "404")])
def test_a_bad_download_is_not_kept(server, tmp_path, fault, cause):
    server.fault = fault
    with pytest.raises(OSError, match=cause):
        data.load("cifar-10")
    assert not list((tmp_path / "cache/cifar-10").iterdir())
    server.fault = None
    assert len(data.load("cifar-10").train.x) == 10


def test_a_damaged_cache_is_repaired(server, tmp_path):
    write(tmp_path / "cache/mnist", idx_files() | {idx.NAMES[1] + ".gz": b"oops"})
    assert_array_equal(data.load("mnist").train.y, LABELS[:8])
    assert server.requests == [f"/{idx.NAMES[1]}.gz"]


@pytest.mark.parametrize("packed", [True, False])
def test_offline_the_message_says_which_files_go_where(server, tmp_path, packed):
    server.shutdown()
    server.server_close()
    with pytest.raises(OSError, match="put these files") as refusal:
        data.load("mnist")
    assert all(text in str(refusal.value) for text in [*idx_files(), str(tmp_path / "cache" / "mnist")])
    write(tmp_path / "cache/mnist", idx_files(packed=packed))  # some browsers unpack what they download
    assert len(data.load("mnist").train.x) == 8


def test_local_copies_come_before_a_download(server, tmp_path, monkeypatch):
    debian = download.PUBLISHED["fashion-mnist"]._replace(system_copy=write(tmp_path / "usr", idx_files()))
    monkeypatch.setitem(download.PUBLISHED, "fashion-mnist", debian)
    write(tmp_path, idx_files("MNIST/raw/"))
    assert (data.load("fashion-mnist").classes[1], len(data.load("MNIST").train.x)) == ("Trouser", 8)
    assert not server.requests


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (PIXELS, LABELS, FLOATS),
        (PIXELS.transpose(0, 2, 3, 1), LABELS[:, None], FLOATS),
        (np.asfortranarray(PIXELS).astype(">f8"), np.eye(3)[LABELS], FLOATS),
        (PIXELS[:, 0], np.array(["a", "b", "c"])[LABELS], FLOATS[:, :1]),
        (FLOATS, np.array([b"a", b"b", b"c"])[LABELS], FLOATS),
        (PIXELS.astype(np.uint16) * 257, LABELS - 1.0, FLOATS),
        (PIXELS[:, 0, :28, :28].reshape(12, -1), LABELS, FLOATS[:, :1, :28, :28]),
        (PIXELS[:, 0, 0], LABELS, PIXELS[:, 0, 0].astype("f")),
    ],
)
@pytest.mark.parametrize("names", ["x_train y_train x_test y_test", "train_images train_labels val_images val_labels"])
def test_npz(tmp_path, x, y, expected, names):
    np.savez_compressed(tmp_path / "a.npz", **dict(zip(names.split(), (x[:8], y[:8], x[10:], y[10:]), strict=True)))
    loaded = data.load(tmp_path / "a.npz")
    assert_array_equal(loaded.train.x, expected[:8], strict=True)
    assert (loaded.train.y.tolist(), loaded.test.y.tolist()) == (LABELS[:8].tolist(), [1, 2])
    assert loaded.bounds == ((0, 1) if expected.ndim == 4 else None)


def test_a_fifth_is_held_out_and_class_numbers_stay(tmp_path):
    np.savez(path := tmp_path / "a.npz", X=np.arange(100)[:, None], y=np.repeat([3, 7], 50))
    loaded = data.load(path)
    assert (sorted(loaded.test.y), len(loaded.classes)) == ([3] * 10 + [7] * 10, 8)
    assert_array_equal(data.load(path).test.x, loaded.test.x)
    assert not np.array_equal(data.load(path, seed=1).test.x, loaded.test.x)


def _turned():
    exif = Image.Exif()
    exif[0x0112] = 6  # "turn a quarter clockwise to view"
    return encoded(np.rot90(GREY), exif=exif)


RGB = PIXELS[0].transpose(1, 2, 0)
INK = np.dstack([0 * RGB, 255 - GREY])


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("rgb.PNG", encoded(RGB), FLOATS[0]),
        ("rgb.bmp", encoded(RGB, "BMP"), FLOATS[0]),
        ("deep/er/rgb.webp", encoded(RGB, "WEBP", lossless=True), FLOATS[0]),
        ("really_tiff.jpg", encoded(RGB, "TIFF"), FLOATS[0]),
        ("cmyk.tif", encoded(Image.fromarray(RGB).convert("CMYK"), "TIFF"), FLOATS[0]),
        ("ink.png", encoded(INK), FLOATS[0, [0, 0, 0]]),
        ("grey_ink.png", encoded(INK[..., 2:]), FLOATS[0, :1]),
        ("palette.png", encoded(Image.fromarray(GREY).convert("P")), FLOATS[0, :1]),
        ("sixteen.png", encoded(GREY.astype(np.uint16) * 257), FLOATS[0, :1]),
        ("float.tiff", encoded(FLOATS[0, 0], "TIFF"), FLOATS[0, :1]),
        ("bits.png", encoded(GREY > 127), GREY[None] > 127),
        ("turned.png", _turned(), FLOATS[0, :1]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_kinds_of_image(tmp_path, name, content, expected):
    strays = dict.fromkeys(["README", "train/a/Thumbs.db", "train/a/._1.png", "train/.cache/1.png"], b"?")
    files = {"train/a/1.png": encoded(GREY), "train/B/1.png": encoded(GREY), f"Val/a/{name}": content}
    loaded = data.load(write(tmp_path, files | strays))
    assert_allclose(loaded.test.x[0], expected, atol=1e-6)
    assert_array_equal(loaded.train.x[0], FLOATS[0, [0] * len(expected)])
    assert (loaded.classes, loaded.test.y.tolist()) == (("B", "a"), [1])


def test_the_first_test_images_have_every_class(tmp_path):
    places = ("train/cat", "train/dog", "test/Cat", "test/dog")
    files = {f"{place}/{k}.png": encoded(GREY * 0 + ("dog" in place)) for place in places for k in range(4)}
    loaded = data.load(write(tmp_path, files))
    assert loaded.test.y.tolist() == (255 * loaded.test.x[:, 0, 0, 0]).round().tolist() == [0, 1] * 4


def test_image_size_crops_the_centre(tmp_path):
    wide = np.full((20, 90), 255, np.uint8)
    wide[:, 20:70] = 51
    write(tmp_path, {f"images/{name}/{k}.png": encoded(wide[k:]) for name in "ab" for k in range(4)})
    large = encoded(np.kron(wide, np.ones((16, 16), np.uint8)), "JPEG", quality=100)
    write(tmp_path, {"images/a/large.jpg": large, "images/b/large.JPEG": large})
    np.savez(tmp_path / "a.npz", x=[wide] * 10, y=[0, 1] * 5)
    for source in ("images", "a.npz"):
        loaded = data.load(tmp_path / source, image_size=(4, 6))
        assert_allclose(loaded.train.x, np.full((8, 1, 4, 6), 0.2), atol=1e-6)


SMALL = PIXELS[:, 0, :4, :4]
SEEDS = {
    "idx": (idx_files(packed=False), idx.NAMES[1], ""),
    "idx images": (idx_files(packed=False), idx.NAMES[2], ""),
    "gzip": (idx_files(), idx.NAMES[1] + ".gz", ""),
    "batch": (batches(), "test_batch.bin", ""),
    "tar": ({cifar.ARCHIVE: tar(batches())}, cifar.ARCHIVE, ""),
    "zip": ({"a.npz": npz(np.savez_compressed, x=SMALL, y=LABELS)}, "a.npz", "a.npz"),
    "npy": ({"a.npz": npy(SMALL)}, "a.npz", "a.npz"),
    "csv": ({"a.csv": b"id;a;b;label\n" + b'1;2,5;3;"x"\n2;4;1e3;y\n' * 3}, "a.csv", "a.csv"),
    **{
        kind: ({f"{k % 2}/{k}.png": encoded(SMALL[0], kind) for k in range(4)}, "0/0.png", "")
        for kind in ("PNG", "JPEG", "TIFF", "BMP", "GIF")
    },
}
EDITS = st.lists(st.tuples(st.integers(0, 400), st.integers(0, 2), st.binary(max_size=2)), min_size=1, max_size=3)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", SEEDS)
def test_a_damaged_file_is_read_soundly_or_refused(tmp_path, kind):
    files, victim, source = SEEDS[kind]
    write(tmp_path, files)

    @given(EDITS)
    @example([(0, 10**6, b"")])
    def check(edits):
        content = bytearray(files[victim])
        for position, length, new in edits:
            start = position % (len(content) or 1)
            content[start : start + length] = new
        write(tmp_path, {victim: zipped(x=content, y=npy(LABELS)) if kind == "npy" else content})
        with suppress(FileNotFoundError):
            try:
                loaded = data.load(tmp_path / source)
            except ValueError as error:
                assert str(error).startswith("expected ")
                return
            for x, y in loaded:
                assert x.dtype == np.float32 and np.isfinite(x).all() and len(x) == len(y) > 0
                assert 0 <= y.min() <= y.max() < len(loaded.classes)
                assert loaded.bounds is None or 0 <= x.min() <= x.max() <= 1

    check()


def folders_of_images(root, places):
    return write(root, {f"{place}/{k}.png": encoded(GREY) for place in places.split() for k in range(2)})


@pytest.mark.parametrize("parts", ["training_set test_set", "seg_train/seg_train seg_test/seg_test", "train eval"])
def test_names_of_the_parts(tmp_path, parts):
    loaded = data.load(folders_of_images(tmp_path, " ".join(f"{part}/cat {part}/dog" for part in parts.split())))
    assert (loaded.classes, len(loaded.train.y), len(loaded.test.y)) == (("cat", "dog"), 4, 4)


@pytest.mark.parametrize("places", ["car/red bus/x train/steam train/diesel", "a/x a/y b/x b/y", "x y all/x all/y"])
def test_folders_that_may_be_classes_or_parts(tmp_path, places):
    with pytest.raises(ValueError, match="classes"):
        data.load(folders_of_images(tmp_path, places))


def test_no_folder_is_left_out_silently(tmp_path):
    with pytest.warns(UserWarning, match="pred.*val.*left out"):
        data.load(folders_of_images(tmp_path, "train/a train/b test/a val/a pred"))


def test_a_local_folder_of_images_comes_before_a_download(server, tmp_path):
    folders_of_images(tmp_path / "MNIST", "car train test_tube")
    assert (data.load("MNIST").classes, len(server.requests)) == (("car", "test_tube", "train"), 0)


@pytest.mark.parametrize(
    ("pixels", "value"), [(np.full((9, 9), 13107, np.uint16), 0.2), (np.zeros((9, 9, 4), np.uint8), 1)]
)
def test_deep_and_transparent_images_for_imagenet(tmp_path, pixels, value):
    Image.fromarray(pixels).save(tmp_path / "a.png")
    x = hub.imagenet_input(tmp_path / "a.png")
    assert_allclose(x, np.full((1, 3, 224, 224), value, np.float32), atol=1e-6, strict=True)
