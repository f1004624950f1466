from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skmipl.datasets import load_bag_folder

A, B = [[0.5, 1], [2, 3.5]], [[4, 5.5]]


@pytest.fixture
def load(tmp_path):
    def write_and_load(files, labels=None, **options):
        for name, text in files.items():
            (tmp_path / f"{name}.csv").write_text(text, encoding=options.get("encoding"))
        return load_bag_folder(tmp_path, labels, **options)

    return write_and_load


def values(bunch):
    return [bag.tolist() for bag in bunch.data]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("u,v\n0.5,1\n2,3.5", {}),
        ("v,u\n1,0.5\n3.5,2", {}),
        (",u,v\n0,0.5,1\n1,2,3.5", {}),
        ("u;v\n0,5;1\n\n2;3,5\n", {}),
        ("slide,u,v,label\na,0.5,1,x\na,2,3.5,x", {}),
        ("плитка,v,x,u\nt0,1,0,0.5\nt1,3.5,256,2", {"features": ["u", "v"], "encoding": "cp1251"}),
    ],
)
def test_files_as_people_save_them_are_paired_by_column_name(load, text, options):
    files = {"a": text, "b": "u,v\n4,5.5", "sheet": "slide,label\nb.fcs,x\na.fcs,y"}
    cells = load(files, "sheet.csv", **options)
    assert (values(cells), cells.target.tolist()) == ([B, A], ["x", "y"])
    assert cells.data.feature_names.tolist() == ["u", "v"]


def test_only_the_files_of_bags_are_bags(load, tmp_path):
    cells = load({"a": "0.5,1\n2,3.5", "b": "4,5.5", "Labels": "id,label", "~$a": "open"})
    assert (values(cells), cells.data.feature_names) == ([A, B], None)
    np.save(tmp_path / "a.npy", B)
    assert values(load({})) == [B]
    assert values(load({}, suffix=".csv")) == [A, B]


@pytest.mark.parametrize("names", ["0,1,2", "450,520,700"])
def test_numbers_as_names_are_no_instance(load, names):
    files = {"a": f"{names}\n1,2,4", "b": f"{names}\n3,4,7"}
    with pytest.raises(ValueError, match="header=True"):
        load(files)
    assert values(load(files, header=True)) == [[[1, 2, 4]], [[3, 4, 7]]]
    assert load(files, header=False).data.sizes.tolist() == [2, 2]


def test_faulty_files_are_named_with_their_causes(load, tmp_path):
    files = dict.fromkeys("ab", "u,v\n4,5.5") | {"other": "u,w\n1,2", "bare": "1,2"}
    files |= {"text": "u,v\n1,high", "rowless": "u,v\n", "empty": ""}
    (tmp_path / "gone.csv").mkdir()
    with pytest.warns(UserWarning, match="6 of the 8"):
        cells = load(files, on_error="drop")
    assert values(cells) == [B, B]
    assert cells.dropped["other"] == "it has the column 'w', where most have the column 'v'"
    assert "without a header" in cells.dropped["bare"]
    assert "column 'v' has text, such as 'high', in row 2" in cells.dropped["text"]
    assert cells.dropped["rowless"] == "it has no rows"
    assert "empty" in cells.dropped["empty"]


def test_a_file_that_may_not_be_opened_is_one_faulty_bag(load, monkeypatch, tmp_path):
    def refuse(*args, **options):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "a.csv").write_text("1,2")
    monkeypatch.setattr(Path, "open", refuse)
    with pytest.raises(ValueError, match=r"id 'a': it cannot be opened \(Permission denied"):
        load({})


def test_blank_features_give_one_warning_that_names_the_bags(load):
    files = {"a": "u,v\n,1\n2,3", "b": "u,v\n4,5", "c": "u,v\n4,5\n6,"}
    with pytest.warns(UserWarning, match="blank in ids 'a', 'c'") as caught:
        cells = load(files, pd.DataFrame({"id": list("abc")}), label=None)
    assert len(caught) == 1
    assert_array_equal(cells.data[0], [[np.nan, 1], [2, 3]])


def test_columns_that_describe_the_bag_are_no_features(load):
    files = {"1": "u,sample,dx,donor\n0.5,1,0,7", "2": "u,sample,dx,donor\n2,2,1,8"}
    sheet = pd.DataFrame({"sample": [1, 2], "dx": [0, 1], "donor": [7, 8]})
    cells = load(files, sheet, bag_id="sample", label="dx", group="donor")
    assert values(cells) == [[[0.5]], [[2]]]


def test_a_column_marks_a_class_only_if_it_is_0_or_1_in_every_file(load):
    files = {"a": "auto,cat,dog\n5,1,0", "b": "dog,cat,auto\n3,0,6"}
    sheet = pd.DataFrame({"id": ["a", "b"], "label": ["cat", "dog"]})
    with pytest.warns(UserWarning, match="column 'cat' may mark a class"):
        assert values(load(files, sheet)) == [[[5, 0]], [[6, 3]]]
    assert values(load(files, sheet, features=["cat"])) == [[[1]], [[0]]]


def test_a_saved_index_beside_numbers_as_names_is_no_instance(load):
    files = {"a": ",0,1\n0,0.5,1\n1,2,3.5", "b": ",0,1\n0,4,5.5"}
    with pytest.raises(ValueError, match="header=True"):
        load(files)
    assert values(load(files, header=True)) == [A, B]


def test_an_array_that_hides_the_tables_is_named(load, tmp_path):
    np.save(tmp_path / "mean.npy", B)
    with pytest.raises(ValueError, match=r"files like mean\.npy"):
        load({"a": "u,v\n1,2"}, pd.DataFrame({"id": ["a"], "label": ["x"]}))
