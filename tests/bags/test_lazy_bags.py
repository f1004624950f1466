import pickle
import threading

import h5py
import joblib
import numpy as np
import pytest
from distributed import Client
from helpers import ALL_CLASSIFIERS, brief, examples_for, quick, small_bags, write_bag, write_folder
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import PCA, IncrementalPCA
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Bunch

from skmipl import (
    BagReducer,
    Bags,
    CandidateStackingClassifier,
    ELIMIPLClassifier,
    InstanceTransformer,
    KernelRidgeClassifier,
    MIPLClassifier,
)
from skmipl._training import batches
from skmipl.bags._layout import batch_slices
from skmipl.bags._lazy import FileStore, read_ahead
from skmipl.bags._rows import instances_of
from skmipl.datasets import load_bag_folder
from skmipl.model_selection import CandidateKFold, compare
from skmipl.preprocessing import _instance_transformer

X, S, TARGET = small_bags(sizes=[1, 9, 2, 40, 3, 7] * 2)


@pytest.fixture
def lazy(tmp_path):
    return load_bag_folder(write_folder(tmp_path, X, S)).data


@pytest.fixture
def reads(monkeypatch):
    """The number of rows in each read of a file."""
    counts, read = [], FileStore._read
    monkeypatch.setattr(
        FileStore,
        "_read",
        lambda self, file, rows: counts.append(len(rows)) or read(self, file, rows),
    )
    return counts


@pytest.mark.parametrize("suffix", [".h5", ".pt", ".npy", ".npz"])
def test_any_selection_reads_what_memory_holds(tmp_path, suffix):
    lazy, held = load_bag_folder(write_folder(tmp_path, X, S, suffix)).data, Bags(X)

    @settings(max_examples=15)
    @given(st.lists(st.integers(0, 11), min_size=1, max_size=8), st.integers(1, 50), st.randoms())
    def check(chosen, limit, source):
        chunks = list(lazy[chosen].chunks(limit))
        assert max(map(len, chunks)) <= limit
        assert_array_equal(np.concatenate(chunks), held[chosen].pack())
        rows = source.choices(range(held.n_instances), k=limit)
        assert_array_equal(instances_of(lazy)[rows].pack(), held.pack()[rows])

    check()
    assert all(type(bag) is np.ndarray for bag in lazy)


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("chunks", [(1, 4), (3, 2), (500, 1)])
def test_hdf5_chunks_do_not_change_what_is_read(tmp_path, chunks, compression):
    bag = np.arange(2000.0).reshape(500, 4)
    with h5py.File(tmp_path / "bag.h5", "w") as file:
        file.create_dataset("features", data=bag, chunks=chunks, compression=compression)
    lazy = load_bag_folder(tmp_path, labels=None).data
    for limit in 64, 65, 192, 333, 500:
        assert_array_equal(np.concatenate(list(lazy.chunks(limit))), bag)
    rows = [499, 7, 300, 7]
    assert_array_equal(instances_of(lazy)[rows].pack(), bag[rows])


@given(st.lists(st.integers(1, 9), min_size=1, max_size=12), st.integers(1, 20), st.integers(1, 5))
def test_batches_are_as_full_as_both_limits_allow(sizes, max_instances, max_bags):
    runs = list(batch_slices(np.array(sizes), max_instances, max_bags))
    assert [size for run in runs for size in sizes[run]] == sizes
    for run in runs:
        assert len(sizes[run]) <= max_bags
        assert len(sizes[run]) == 1 or sum(sizes[run]) <= max_instances
    for run in runs[:-1]:
        assert len(sizes[run]) == max_bags or sum(sizes[run.start : run.stop + 1]) > max_instances


def test_subsets_splits_and_pickles_read_nothing(lazy, reads):
    train, _ = train_test_split(lazy, random_state=0)
    list(CandidateKFold(3).split(lazy, S))
    stored = pickle.dumps(train[[2, 0, 2]])
    opened = pickle.loads(stored)
    assert "lazy" in repr(opened)
    assert not reads
    assert stored.count(b".h5") == 2
    assert b"skmipl.bags._" not in stored
    assert_array_equal(opened.pack(), train[[2, 0, 2]].pack())


@pytest.mark.parametrize("cls", [c for c in ALL_CLASSIFIERS if c.__module__ != "skmipl.spmll"])
def test_streaming_from_files_gives_the_model_from_memory(cls, lazy, monkeypatch):
    y = examples_for(cls, X, S, TARGET)[1]
    expected = brief(cls).fit(X, y).predict_proba(X)
    monkeypatch.setattr(batches, "RESIDENT_BYTES", 0)
    assert_array_equal(brief(cls).fit(lazy, y).predict_proba(lazy), expected)


