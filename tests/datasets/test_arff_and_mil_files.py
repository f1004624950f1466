import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from skmipl.datasets import Cohort, load_arff, load_mat

BAGS = r"""% a comment
@RELATION bags
@attribute id {007,'b, c'}
@attribute bag relational
  @attribute 'x 1' REAL
  @attribute colour{red,blue}
@end bag
@attribute class {0,1}
@data
007,"1.5,red\n?,blue",1
'b, c', '{0 2}' ,0
"""
TABLE = """@attribute a numeric
@attribute b {1,0}
@attribute cat {0,1}
@attribute dog {0,1}
@data
2, 0, 1, 1 % dense
{0 3, 3 1} % it's sparse
{}
"""


def written(folder, text, name="file.arff"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


@pytest.mark.parametrize(
    "content",
    [
        BAGS,
        BAGS.replace("\n", "\r\n"),
        BAGS.encode("utf-16"),
        gzip.compress(BAGS.encode(), mtime=0),
    ],
    ids=["plain", "windows", "utf-16", "gzip"],
)
def test_relational_bags(tmp_path, content):
    bunch = load_arff(written(tmp_path, content))
    assert_array_equal(bunch.data.pack(), [[1.5, 1, 0], [np.nan, 0, 1], [2, 1, 0]])
    assert bunch.data.sizes.tolist() == [2, 1]
    assert bunch.feature_names.tolist() == ["x 1", "colour=red", "colour=blue"]
    assert bunch.data.feature_names.tolist() == bunch.feature_names.tolist()
    assert (bunch.ids.tolist(), bunch.target.tolist()) == (["007", "b, c"], [1, 0])


def test_every_way_to_name_the_labels(tmp_path):
    file = written(tmp_path, TABLE, "pets-train.arff")
    xml = '<labels xmlns="x"><label name="dog"/><label name="cat"/></labels>'
    for labels in 2, ["cat", "dog"], written(tmp_path, xml, "pets.xml"), None:
        bunch = load_arff(file, labels=labels)
        assert bunch.data.tolist() == [[2, 0], [3, 1], [0, 1]]  # a sparse row omits the first value
        assert bunch.target.tolist() == [[1, 1], [0, 1], [0, 0]]
        assert (
            tuple(bunch.classes)
            == tuple(Cohort.from_labels(bunch.data, bunch.target, multi_label=True).classes)
            == ("cat", "dog")
        )


@pytest.mark.parametrize(
    "row", ["0.5,?,'a b',", "0.5\t?\ta b", "0.5  ? 'a b'", "0.5,\t? , a b ,", "{0 .5,1 ? ,2 a b,}"]
)
def test_values_apart_as_weka_allows(tmp_path, row):
    header = "@attribute x real\n@attribute y real\n@attribute c {c, a b}\n@data\n"
    bunch = load_arff(written(tmp_path, header + row))
    assert_array_equal(bunch.data, [[0.5, np.nan]])
    assert bunch.target.tolist() == ["a b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE + "1,0,1\n", "line 9 is malformed: expected 4 values, found 3"),
        (TABLE + "x,0,1,1\n", "line 9 .*'x', which is not a number"),
        (TABLE + "1,0,1,2\n", "line 9 .*not among its declared values"),
        (TABLE + "{4 1}\n", "line 9 .*index 4"),
        (TABLE + "{0 1\n", "line 9 .*must end with"),
        (TABLE + "{0 1, 2}\n", "line 9 .*found '2'"),
        (TABLE + "1,,1,1\n", "line 9 .*expected 4 values, found 3"),
        (TABLE + "1,0,1,1,{2}\n", "line 9 .*ends in a weight"),
        (TABLE + "{0 1}, {0.5}\n", "line 9 .*ends in a weight"),
        (TABLE + "1,0,1,'1\n", "line 9 .*quote .* not closed"),
        (TABLE + "1,0,1,?\n", "a label is missing in line 9"),
        (BAGS + '007,"1,red,1\n', "line 12 is malformed"),
        (BAGS + "007,?,1\n", "empty or missing in line 12"),
        (BAGS.replace("@end bag\n", ""), "line 8 .*@end"),
        ("a,b\n1,2\n", "line 1 is malformed"),
        ("", "no rows"),
        (b"\xef\xbb\xbf", "no rows"),  # all that Notepad saves of an empty text
        (gzip.compress(TABLE.encode(), mtime=0)[:40], "truncated or damaged"),
    ],
    ids=range(18),
)
def test_a_fault_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(ValueError, match=rf"file\.arff: .*{message}"):
        load_arff(written(tmp_path, text), labels=1)


@pytest.mark.parametrize(
    ("labels", "message"),
    [(9, "count some of 4 columns"), (["fox"], "no column 'fox'"), ("file.arff", "is not XML")],
)
def test_labels_that_the_file_lacks(tmp_path, monkeypatch, labels, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        load_arff(written(tmp_path, TABLE), labels=labels)


@pytest.mark.parametrize("last", [[1, 1, 0], [0, 1, 0], [0, 1, 1]])
def test_a_last_column_is_dropped_only_if_it_gives_the_label_away(tmp_path, last):
    rows, cells = np.c_[[0.1, 0.2, 0.3], last], np.empty((2, 2), dtype=object)
    cells[:, 0], cells[:, 1] = [rows[:2], rows[2:]], [1, -1]
    savemat(tmp_path / "bags.mat", {"data": cells})
    if last[2]:
        assert_array_equal(load_mat(tmp_path / "bags.mat").data.pack(), rows)
        return
    with pytest.warns(UserWarning, match="leak the answer"):
        bunch = load_mat(tmp_path / "bags.mat")
    assert_array_equal(bunch.data.pack(), rows[:, :1])
    assert bunch.target.tolist() == [1, -1]


def test_musk1_agrees_across_formats(real_data):
    arff = load_arff(real_data / "mil" / "musk1.arff")
    prtools = load_mat(real_data / "mil" / "musk1_prtools.mat")
    with pytest.warns(UserWarning, match="last of the 167 features"):
        cells = load_mat(real_data / "mil" / "musk1_cell.mat")
    assert_array_equal(arff.data.pack(), prtools.data.pack())
    for bunch in arff, prtools, cells:
        assert (len(bunch.data), bunch.data.pack().shape, sum(bunch.target)) == (92, (476, 166), 47)


def test_real_multi_label_files(real_data):
    corel = load_arff(real_data / "multilabel" / "Corel5k-sparse.arff.gz")
    assert (corel.data.shape, corel.target.shape) == ((5000, 499), (5000, 374))
    assert corel.target.sum(axis=1).mean() == pytest.approx(3.522, abs=1e-3)
    birds = load_arff(real_data / "miml" / "miml_birds.arff.gz")
    assert (birds.data.n_instances, birds.target.shape) == (2062, (257, 19))


def test_labels_do_not_slip_into_the_features(tmp_path):
    with pytest.raises(ValueError, match=r"would leak into the features.*labels='dog'"):
        load_arff(written(tmp_path, TABLE))
    assert load_arff(written(tmp_path, TABLE), labels="dog").target.ndim == 1
    meka = load_arff(written(tmp_path, "@relation 'pets: -C -2'\n" + TABLE))
    assert meka.classes.tolist() == ["cat", "dog"]
