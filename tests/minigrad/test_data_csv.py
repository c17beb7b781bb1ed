import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from minigrad import data

pytestmark = pytest.mark.host_only

ROWS = "1.5,20,cat\n-2.25,30,dog\n3,41,cat\n4e3,50,dog\n"
CLEAN = "length,mass,kind\n" + ROWS
X = [[-2.25, 30], [1.5, 20], [3, 41], [4000, 50]]


def load(folder, text, **options):
    (folder / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return data.load(folder / "a.csv", **options)


def rows_of(loaded):
    return sorted((x.tolist(), loaded.classes[y]) for split in loaded for x, y in zip(*split, strict=True))


def each_line(pattern, text=CLEAN):
    return "".join(pattern.format(line, k or "") + "\n" for k, line in enumerate(text.splitlines()))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        ROWS,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("1.5", '"1,5"').replace("-2.25", '"-2,25"'),
        CLEAN.replace("\n", "\n\n,,\n"),
        "Pets of 2024\n\n" + CLEAN,
        "Pets,,\nExported on Monday,,\n" + CLEAN,
        "# " + CLEAN,
        "# pets, by hand, in 2024\n" + CLEAN,
        CLEAN.replace("41,cat", "41,Cat").replace("50,dog", "50,dog."),
        CLEAN.replace("3,41", "length,mass,kind\n3,41"),
        each_line("{0},"),
        each_line(",{0}"),
        each_line("{1},{0}"),
        "Id" + each_line("{1},{0}"),
        "0,1,label\n" + ROWS,
    ],
)
def test_variants_of_a_table(tmp_path, text):
    loaded = load(tmp_path, text)
    assert [(x, name.lower()) for x, name in rows_of(loaded)] == list(zip(X, ["dog", "cat", "cat", "dog"], strict=True))
    assert (loaded.bounds, len(loaded.classes)) == (None, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "rows of equal length"),
        ("a,b,label\n", "got none"),
        (CLEAN.replace("41", ""), "line 4, column 'mass'"),
        (CLEAN.replace("41", "4_1"), "line 4, column 'mass'"),
        (CLEAN.replace("41", "NaN"), "line 4"),
        (CLEAN.replace("41", "1e99"), "finite numbers in line 4"),
        (CLEAN.replace("41,cat", "41,"), "label in line 4"),
        (CLEAN.replace("41,cat", "41"), "3 cells in line 4"),
        (CLEAN.replace("41,cat", "41,cat,7"), "3 cells in line 4"),
        (ROWS.replace("1.5,20", ",20"), "line 1"),
        (CLEAN.replace("41", '"1,234"'), "decimal mark.*'1,234' in line 4"),
        ("a;label\n1.234;0\n2.000;1\n3;1\n", "decimal mark.*'1.234' in line 2"),
        ("a,b\n1,0\n2,1\n3,1\n", "column of labels.*a, b"),
        ("sex,age,survived\nf,30,1\nm,40,0\nf,9,1\n", "column of labels"),
        ("1,0\n2,1\n3,1\n", "column of labels"),
        ("a,target\n1,0.5\n2,1\n", "whole numbers or names"),
        ("a,label\n1,0\n2,1\n3,1\n4,0\n5,l\n", "numbers or names.*'l'"),
        (CLEAN.replace("cat", "café").encode("latin-1"), "UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_ambiguous_and_broken_tables(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, text)


def test_options_settle_what_is_ambiguous(tmp_path):
    text = "a;B\n1.234;0\n2.000;1\n3;1\n"
    for label in ("b", 1, "-1"):
        assert rows_of(load(tmp_path, text, label=label, decimal=",")) == [([3], "1"), ([1234], "0"), ([2000], "1")]
    assert rows_of(load(tmp_path, text, label="b", decimal="."))[1] == ([2], "1")
    with pytest.raises(ValueError, match="'c' to be one column"):
        load(tmp_path, text, label="c")


def as_csv(array, header="", fmt="%g"):
    np.savetxt(buffer := io.StringIO(), array, fmt, ",", header=header, comments="")
    return buffer.getvalue()


@pytest.mark.parametrize("form", ["kaggle", "no header", "label last", "pandas"])
def test_mnist_as_csv(tmp_path, digits, form):
    x, y = (array[:30] for array in digits.test)
    pixels, names = (255 * x).round().reshape(30, -1), ",".join(f"pixel{k}" for k in range(784))
    text = {
        "kaggle": as_csv(np.c_[y, pixels], f"label,{names}"),
        "no header": as_csv(np.c_[y, pixels], fmt="%.18e"),
        "label last": as_csv(np.c_[pixels, y]),
        "pandas": as_csv(np.c_[y, pixels], ",".join(map(str, range(785)))),
    }[form]
    (tmp_path / "train.csv").write_text(text)
    (tmp_path / "test.csv").write_text(as_csv(pixels, names * (form == "kaggle")))
    loaded = data.load(tmp_path)
    assert rows_of(loaded) == sorted(zip(x.tolist(), map(str, y), strict=True))
    assert (loaded.bounds, len(loaded.test.x)) == ((0, 1), 6)
    with pytest.raises(ValueError, match="column of labels"):
        data.load(tmp_path / "test.csv")


def test_a_test_file_with_another_order_and_fewer_classes(tmp_path):
    (tmp_path / "pets_train.csv").write_text(CLEAN)
    (tmp_path / "pets_test.CSV").write_text("Kind;Mass;Length\ndog;7;0,5\n")
    loaded = data.load(tmp_path)
    assert (len(loaded.train.x), loaded.test.x.tolist(), loaded.test.y.tolist()) == (4, [[0.5, 7]], [1])


def test_any_table_comes_back(tmp_path):
    number = st.floats(width=32, allow_nan=False, allow_infinity=False)

    @given(st.lists(st.tuples(number, number), min_size=4, max_size=9), st.sampled_from(",\t|"))
    def check(x, separator):
        text = "a,b,label\n" + "".join(f"{a!r},{b!r},{k % 2}\n" for k, (a, b) in enumerate(x))
        for name in ("train.csv", "test.csv"):
            (tmp_path / name).write_text(text.replace(",", separator))
        assert_array_equal(data.load(tmp_path).train.x, x)

    check()


NOISE = np.random.default_rng(0).normal(size=(60, 2)).round(3)
KINDS = np.repeat(["a", "b", "c"], 20)
EXPECTED = sorted(zip(NOISE.astype(np.float32).tolist(), KINDS, strict=True))


def sorted_noise(header, first=None, last=KINDS, separator=","):
    columns = [*([] if first is None else [first]), *NOISE.T, last]
    return header + "\n" + "".join(separator.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


@pytest.mark.parametrize("header", ["X,f,g,kind", "PassengerId,f,g,kind", ""])
@pytest.mark.parametrize("numbers", [range(1, 61), range(10**9, 10**9 + 120, 2), np.arange(60) * 7 % 60])
def test_a_column_that_counts_is_no_feature(tmp_path, header, numbers):
    with pytest.warns(UserWarning, match="numbers the rows"):
        assert rows_of(load(tmp_path, sorted_noise(header, numbers))) == EXPECTED


@pytest.mark.parametrize(
    ("text", "label", "features"),
    [
        (sorted_noise('"f" "g" "Species"', range(1, 61), separator=" "), None, ("f", "g")),
        (sorted_noise("f\tg\tkind", [f"r{k}" for k in range(60)], separator="\t"), None, ("f", "g")),
        (sorted_noise("Unnamed: 0.1,f,g,kind", range(60)), None, ("f", "g")),
        (sorted_noise("f,2020,kind"), None, ("f", "2020")),
        (sorted_noise("400,410,species"), "species", ("400", "410")),
    ],
    ids=range(5),
)
def test_unusual_headers(tmp_path, text, label, features):
    loaded = load(tmp_path, text, label=label)
    assert (rows_of(loaded), loaded.features) == (EXPECTED, features)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (sorted_noise("400,410,species"), "header or an input in line 1"),
        (sorted_noise("f,g,kind") + "1,2,Total\n", "last row.*'Total'"),
        (sorted_noise("f,kind"), "3 names in line 1"),
        (sorted_noise("n,f,g,kind", np.arange(60) ** 2), "'n'.*may be either"),
        (sorted_noise("sex,f,g,rings", ["M", "F"] * 30, np.arange(60) % 7), "column of labels"),
        (sorted_noise("rings,f,g,sex", np.arange(60) % 7, ["M", "F"] * 30), "column of labels"),
        (as_csv(np.c_[np.full((30, 784), 200), np.arange(30) % 3]), "column of labels"),
    ],
    ids=range(7),
)
def test_what_can_be_read_in_two_ways_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, text)