def test_training_reads_only_its_sample_and_prediction_only_chunks(lazy, reads, monkeypatch):
    monkeypatch.setattr(batches, "RESIDENT_BYTES", 0)
    options = {"max_bag_instances": 4, "max_batch_instances": 8, "standardize": False}
    model = quick(ELIMIPLClassifier, **options).fit(lazy, S)
    assert max(reads[12:]) == 4  # after the check for NaN
    reads.clear()
    chunked = model.predict_proba(lazy)
    assert (max(reads), sum(reads)) == (8, lazy.n_instances)
    assert_allclose(chunked, model.set_params(max_batch_instances=999).predict_proba(X))


def test_a_transformer_learns_by_partial_fit_or_from_a_seeded_sample(lazy, reads, monkeypatch):
    monkeypatch.setattr(_instance_transformer, "chunk_size", lambda shape: 10)
    scaler = InstanceTransformer(StandardScaler()).fit(lazy)
    assert max(reads) <= 10
    assert_allclose(scaler.transformer_.scale_, Bags(X).pack().std(axis=0))
    assert InstanceTransformer(IncrementalPCA(2)).fit(lazy).transformer_.n_samples_seen_ == 124
    first, again, other = (
        InstanceTransformer(PCA(2), random_state=seed).fit(lazy).transformer_ for seed in (0, 0, 1)
    )
    assert first.n_samples_ == 80
    assert_array_equal(first.mean_, again.mean_)
    assert not np.array_equal(first.mean_, other.mean_)
    assert InstanceTransformer(PCA(2), max_instances=9).fit(X).transformer_.n_samples_ == 9


