"""What the texts among the labels mean."""

import pickle

import pandas as pd
import pytest

from skmipl.datasets import load_bag_folder, load_bag_table
from skmipl.exceptions import DoubtfulLabelsError


def load(labels, **options):
    table = pd.DataFrame({"bag": range(len(labels)), "label": labels, "x": 0.5})
    return load_bag_table(table, **options)


def sets(cohort):
    return [set(cohort.classes[row > 0].tolist()) for row in cohort.y]


def test_a_code_stands_for_one_class_several_any_or_none(tmp_path):
    rows = "code,classes", "NSCLC,LUAD; LUSC", "8140/3,LUAD", "not reported,*", ",*", "normal,"
    (tmp_path / "codes.csv").write_text("\n".join([*rows, "8140/3,LUAD"]))
    labels = ["NSCLC", "8140/3", "normal", "not reported", None, "SCLC; 8140/3", "*"]
    cohort = load(labels, codes=tmp_path / "codes.csv")
    everything = {"LUAD", "LUSC", "SCLC"}
    assert sets(cohort) == [
        {"LUAD", "LUSC"},
        {"LUAD"},
        everything,
        everything,
        {"LUAD", "SCLC"},
        everything,
    ]
    assert (list(cohort.left_out), cohort.dropped) == (["2"], {})


def test_a_table_without_codes_changes_nothing():
    assert load([*"ab"], codes={}).target.tolist() == [*"ab"]


def test_codes_are_looked_up_once_and_may_be_numbers():
    assert load([1, 2, 3], codes={1: 2, 2: 3, 3: 1}).target.tolist() == [2, 3, 1]
    assert sets(load(["a; b", "a"], codes={"a; b": "mixed"})) == [{"mixed"}, {"a"}]


def test_codes_for_bags_with_several_true_labels():
    codes = {"quiet": "none", "duet": ["wren", "tit"]}
    assert sets(load(["quiet", "duet", "", "tit"], codes=codes, multi_label=True)) == [
        set(),
        {"wren", "tit"},
        set(),
        {"tit"},
    ]
    with pytest.raises(ValueError, match="label is missing"):
        load(["*", "tit"], multi_label=True)


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        (pd.DataFrame({"code": [*"aa"], "classes": [*"uv"]}), "row 1 gives the code 'a' a second"),
        ({"a": "?"}, "still has '\\?'. Say which classes 'a'"),
        ({"RCC": "a; b", "a": "clear cell"}, "lists the code 'a' among the classes"),
        (pd.DataFrame({"code": ["a"], "meaning": ["u"]}), "no column 'classes'"),
        ({"a": "", "b": None}, "leave out every bag"),
        ({"a": "*", "b": "*"}, "No bag that is kept names a class"),
    ],
)
def test_faulty_codes(codes, message):
    with pytest.raises(ValueError, match=message):
        load(["a", "b"], codes=codes)


@pytest.mark.parametrize(
    "doubted",
    [
        *["ductal or lobular", "ductal vs. other", "ductal?", "ductal/lobular", "ductal + lobular"],
        *["ductal, lobular", "ductal lobular", "[ductal, other]", '{"choices": ["ductal"'],
        *["not reported", "Unknown", "ductal.", "Ductal", "-99"],
        *["ductal oder lobular", "Lobular, evtl. ductal", "ductal或lobular", "ductal、lobular"],
    ],
)
def test_a_doubtful_label_is_refused_with_a_draft_that_mends_it(doubted):
    labels = ["ductal", "ductal", "lobular", doubted, "NA"]
    with pytest.raises(DoubtfulLabelsError, match="codes=") as caught:
        load(labels)
    draft = pickle.loads(pickle.dumps(caught.value)).draft
    assert draft[["code", "classes", "count"]].to_numpy().tolist() == [
        [doubted, "?", 1],
        ["ductal", "ductal", 2],
        ["lobular", "lobular", 1],
        ["NA", "", 1],
    ]
    assert load(labels, codes=draft.replace("?", "lobular")).target[3] == "lobular"
    assert load(labels[:4], classes=["ductal", "lobular", doubted]).target[3] == doubted


@pytest.mark.parametrize(
    "labels",
    [
        ["amecro bewwre", "bewwre cacwre", "amecro cacwre"],
        [f"{n}.5" for n in range(8)],
        ["7", "007"],
        [0, 1, 2, -1],
    ],
)
def test_labels_that_are_doubtful_together(labels):
    with pytest.raises(DoubtfulLabelsError):
        load(labels)


@pytest.mark.parametrize(
    "labels",
    [
        ["high grade", "low grade", "high risk", "low risk"],
        ["adenocarcinoma", "colon adenocarcinoma", "lung adenocarcinoma", "lung squamous"],
        ["mutated", "not mutated", "no tumor"],
        ["8140/3", "8260/3", "8140/2"],
        ["ER+/PR+", "ER+/PR-", "ER-/PR-"],
        ["Adenocarcinoma, NOS", "Carcinoma, NOS", "head and neck", "Parus sp."],
        ["腺癌", "鳞癌", "肺腺癌", "腺鳞癌"],
        ["a", "b", "amoeba", "a lamb"],
        [-1, 0, 1],
    ],
)
def test_ordinary_classes_are_not_doubted(labels):
    assert load(labels).target.tolist() == labels


def test_a_second_draft_keeps_the_codes_and_doubts_what_resembles_one():
    with pytest.raises(DoubtfulLabelsError, match="'NSCLC' and 'nsclc' look alike") as caught:
        load(["nsclc", "a"], codes={"NSCLC": "a; b"})
    assert caught.value.draft.classes.tolist() == ["?", "a", "a; b"]


@pytest.mark.parametrize("slip", ["ductal, lobular", "ductal or lobular", "Lobular", "unknown"])
def test_a_slip_in_the_codes_does_not_become_a_class(slip):
    labels, codes = ["IDC", "lobular", "NOS"], {"IDC": "ductal", "lobular": "lobular", "NOS": slip}
    with pytest.raises(ValueError, match=f"may be slips:\n- label '{slip}'"):
        load(labels, codes=codes)
    assert load(labels[:2], codes=codes).classes.tolist() == ["ductal", "lobular"]
    assert load(labels, codes=codes | {slip: slip}).target[2] == slip


def test_printed_sets_are_read():
    cells = ["{a,b}", "{a}", '{"choices": ["b", "c"]}']
    assert sets(load(cells)) == [{"a", "b"}, {"a"}, {"b", "c"}]


def test_only_the_bags_that_are_kept_give_classes_or_doubts(features):
    sheet = pd.DataFrame({"id": ["s00", "s01", "gone", "lost"], "label": [0, 1, "0 or 1", "rare"]})
    with pytest.warns(UserWarning, match="1 of the 3 bags"):
        cohort = load_bag_folder(features, sheet, codes={"rare": ""}, on_error="drop")
    assert (cohort.classes.tolist(), list(cohort.left_out)) == ([0, 1], ["lost"])


def test_labels_outside_the_classes_can_be_dropped():
    with pytest.warns(UserWarning, match="label 'c', outside the classes 'a', 'b'"):
        assert load([*"abc"], classes=[*"ab"], on_error="drop").ids.tolist() == ["0", "1"]
