import itertools

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import savemat

from skmipl.datasets import Cohort, load_mat, load_splits

BAGS = [np.arange(4.0).reshape(1, 4), np.arange(16.0).reshape(4, 4)]


def cells(bags=BAGS, sets=([1, 4], [[2], [4]]), truths=(4, 2)):
    array = np.empty((len(bags), 3), dtype=object)
    for row, values in zip(array, zip(bags, sets, truths, strict=True), strict=True):
        row[0], row[1], row[2] = values
    return array


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bags.mat"


def test_nothing_is_transposed_or_squeezed_and_labels_start_at_zero(path):
    savemat(path, {"data": cells()})
    bunch = load_mat(path)
    assert [bag.tolist() for bag in bunch.data] == [bag.tolist() for bag in BAGS]
    assert bunch.candidates.tolist() == [[1, 0, 0, 1], [0, 1, 0, 1]]
    assert (bunch.target.tolist(), bunch.classes.tolist()) == ([3, 1], [0, 1, 2, 3])
    assert load_mat(path, instance_shape=(1, 2, 2)).data[0].tolist() == [[[[0, 1], [2, 3]]]]
    with pytest.raises(ValueError, match="cannot take the shape"):
        load_mat(path, instance_shape=(1, 28, 28))


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"weights": 1}, r"no variable 'data', only \['weights'\]"),
        ({"data": "text"}, "expected real numbers"),
        ({"data": cells(sets=([0, 1], [2]))}, "candidates of bag 0 .*counted from 1"),
        ({"data": cells(sets=([1], []))}, "empty candidate set for example 1"),
        ({"data": cells(sets=([1], [2e9]))}, "numbered 2000000000"),
        ({"data": cells(sets=([1, 1], [2]))}, "listed twice for bag 0"),
        ({"data": cells(truths=(1, [1, 2]))}, "one true label for bag 1"),
        ({"data": cells(bags=[BAGS[0], np.empty((0, 4))])}, "no instances in bag 1"),
    ],
)
def test_foreign_content_is_named(path, variables, message):
    savemat(path, variables)
    with pytest.raises(ValueError, match=rf"bags\.mat.*{message}"):
        load_mat(path)


@pytest.mark.parametrize("compressed", [False, True])
def test_every_truncation_is_an_error_that_names_the_file(path, compressed):
    savemat(path, {"data": cells()}, do_compression=compressed)
    content = path.read_bytes()
    for cut in [b"a,b\n1,2\n" * 40, *(content[:end] for end in range(0, len(content) - 8, 7))]:
        path.write_bytes(cut)
        with pytest.raises(ValueError, match=r"bags\.mat"):
            load_mat(path)


def test_a_true_label_outside_its_candidates_draws_a_warning(path):
    savemat(path, {"data": cells(truths=(4, 3))})
    with pytest.warns(UserWarning, match="not among the candidates of example 1"):
        assert load_mat(path).target.tolist() == [3, 2]


def test_splits_come_in_numerical_order(tmp_path):
    (tmp_path / "index").mkdir()
    with pytest.raises(FileNotFoundError, match=r"index1\.mat"):
        load_splits(tmp_path)
    for number in (10, 2, 1):
        indices = {"trainIndex": [20, 21], "testIndex": np.uint8(number)}
        savemat(tmp_path / "index" / f"index{number}.mat", indices)
    assert [test.tolist() for _, test in load_splits(tmp_path)] == [[0], [1], [9]]
    assert load_splits(tmp_path / "index" / "index2.mat")[0][0].tolist() == [19, 20]


def test_overlapping_splits_are_refused(path):
    savemat(path, {"trainIndex": [1, 2], "testIndex": [2, 3]})
    with pytest.raises(ValueError, match="repeat the number 2"):
        load_splits(path)


@pytest.mark.parametrize(("name", "n_test"), [("index_70_30", 150), ("index_50_50", 250)])
def test_the_official_splits(real_data, name, n_test):
    splits = load_splits(real_data / "mipl" / name)
    assert [len(test) for _, test in splits] == [n_test] * 10
    for split in splits:
        assert_array_equal(np.sort(np.concatenate(split)), np.arange(500))


TABLE = np.arange(10.0).reshape(5, 2)
TRUTH = np.eye(3, dtype=int)[[0, 1, 2, 2, 0]]
SETS = TRUTH | [0, 1, 0]


@pytest.mark.parametrize("store", [np.asarray, sparse.csc_matrix])
@pytest.mark.parametrize("flips", list(itertools.product([False, True], repeat=3)))
def test_tables_dense_or_sparse_and_either_way_round(path, store, flips):
    matrices = [
        store(m.T if flip else m) for m, flip in zip([TABLE, SETS, TRUTH], flips, strict=True)
    ]
    savemat(path, dict(zip(["data", "partial_target", "target"], matrices, strict=True)))
    bunch = load_mat(path)
    assert sparse.issparse(bunch.data) == (store is not np.asarray)
    assert_array_equal(sparse.csr_array(bunch.data).toarray(), TABLE)
    assert_array_equal(bunch.candidates, SETS)
    assert bunch.target.tolist() == [0, 1, 2, 2, 0]