def test_partial_fit_starts_from_all_bags_even_if_they_are_sorted(tmp_path, monkeypatch):
    monkeypatch.setattr(_instance_transformer, "chunk_size", lambda shape: 30)
    bags = [np.full((30, 2), 3.0 * (index // 4)) for index in range(12)]
    lazy = load_bag_folder(write_folder(tmp_path, bags, S, ".npy")).data
    means = InstanceTransformer(MiniBatchKMeans(3, random_state=0)).fit(lazy).transformer_
    assert_allclose(np.sort(means.cluster_centers_[:, 0]), [0, 3, 6])


def test_compare_gives_groups_to_the_end_of_a_pipeline(tmp_path, monkeypatch):
    seen, fit = [], ELIMIPLClassifier._fit
    monkeypatch.setattr(
        ELIMIPLClassifier, "_fit", lambda m, data: seen.append(data.groups) or fit(m, data)
    )
    model = make_pipeline(InstanceTransformer(StandardScaler()), quick(ELIMIPLClassifier))
    compare({"a": model}, {"b": load_bag_folder(write_folder(tmp_path, X, S))}, 2, verbose=0)
    assert [np.bincount(groups).tolist() for groups in seen] == [[2, 2, 2]] * 2


def test_transformed_bags_stay_lazy_and_ignore_a_later_fit(lazy):
    transformer = InstanceTransformer(PCA(2)).fit(lazy)
    reduced, expected = transformer.transform(lazy), transformer.transform(X)
    transformer.fit([10 * bag for bag in X[:3]])
    assert (reduced.is_lazy, reduced.instance_shape) == (True, (2,))
    assert_allclose(pickle.loads(pickle.dumps(reduced[3:])).pack(), expected[3:].pack())


def test_a_file_that_goes_bad_later_is_named(lazy, tmp_path):
    model = quick(MIPLClassifier).fit(lazy, S)
    write_bag(tmp_path / "007.h5", X[7] * np.nan)
    lazy = load_bag_folder(tmp_path).data
    with pytest.raises(ValueError, match=r"007\.h5: it contains NaN"):
        model.predict(lazy)
    with pytest.raises(ValueError, match=r"NaN or infinity in bag 7 .*007\.h5"):
        model.fit(lazy, S)
    write_bag(tmp_path / "007.h5", X[7][:2])
    with pytest.raises(ValueError, match=r"007\.h5: it has changed"):
        lazy[7]
    (tmp_path / "007.h5").unlink()
    with pytest.raises(ValueError, match=r"007\.h5: it cannot be opened"):
        list(lazy.chunks(5))


def test_the_next_item_is_read_while_one_is_in_use_and_no_thread_remains():
    second_made, before = threading.Event(), threading.active_count()

    def items():
        yield 1
        second_made.set()
        yield from (2, 3)

    stream = read_ahead(items())
    assert next(stream) == 1
    assert second_made.wait(30)
    stream.close()
    assert threading.active_count() <= before


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning:distributed")
def test_a_search_a_stack_and_a_comparison_run_on_a_dask_cluster(lazy):
    model = make_pipeline(
        InstanceTransformer(StandardScaler()), KernelRidgeClassifier(random_state=0)
    )

    def run(n_jobs):
        def scoring(model, X, y):
            return {"spread": model.predict_proba(X).std(), "thread": threading.get_native_id()}

        grid, cv = {"kernelridgeclassifier__reduction": ["mean", "maxmin"]}, CandidateKFold(2)
        search = GridSearchCV(model, grid, scoring=scoring, cv=cv, n_jobs=n_jobs, refit=False)
        results = search.fit(lazy, S).cv_results_
        data = {"slides": Bunch(data=lazy, candidates=S)}
        cells = compare({"a": model}, data, 2, scoring=scoring, n_jobs=n_jobs, verbose=0).records
        members = [("net", model), ("ridge", KernelRidgeClassifier())]
        stack = CandidateStackingClassifier(members, cv=2, n_jobs=n_jobs).fit(lazy, S)
        scores = [
            *stack.oof_proba_.ravel(),
            *results["mean_test_spread"],
            *(cell["scores"]["spread"] for cell in cells),
        ]
        return scores, {*results["split0_test_thread"], *(c["scores"]["thread"] for c in cells)}

    # Over TCP all is pickled, though these workers are threads. The commands' tests start programs.
    local = {
        "processes": False,
        "protocol": "tcp://",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with Client(n_workers=2, threads_per_worker=1, **local), joblib.parallel_config("dask"):
        scores, threads = run(2)
    assert threading.get_native_id() not in threads
    assert_allclose(scores, run(1)[0], rtol=1e-5)


def test_blocks_read_each_file_once_and_remember_it(lazy, reads):
    lazy = Bags(lazy, ids=[f"b{n}" for n in range(len(lazy))])
    blocks = list(lazy.blocks(20))
    assert reads == lazy.sizes.tolist()
    for rows, block in blocks:
        assert not block.is_lazy
        assert len(block) == 1 or block.n_instances <= 20
        assert_array_equal(block.ids, lazy.ids[rows])
        assert_array_equal(block.pack(), Bags(X)[rows].pack())
    joined = Bags.concatenate([block for _, block in blocks])
    for same in joined, joined.map(np.negative), pickle.loads(pickle.dumps(joined)):
        assert same[::-1].paths == lazy.paths[::-1]
        assert same.key == "features"
    assert joined.merge(np.arange(12) % 2).paths == lazy.merge(np.arange(12) % 2).paths
    assert len(reads) == len(lazy)


def test_an_edit_that_would_be_lost_is_refused(lazy):
    for bags in lazy, lazy.load(), Bags([sparse.csr_array(np.eye(3))]):
        for values in bags[0], bags.pack(), next(bags.chunks()):
            with pytest.raises(ValueError, match="read-only"):
                values[:] = 7
        assert bags.map(lambda values: np.clip(values, 7, 7, out=values))[0].min() == 7


def test_a_file_that_is_written_again_is_noticed(lazy):
    (path,) = lazy.paths[1]
    write_bag(path, X[1] + 1)
    for same in lazy, pickle.loads(pickle.dumps(lazy)), Bags.concatenate([lazy, lazy])[:3]:
        with pytest.raises(ValueError, match=f"{path.name}: it has been written again"):
            same[1]


def test_files_of_another_kind_than_those_of_the_fit_are_refused(tmp_path):
    record = {"encoder": "A", "encoder_weights": "1", "mpp": 0.5, "tile_size": 224}

    def files(name, attributes, key="features", **arrays):
        (tmp_path / name).mkdir()
        for number in range(2):
            with h5py.File(tmp_path / name / f"{number}.h5", "w") as file:
                file.update({"features": X[number]} | arrays)
                file.attrs.update(attributes)
        return load_bag_folder(tmp_path / name, None, key=key).data

    known, unknown = files("known", record), files("unknown", {})
    for one, other in (known, unknown), (unknown, known), (known.load(), unknown.load()):
        with pytest.raises(ValueError, match="do not record their encoder"):
            BagReducer().fit(one).transform(other)
        with pytest.raises(ValueError, match="cannot be mixed"):
            Bags.concatenate([one, other, X])
    model = BagReducer().fit(files("normalised", {}, "scaled", scaled=X[0]))
    with pytest.raises(ValueError, match="Load them with key='scaled'"):
        model.transform(load_bag_folder(tmp_path / "normalised", None).data)
    assert len(model.transform(unknown)) == len(model.transform(X[:2])) == 2


def test_a_compression_that_is_not_installed_is_not_called_damage(tmp_path):
    with h5py.File(tmp_path / "s.h5", "w") as file:
        options = {"compression": 32001, "allow_unknown_filter": True, "chunks": (2, 3)}
        file.create_dataset("features", (2, 3), "f4", **options).id.write_direct_chunk((0, 0), b"0")
    with pytest.raises(ValueError, match=r"filter 32001 .* not installed.* hdf5plugin"):
        load_bag_folder(tmp_path, None).data[0]
