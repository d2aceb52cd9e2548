import json

import numpy as np
import pytest
from typer.testing import CliRunner

from pullback.cli import app
from pullback.cli.examples import load_examples
from pullback.cli.tables import read_table

CLEAN = "size,colour,kind\n1.5,red,a\n-2,blue,b\n1000,red,a\n"

SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "capitals": CLEAN.title(),
    "tabs": CLEAN.replace(",", "\t"),
    "byte order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "title": "Sizes by kind,,\nkind,,\n\n" + CLEAN,
    "spaces and quotes": CLEAN.replace(",red", ', "red"').replace("\n", " ,\n"),
    "title with the label": "Plants; kind; 2020\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"'),
    "wrapped header": CLEAN.replace("colour,kind", '"main\ncolour", "kind"'),
    "line separator in a cell": CLEAN.replace("red", "red\u2028dish"),
    "pandas twice": "Unnamed: 0,size,colour,kind\n0,1.5,red,a\n1,-2,blue,b\n2,1e3,red,a",
    "row numbers": ",size,colour,kind\n0,1.5,red,a\n1,-2,blue,b\n2,1e3,red,a",
}


def read(tmp_path, text, ignored=()):
    (path := tmp_path / "table.csv").write_bytes(text if type(text) is bytes else text.encode())
    return read_table(path, "kind", ignored)


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_spreadsheets_save_it(tmp_path, form):
    features, labels = read(tmp_path, SAVED[form])
    assert features.tolist() == [[1.5, 0, 1], [-2, 1, 0], [1000, 0, 1]]
    assert labels.tolist() == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.encode("utf-16"), "not text in UTF-8"),
        (CLEAN.replace("kind", "sort"), "no header with a column 'kind'. It begins 'size,"),
        (CLEAN.replace("-2", ""), "no 'size' on line 3"),
        (CLEAN.replace("-2", "n/a"), "'n/a' as 'size' on line 3"),
        (CLEAN.replace("1000", "1,000"), "line 4 that is under no column's name"),
        ("size;kind\n1,234;a\n2,500;b\n", "'1,234' as 'size' on line 2"),
        ("size,kind\n5%,a\n7%,b\n", "'5%' as 'size' on line 2"),
        (CLEAN.replace("colour", "size"), "two columns named 'size'"),
        (CLEAN + "Total\n", "no 'colour' on line 5"),
        (CLEAN + "998.5,Total,3\n", "totals on line 5"),
        ("kind,size\n" + "a,1\nb,2\n" * 3 + "Summe,9\n", "totals on line 8"),
        (CLEAN.replace(",b\n", ",NA\n"), "'NA' as 'kind' on line 3"),
        (CLEAN.replace(",b\n", ",A\n"), "'A' as 'kind' on line 3, but 'a' above"),
        (CLEAN.replace("blue", '"blue'), "badly quoted cell on line 3"),
        ("size;kind\n987;a\n2.500;b\n", "'2.500' as 'size' on line 3, which may be thousands"),
        ("size,sort\n1.5,a\n2.5,kind\n3,a\n4,kind\n", "'kind' as a value on line 3"),
        ("size,kind\n", "needs rows"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_a_column_is_ignored(tmp_path):
    assert read(tmp_path, CLEAN, ["colour"])[0].tolist() == [[1.5], [-2], [1000]]


def test_labels_with_decimal_commas_are_numbers(tmp_path):
    assert read(tmp_path, "size;kind\n1;1,0\n2;2,5\n")[1].tolist() == [1, 2.5]


def test_a_column_that_numbers_the_rows_is_pointed_out(tmp_path, capsys):
    read(tmp_path, "Id,size,kind\n" + "".join(f"{i},{i % 3},{i // 4}\n" for i in range(8)))
    (note,) = capsys.readouterr().out.splitlines()
    assert "--ignore 'Id'" in note


@pytest.mark.parametrize("shape", [(5, 1, 2, 3), (5, 2, 3, 1)])
def test_images_may_have_an_axis_for_their_one_channel(tmp_path, shape):
    np.savez(tmp_path / "d.npz", x=np.zeros(shape, np.uint8), y=[0, 1, 0, 1, 0])
    assert load_examples(str(tmp_path / "d.npz"), None, ()).train_inputs.shape == (4, 2, 3)


def test_it_learns_a_table_and_the_same_from_arrays(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 2)) * [1000, 0.001]
    y = np.where(x[:, 1] > 0, "up", "down")
    rows = "".join(f"{a},{b},{label}\n" for (a, b), label in zip(x, y))
    (tmp_path / "t.csv").write_text(f"a,b,way\n{rows}")
    np.savez(tmp_path / "t.npz", X=x, way=y)
    options = ["train", "--label", "way", "--eager", "--json", "--plot", f"{tmp_path}/t.png"]
    result = CliRunner().invoke(app, [*options, "--data", f"{tmp_path}/t.csv"])
    assert json.loads(result.stdout.splitlines()[-1])["test_accuracy"] > 0.9
    table, arrays = (load_examples(f"{tmp_path}/t.{kind}", "way", ()) for kind in ("csv", "npz"))
    np.testing.assert_equal(table, arrays)
    assert (len(table.train_labels), len(table.test_labels)) == (160, 40)


def test_arrays_that_come_split_stay_so(tmp_path):
    images, path = np.arange(24, dtype=np.uint8).reshape(6, 2, 2), tmp_path / "d.npz"
    np.savez(path, x_train=images[:4], y_train=[5, 7, 5, 7], x_test=images[4:], y_test=[[7], [5]])
    expected = images[:4], [0, 1, 0, 1], images[4:], [1, 0]
    np.testing.assert_equal(load_examples(str(path), None, ()), expected)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.array([{}, {}]), "y": [0, 1]}, "Python objects"),
        ({"a": [1, 2], "b": [0, 1]}, r"holds \['a', 'b'\]"),
        ({"x": [1, 2, 3], "y": [0, 1]}, "one label for each input"),
        ({"x": [1, np.nan], "y": [0, 1]}, "finite"),
        ({"x": [1, 2], "y": [0.5, 1]}, "the label 0.5"),
        ({"x": [1, 2], "y": np.zeros(2, "i4,i4")}, "not words or whole numbers"),
    ],
)
def test_bad_arrays_are_named(tmp_path, arrays, message):
    np.savez(tmp_path / "d.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        load_examples(str(tmp_path / "d.npz"), None, ())