def test_true_labels_may_be_numbers_or_absent_and_features_as_many_as_classes(path):
    savemat(path, {"data": np.ones((3, 5)), "partial_target": SETS.T, "target": [1, 2, 3, 3, 1]})
    assert load_mat(path).target.tolist() == [0, 1, 2, 2, 0]
    savemat(path, {"data": np.ones((3, 5)), "partial_target": SETS})
    assert (load_mat(path).target, load_mat(path).data.shape) == (None, (5, 3))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": TABLE[:4]}, "same number of examples"),
        ({"data": np.ones((4, 3))}, "same number of examples"),
        ({"target": SETS}, "one true label for examples 0, 2, 3, 4"),
        ({"target": [1, 2, 3, 4, 1]}, "label 4, of 3 classes"),
        ({"partial_target": 2 * SETS}, "only 0 and 1"),
    ],
)
def test_inconsistent_tables(path, changes, message):
    savemat(path, {"data": TABLE, "partial_target": SETS} | changes)
    with pytest.raises(ValueError, match=rf"bags\.mat.*{message}"):
        load_mat(path)


@pytest.mark.parametrize(
    ("name", "shape", "n_classes", "set_size"),
    [
        ("lost", (1122, 108), 16, 2.23),
        ("MSRCv2", (1758, 48), 23, 3.16),
        ("BirdSong", (4998, 38), 13, 2.18),
        ("FG-NET", (1002, 262), 78, 7.48),
    ],
)
def test_the_real_tables_have_their_published_statistics(
    real_data, name, shape, n_classes, set_size
):
    bunch = load_mat(real_data / "pll" / f"{name}.mat")
    assert (bunch.data.shape, len(bunch.classes)) == (shape, n_classes)
    assert bunch.candidates.sum(axis=1).mean() == pytest.approx(set_size, abs=0.006)


SCENES = {
    "bags": cells()[:, :1],
    "targets": [[1, -1], [-1, -1], [1, 1]],
    "class_name": np.array([["sea"], ["sky"], ["trees"]], object),
}


@pytest.mark.parametrize(
    "changes",
    [{}, {"targets": [[1, 0, 1], [0, 0, 1]]}, {"class_name": ["sea", "sky", "trees"]}],
    ids=["as published", "rows of 0 and 1", "padded names"],
)
@pytest.mark.parametrize("name", ["targets", "target"])
def test_bags_with_several_labels(path, changes, name):
    variables = SCENES | changes
    variables[name] = variables.pop("targets")
    savemat(path, variables)
    bunch = load_mat(path)
    assert [bag.tolist() for bag in bunch.data] == [bag.tolist() for bag in BAGS]
    assert (bunch.target.tolist(), bunch.candidates) == ([[1, 0, 1], [0, 0, 1]], None)
    assert (
        tuple(bunch.classes)
        == tuple(Cohort.from_labels(bunch.data, bunch.target, multi_label=True).classes)
        == ("sea", "sky", "trees")
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bags": TABLE}, "must be a cell array"),
        ({"targets": np.ones((3, 4))}, r"shape \(3, 4\), for 2 bags"),
        ({"targets": [[1, 0], [-1, 1], [1, 1]]}, "only -1 and 1, or only 0 and 1"),
        ({"class_name": ["sea"]}, "1 names, for 3 classes"),
    ],
)
def test_inconsistent_bags_with_several_labels(path, changes, message):
    savemat(path, SCENES | changes)
    with pytest.raises(ValueError, match=rf"bags\.mat.*{message}"):
        load_mat(path)


def save_v73(path, variables):
    """Write as MATLAB's -v7.3 does: HDF5 behind a header, with every array transposed."""

    def write(group, name, value):
        if sparse.issparse(value):
            node = group.create_group(name)
            node.update(data=value.data, ir=value.indices, jc=value.indptr)
            node.attrs["MATLAB_sparse"] = value.shape[0]
        elif isinstance(value, dict):
            node = group.create_group(name)
            for field, member in value.items():
                write(node, field, member)
        elif (value := np.atleast_2d(value)).dtype == object:
            store, links = file.require_group("#refs#"), np.empty(value.shape, h5py.ref_dtype)
            for index, member in np.ndenumerate(value):
                links[index] = write(store, str(len(store)), member).ref
            node = group.create_dataset(name, data=links.T)
        elif value.dtype.kind == "U":
            node = group.create_dataset(name, data=value[..., None].view("u4").astype("u2").T)
            node.attrs["MATLAB_class"] = np.bytes_("char")
        else:
            node = group.create_dataset(name, data=value.T if value.size else value.shape)
            node.attrs["MATLAB_empty"] = not value.size
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write(file, name, value)
    with path.open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.mark.parametrize(
    "variables",
    [
        {"data": cells()},
        {"data": BAGS[1][:3], "partial_target": sparse.csc_array([[1.0, 0, 1], [1, 1, 0]])},
        {"x": {"data": BAGS[1], "nlab": [1, 1, 2, 2], "ident": {"milbag": [5, 5, 9, 7]}}},
        SCENES,
    ],
    ids=["cells", "table", "prtools", "several labels"],
)
def test_v73_gives_what_v5_gives(path, variables):
    savemat(path, variables)
    expected = load_mat(path)
    save_v73(path, variables)
    found = load_mat(path)
    assert [bag.tolist() for bag in found.data] == [bag.tolist() for bag in expected.data]
    for name in "candidates", "target", "classes":
        assert_array_equal(found[name], expected[name])


def test_faults_and_absurd_sizes_in_v73(path):
    save_v73(path, {"data": cells(sets=([1], []))})
    with pytest.raises(ValueError, match="empty candidate set for example 1"):
        load_mat(path)
    with h5py.File(path, "r+") as file:
        file["data"][0, 0] = file["data"].ref
    with pytest.raises(ValueError, match="nested"):
        load_mat(path)
    with h5py.File(path, "r+") as file:
        file.create_dataset("a", (10**9, 10**3), "f8", chunks=(1, 1000))
    with pytest.raises(ValueError, match="max_bytes"):
        load_mat(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(ValueError, match="truncated"):
        load_mat(path)
