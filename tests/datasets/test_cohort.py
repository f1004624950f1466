"""A cohort, and the tables that refer to its bags: corrections, audits and splits."""

import pickle

import numpy as np
import pandas as pd
import pytest

from skmipl.datasets import Cohort, load_cohort, read_audit, read_splits

IDS = [f"s{n:02}.svs" for n in range(12)]
SHEET = pd.DataFrame(
    {
        "slide_id": IDS,
        "label": ["a; b", "b; c", "AC"] * 4,
        "patient": [f"p{n // 2}" for n in range(12)],
        "Hospital": ["Leeds", "leeds", "NA"] * 4,
        "Fold": np.arange(12) // 4,
    }
)
BAGS = np.zeros((3, 2, 4))


@pytest.fixture(scope="module")
def cohort(features):
    return load_cohort(features, SHEET, codes={"AC": "a; c", "alpha": "a", "b": "b"})


def test_everything_follows_a_subset(cohort):
    part = pickle.loads(pickle.dumps(cohort.correct({"s04": "c"}).subset([4, 2])))
    assert part.ids.tolist() == part.data.ids.tolist() == [IDS[4], IDS[2]]
    assert [bag[0, 0] for bag in part.data] == [4, 2]
    assert (part.y.tolist(), part.given.tolist()) == (
        [[0, 0, 1], [1, 0, 1]],
        [[0, 1, 1], [1, 0, 1]],
    )
    assert (part.groups.tolist(), part.sites.tolist()) == (["p2", "p1"], ["Leeds", ""])
    assert (part.verified.tolist(), part.table.Fold.tolist()) == ([True, False], ["1", "0"])
    assert (part.kind, part.unit, cohort.verified) == ("candidates", "slide", None)


def test_a_class_goes_with_the_last_bag_that_names_it():
    sets = [{"a"}, {"b"}, {"c"}, {"a", "b", "c"}]
    bags, votes = np.zeros((4, 1, 1)), [[labels] for labels in [*sets[:3], None]]
    for cohort in Cohort.from_labels(bags, sets), Cohort.from_votes(bags, votes):
        kept = cohort.correct({3: "c"}).drop({1: "torn"})
        assert (kept.classes.tolist(), kept.dropped) == (["a", "c"], {"1": "torn"})
        assert kept.candidates.tolist() == [[1, 0], [0, 1], [0, 1]]
        assert cohort.drop({3: "torn"}).classes.tolist() == [*"abc"]
    assert (kept.votes.counts().tolist(), kept.votes.truth[2]) == ([[1, 0], [0, 1], [0, 0]], 1)
    several = Cohort.from_labels(bags[:3], sets[:3], multi_label=True)
    assert several.drop({0: "torn"}).y.tolist() == [[1, 0], [0, 1]]


class TestInMemory:
    def test_labels_and_groups_are_paired_by_id(self):
        y = pd.Series([{"a", "b"}, {"b"}, {"a"}], index=[*"zyx"])
        groups = pd.Series([*"pqr"], index=[*"yxz"])
        cohort = Cohort.from_labels(BAGS, y, ids=[*"xyz"], groups=groups, verified=[1, 1, 0])
        assert (cohort.y.tolist(), cohort.groups.tolist()) == ([[1, 0], [0, 1], [1, 1]], [*"qpr"])

    def test_rows_weights_and_several_true_labels(self):
        named = Cohort.from_labels(BAGS[:, 0], pd.Series([*"aab"], [*"zyx"]), ids=[*"xyz"])
        assert named.target.tolist() == [*"baa"]
        weighted = Cohort.from_labels(BAGS[:, 0], [[1, 0.5], [0, 1], [1, 0]], classes=[*"ab"])
        assert (weighted.subset([0]).y.tolist(), weighted.ids.tolist()) == ([[1, 0.5]], [*"012"])
        several = Cohort.from_labels(BAGS, [{"a", "b"}, set(), {"b"}], multi_label=True)
        assert several.correct({0: "", 1: "a; b"}).y.tolist() == [[0, 0], [1, 1], [0, 1]]
        with pytest.raises(ValueError, match="one true label"):
            read_audit({0: "a"}, several)
        with pytest.raises(ValueError, match="need a cohort with labels"):
            Cohort.from_labels(BAGS, None).correct({0: "a"})

    @pytest.mark.parametrize(
        ("about", "message"),
        [
            ({"ids": [*"xyx"]}, "repeat the id 'x'"),
            ({"sites": [1]}, "sites has 1"),
            ({"verified": [0, 1, 2]}, "must be a mask"),
            ({"verified": [True, False, False]}, "one label, but there are several for id '0'"),
        ],
    )
    def test_what_does_not_fit(self, about, message):
        with pytest.raises(ValueError, match=message):
            Cohort.from_labels(BAGS, [{"a", "b"}, {"b"}, {"a"}], **about)


