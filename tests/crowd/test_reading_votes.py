"""Every form of votes is read alike, and reaches the right examples."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skmipl import BagReducer, Bags, CrowdClassifier, DawidSkene, KernelRidgeClassifier
from skmipl.crowd import read_votes
from skmipl.datasets import Cohort, load_cohort
from skmipl.exceptions import DoubtfulLabelsError
from skmipl.model_selection import CandidateKFold
from skmipl.preprocessing import aggregate_annotations

NAMES, IDS = np.array(["ant", "bee", "cow"]), [f"s{n}" for n in range(60)]
rng, truth = np.random.default_rng(0), np.arange(60) % 3
votes = np.where(rng.random((60, 5)) < 0.8, truth[:, None], rng.integers(-1, 3, (60, 5)))
wide = pd.DataFrame(np.where(votes >= 0, NAMES[votes], None), columns=[*"pqrst"])
long = wide.rename_axis("task").reset_index().melt("task", None, "worker", "label").dropna()
named = long.assign(task=np.take(IDS, long.task)).sample(frac=1, random_state=0)
COUNTS = (votes[:, :, None] == range(3)).sum(axis=1)
BAGS = Bags(4 * np.eye(3)[truth, None] + rng.normal(size=(60, 2, 3)), ids=IDS)
CELLS = pd.DataFrame({"id": IDS, "x": 0.5})

FORMS = {
    "NaN": np.where(votes < 0, np.nan, votes),
    "lists": wide.to_numpy().tolist(),
    "wide": wide,
    "nullable": pd.DataFrame(votes).astype("Int64").mask(votes < 0),
    "with ids": wide.rename_axis("slide_id").reset_index(),
    "long, shuffled": long.sample(frac=1, random_state=0),
    "annotator": long.rename(columns={"worker": "Annotator"}),
    "repeated": pd.concat([long, long[:50]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same(form):
    assert_allclose(DawidSkene().fit(FORMS[form]).probas_, DawidSkene().fit(votes).probas_)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("long.csv", lambda path: long.to_csv(path, index=False)),
        ("german.csv", lambda path: long.to_csv(path, sep=";", encoding="utf-16", index=False)),
        ("wide.csv", lambda path: wide.to_csv(path, index=False)),
        ("indexed.csv", wide.to_csv),
        ("wide.xlsx", wide.to_excel),
        ("long.parquet", long.to_parquet),
    ],
)
def test_files_give_the_same(tmp_path, name, write):
    write(tmp_path / name)
    model = DawidSkene().fit(tmp_path / name)
    assert_allclose(model.probas_, DawidSkene().fit(votes).probas_)
    assert model.classes_.tolist() == NAMES.tolist()
    assert model.annotators_.tolist() == [*"pqrst"]


def test_read_votes_orders_by_ids_and_shares_a_vote_among_its_labels():
    table = pd.DataFrame({"id": ["007", "007", "8"], "who": [*"xyx"], "say": ["a; b", "a", "b"]})
    read = read_votes(table, tasks=["8", "9", "007"], worker="who", label="say")
    assert read.to_numpy().tolist() == [["b", None], [None, None], [{"a": 0.5, "b": 0.5}, "a"]]
    with pytest.warns(UserWarning, match="no vote for example '9'"):
        assert DawidSkene().fit(read).likelihood_[1].tolist() == [1, 1]
    with pytest.raises(ValueError, match="task '007'"):
        read_votes(table, tasks=["8", "7"], worker="who", label="say")
    with pytest.raises(ValueError, match="pass label="):
        read_votes(table, worker="who")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([["a", "b"], ["a"]], "unlike row 1"),
        ([[None, None]], "no vote"),
        ([["a", "a"]] * 3, "every vote is 'a'"),
        ([[0, 1], [0.5, 1]], "fraction for example 1"),
        (long.drop(columns="label"), "lacks the column 'label'"),
        (long.assign(task=long.task.mask(long.index == long.index[2])), "no task in row 2"),
        (long[:0], "no rows"),
        (np.zeros((2, 2, 2)), "shape"),
        (5, "got int"),
    ],
)
def test_bad_votes_are_named(table, message):
    with pytest.raises(ValueError, match=message):
        DawidSkene().fit(table)


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,b\na,a\nb,b", "Add a header"), ("id,x,y\n1,a,b\n1,b,b", "repeats the id '1'")],
)
def test_bad_files_are_named(tmp_path, text, message):
    (tmp_path / "votes.csv").write_text(text)
    with pytest.raises(ValueError, match=f"(?s)votes.csv.*{message}"):
        read_votes(tmp_path / "votes.csv")


@pytest.mark.parametrize("read", [DawidSkene().fit_predict, aggregate_annotations, read_votes])
class TestEveryReader:
    def test_minus_one_is_no_vote(self, read):
        assert np.asarray(read(votes)).tolist() == np.asarray(read(FORMS["NaN"])).tolist()
        with pytest.raises(ValueError, match=r"classes=\[-1, 1\]"):
            read([[1, -1], [-1, 1]])

    @pytest.mark.parametrize(
        "table",
        [
            COUNTS + 1,
            COUNTS > 0,
            np.eye(3, dtype=int)[truth[:6]],
            pd.DataFrame(COUNTS, columns=NAMES),
        ],
    )
    def test_counts_and_candidates_are_no_votes(self, read, table):
        with pytest.raises(ValueError, match="seem to be classes"):
            read(table)


def test_counts_with_few_or_many_votes_but_not_votes_for_a_common_class():
    draw, classes = np.random.default_rng(0), np.arange(200) % 8
    counts = draw.multinomial(draw.integers(1, 30, 200), 0.02 + 0.84 * np.eye(8)[classes])
    with pytest.raises(ValueError, match="seem to be classes"):
        read_votes(counts)
    mostly_zero = np.where(
        draw.random((200, 8)) < 0.8, classes[:, None] // 6, draw.integers(3, size=(200, 8))
    )
    assert read_votes(mostly_zero).shape == (200, 8)


def test_real_votes_and_their_counts(real_data):
    path = real_data / "crowds" / "music_mturk_answers.csv.gz"
    assert (
        read_votes(path, task="Input.song", label="Answer.pred_label").notna().sum().sum() == 2945
    )
    counts = np.load(real_data / "crowds" / "music_bags.npz")["votes"]
    for table in counts, counts[counts.any(axis=1)]:
        with pytest.raises(ValueError, match="seem to be classes"):
            read_votes(table)


def test_votes_keep_their_type():
    for a, b in (True, False), ("1", "0"), (1.0, 0.0):
        found = DawidSkene().fit_predict([[a, a], [b, b]]).tolist()
        assert (found, type(found[0]) is bool) == ([a, b], a is True)
    assert DawidSkene(classes=[-1, 1]).fit_predict([[1, 1], [-1, -1]]).tolist() == [1, -1]


def test_doubtful_votes_are_refused_until_codes_explain_them():
    table = named.replace({"cow": "ant or bee"})
    with pytest.raises(DoubtfulLabelsError, match="Codes go to read_votes"):
        DawidSkene().fit(table)
    for read in read_votes, lambda t, **codes: load_cohort(CELLS, t, **codes).votes:
        with pytest.raises(DoubtfulLabelsError) as caught:
            read(table)
        assert caught.value.draft.iloc[0].tolist()[:3] == ["ant or bee", "?", COUNTS[:, 2].sum()]
        assert DawidSkene().fit(read(table, codes={"ant or bee": "ant; bee"})).classes_.size == 2


class TestPairing:
    model = CrowdClassifier(KernelRidgeClassifier(reduction="mean"), n_rounds=1)
    NAMING = (
        named,
        wide.assign(slide_id=IDS, patient="p")[::-1],
        wide.set_axis(IDS)[::-1],
        read_votes(named)[::-1],
    )

    @pytest.mark.parametrize("table", [*NAMING, read_votes(named, tasks=IDS[::-1]), wide])
    def test_votes_reach_the_bags_with_their_ids(self, table):
        assert_array_equal(Cohort.from_votes(BAGS, table).votes.counts(), COUNTS)

    @pytest.mark.parametrize("table", [*NAMING, long])
    def test_named_votes_need_examples_with_ids(self, table):
        with pytest.raises(ValueError, match=r"X has no ids.*read_votes\(votes, tasks=ids\)"):
            self.model.fit(list(BAGS), table)

    def test_a_pipeline_drops_the_ids(self):
        pipeline = make_pipeline(BagReducer(), CrowdClassifier(KernelRidgeClassifier(), n_rounds=1))
        with pytest.raises(ValueError, match="X has no ids"):
            pipeline.fit(BAGS, named)
        assert pipeline.fit(BAGS, read_votes(named, tasks=IDS)).score(BAGS, NAMES[truth]) > 0.9

    def test_the_index_of_a_table_names_its_rows(self):
        rows = pd.DataFrame(np.eye(60)).sample(frac=1, random_state=0)
        assert_array_equal(Cohort.from_votes(rows, long).votes.counts(), COUNTS[rows.index])
        with pytest.raises(ValueError, match="rows of X and votes differ"):
            Cohort.from_votes(rows, wide)

    def test_aggregated_sets_remember_their_tasks(self):
        sets = aggregate_annotations(named, "union")
        assert_array_equal(Cohort.from_labels(BAGS[::-1], sets).y, COUNTS[::-1] > 0)

    def test_ids_are_ordered_as_people_count_and_must_be_distinct(self):
        assert read_votes(named).index.tolist() == IDS
        with pytest.raises(ValueError, match="repeat an id"):
            read_votes(named, tasks=IDS * 2)
        with pytest.raises(ValueError, match="several ways, among the tasks 'S1', 's1'"):
            read_votes(pd.concat([named, named.replace("s1", "S1")]), tasks=IDS)


class TestACohortOfVotes:
    sheet = wide.assign(id=IDS, site="h")

    @pytest.mark.parametrize(
        ("table", "options"),
        [
            (named.assign(id=range(len(named)), site=named.worker), {}),
            (named.rename(columns={"worker": "WorkerId"}), {}),
            (named.rename(columns={"worker": "reader"}), {"annotator": "reader"}),
            (pd.concat([named, named.assign(worker=named.worker.str.upper())]), {}),
            (pd.concat([pd.DataFrame({"task": IDS, "patient": IDS}), named]), {}),
            (sheet[::-1], {"votes": True}),
            (sheet.assign(sex="f"), {"votes": [*"pqrst"]}),
        ],
    )
    def test_its_forms(self, table, options):
        cohort = load_cohort(CELLS, table, **options)
        assert (cohort.kind, len(cohort.votes.annotators), cohort.target) == ("votes", 5, None)
        assert_array_equal(cohort.y.counts(), COUNTS)
        assert_array_equal(cohort.candidates, COUNTS > 0)

    def test_a_note_of_who_gave_each_label_is_no_vote(self):
        assert load_cohort(CELLS, named.drop_duplicates("task")).kind == "candidates"

    def test_a_bag_is_left_out_with_its_last_vote(self):
        cohort = load_cohort(CELLS, named, codes={"cow": ""})
        assert_array_equal(cohort.y.counts(), COUNTS[COUNTS[:, :2].any(axis=1), :2])
        assert len(cohort.left_out) == 60 - len(cohort.ids) > 0

    def test_corrections_leave_the_votes_as_they_are(self):
        cohort = load_cohort(CELLS, named, corrections={"s1": "cow"}).subset(slice(3))
        assert (cohort.votes.truth.tolist(), cohort.candidates[1].tolist()) == (
            [-1, 2, -1],
            [0, 0, 1],
        )
        listed = cohort.votes.to_frame().pivot(index="task", columns="annotator", values="label")
        assert listed.fillna("").to_numpy().tolist() == wide[:3].fillna("").to_numpy().tolist()
        assert cohort.votes.for_tasks(["s2", "s1", "new", "s0"]).truth.tolist() == [-1, 2, -1, -1]

    def test_a_search_splits_them_and_a_model_may_order_the_classes(self):
        y = load_cohort(CELLS, named).y
        assert cross_val_score(TestPairing.model, BAGS, y, cv=CandidateKFold(2)).min() > 0.7
        assert_array_equal(
            Cohort.from_votes(BAGS, y, classes=NAMES[::-1]).y.counts(), COUNTS[:, ::-1]
        )
        with pytest.raises(ValueError, match="label 'cow', outside"):
            Cohort.from_votes(BAGS, y, classes=NAMES[:2])

    def test_votes_for_a_class_that_the_model_lacks_count_against_it(self):
        two = truth < 2
        model = TestPairing.model.fit(BAGS[two], np.c_[NAMES[truth], NAMES[truth]][two])
        expected = np.mean(
            COUNTS[range(60), model.predict_proba(BAGS).argmax(axis=1)] / COUNTS.sum(1)
        )
        for y in wide, load_cohort(CELLS, named).y:
            assert_allclose(model.score(BAGS, y), expected)
        with pytest.raises(ValueError, match="only the label 'x'"):
            model.score(BAGS, ["x"] * 60)

    @pytest.mark.parametrize(
        ("table", "options", "message"),
        [
            (
                sheet.assign(note=[*["see"] * 3, *[""] * 57]),
                {"votes": True},
                "column 'note'.*votes=",
            ),
            (pd.concat([sheet, sheet]), {"votes": True}, "repeats an id.*annotator="),
            (named.reset_index(drop=True).replace("p", ""), {}, "no annotator in rows"),
            (named, {"multi_label": True}, "cannot be combined"),
            (named.assign(patient="p"), {"by_group": True}, "cannot be combined"),
            (sheet, {"votes": True, "clinical": sheet}, "cannot be combined"),
            (None, {"votes": True}, "a table of their own"),
        ],
    )
    def test_what_is_refused(self, table, options, message):
        with pytest.raises(ValueError, match=message):
            load_cohort(CELLS, table, **options)

    def test_many_annotators_need_no_wide_table(self):
        ids, people = np.arange(2000), np.arange(6000)
        table = pd.DataFrame(
            {"id": people // 3, "annotator": people // 2, "label": people // 3 % 2}
        )
        tracemalloc.start()
        model = DawidSkene(max_iter=1).fit(
            load_cohort(pd.DataFrame({"id": ids, "x": 0.5}), table).y
        )
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(model.annotators_) == 3000
        assert peak < 2000 * 3000  # less than a byte for each cell