class TestCorrections:
    def test_only_the_corrected_labels_change(self, features, cohort, tmp_path):
        (path := tmp_path / "corrections.csv").write_text(
            "id,label\ns00.svs,C\nS01,b\ns01,b\ns02,\n"
        )
        corrected = load_cohort(
            features, SHEET, codes=cohort.codes, corrections=[path, {"s05": "alpha"}]
        )
        assert np.flatnonzero(corrected.verified).tolist() == [0, 1, 5]
        assert corrected.y[corrected.verified].tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 0]]
        assert (corrected.y == cohort.y)[~corrected.verified].all()
        assert (corrected.given == cohort.y).all()
        assert corrected.correct({"s03": "a"}).verified.sum() == 4

    def test_none_have_been_made_yet(self, cohort, tmp_path):
        (path := tmp_path / "corrections.csv").write_text("id,label\n")
        assert not cohort.correct(path).verified.any()
        assert read_audit({}, cohort) == {}

    def test_text_comes_back_as_the_report_saves_it(self, tmp_path):
        classes, ids = ["NA", "a;b", "=1+1", "'-x"], ["007", "7", "-1", "@b"]
        cohort = Cohort.from_labels(np.zeros((4, 1, 1)), np.ones((4, 4)), classes=classes, ids=ids)
        rows = '"id","label"', '"007","NA"', '"7","a;b"', '''"'-1","'=1+1"''', '''"'@b","''-x"'''
        (path := tmp_path / "corrections.csv").write_text("\r\n".join(rows), "utf-8-sig")
        assert cohort.correct(path).target.tolist() == classes

    @pytest.mark.parametrize(
        ("rows", "message"),
        [
            ([("s00.rep2", "a")], "'s00.rep2': the cohort has no such id"),
            ([("s00", "d")], "label 'd', outside the classes 'a', 'b', 'c'"),
            ([("s00", "a; b")], "one true label"),
            ([("s00", "a"), ("s00", "b")], "'s00': it has different labels"),
            ([("s00", "a"), ("s00.svs", "b")], "it has different labels"),
        ],
    )
    @pytest.mark.parametrize("read", [lambda rows, cohort: cohort.correct(rows), read_audit])
    def test_a_faulty_answer(self, cohort, read, rows, message):
        with pytest.raises(ValueError, match=message):
            read(pd.DataFrame(rows, columns=["id", "label"]), cohort)

    def test_a_bag_that_was_left_out(self, features):
        with pytest.raises(ValueError, match="left out, since the codes leave out its label 'AC'"):
            load_cohort(features, SHEET, codes={"AC": ""}, corrections={"s02": "a"})

    @pytest.mark.parametrize("column", ["review_rank", "prediction_set", "predicted"])
    def test_a_models_guesses_never_become_labels(self, features, cohort, column):
        guesses = SHEET.assign(given=SHEET.label, label="a", **{column: 1})
        for read in (
            cohort.correct,
            lambda t: read_audit(t, cohort),
            lambda t: load_cohort(features, t),
        ):
            with pytest.raises(ValueError, match=r"written by a model.*corrections="):
                read(guesses)
        assert load_cohort(features, guesses, label="given", codes=cohort.codes).y.sum() == 24


class TestSplits:
    LISTED = pd.DataFrame(
        {
            "train": ["s00", "s02", "s03", "s99"],
            "val": ["s04", None, None, None],
            "test": ["s01", "s06", None, None],
        }
    )

    @staticmethod
    def rows(splits):
        return [[part.tolist() for part in split] for split in splits]

    def test_clams_files_in_both_layouts(self, cohort, tmp_path):
        marks = pd.get_dummies(self.LISTED.melt().dropna().set_index("value").variable)
        self.LISTED.to_csv(tmp_path / "splits_2.csv")
        marks.rename_axis(None).to_csv(tmp_path / "splits_2_bool.csv")
        self.LISTED.rename(columns={"val": "test", "test": "val"}).to_csv(
            tmp_path / "splits_10.csv"
        )
        (tmp_path / "splits_2_descriptor.csv").write_text(",train,val,test\na,3,1,2")
        splits = read_splits(tmp_path, cohort)
        assert self.rows(splits) == [[[2, 3, 4], [1, 6]], [[0, 1, 2, 3, 6], [4]]]
        assert (splits.names, splits.withheld) == (["splits_2", "splits_10"], [1, 0])
        assert splits.skipped == ["s99"]
        assert self.rows(read_splits([tmp_path / "splits_2_bool.csv"], cohort)) == self.rows(
            splits[:1]
        )

    def test_a_column_of_folds(self, cohort):
        expected = [[[*range(4, 12)], [0, 1, 2, 3]], [[0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7]]]
        for source in "fold", SHEET[::-1], SHEET[["patient", "Fold"]]:
            assert self.rows(read_splits(source, cohort))[:2] == expected

    @pytest.mark.parametrize("folds", [["Train", "val", None, "test"], [-1, -1, None, 0]])
    def test_bags_that_are_never_tested_or_never_used(self, cohort, folds):
        table = pd.DataFrame({"id": IDS[:8:2], "split": folds})
        assert self.rows(read_splits(table, cohort)) == [[[0, 2], [6]]]

    def test_slides_stand_for_the_patients_that_they_were_merged_into(self, features):
        patients = load_cohort(features, SHEET.assign(label="a"), by_group=True)
        splits = read_splits(self.LISTED, patients)
        assert (self.rows(splits), splits.withheld) == ([[[1, 2], [0, 3]]], [1])

    def test_faulty_splits(self, cohort, tmp_path):
        for source, message in [
            (pd.DataFrame({"train": ["x"], "test": ["y"]}), "no bag to test on.*ids 'x', 'y'"),
            (pd.DataFrame({"train": ["s00"], "test": ["s01"]}), "no bag to train on"),
            (SHEET[["slide_id", "label"]], "needs the columns train and test, or ids and fold"),
            (tmp_path, "No split was found"),
        ]:
            with pytest.raises(ValueError, match=message):
                read_splits(source, cohort)
        with pytest.raises(FileNotFoundError, match="no such column"):
            read_splits("folds.csv", cohort)


@pytest.mark.parametrize(("coords", "unit"), [([[0, 0], [8, 0]], "slide"), ([[0, 0]], "bag")])
def test_bags_with_sound_tile_positions_are_called_slides(tmp_path, coords, unit):
    np.savez(tmp_path / "a.npz", features=np.ones((2, 3)), coords=coords)
    assert load_cohort(tmp_path, None).unit == unit
