import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skmipl.datasets import load_arff, load_bag_table, load_mat

CLEAN = "bag,label,x,y\n007,é; b,0.5,1\nNA,b,-2.25,2\n007,b;é,1500.125,3\n"
FRAME = pd.DataFrame(
    {"bag": ["007", "NA", "007"], "label": ["é; b", "b", "b;é"], "x": [0.5, -2.25, 1500.125]}
).assign(y=[1, 2, 3])
EUROPEAN = FRAME.to_csv(index=False, sep=";", decimal=",")


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, *columns, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_bag_table(path, *columns, **options)

    return write_and_load


def assert_clean(bags):
    assert [bag.tolist() for bag in bags.data] == [[[0.5, 1], [1500.125, 3]], [[-2.25, 2]]]
    assert (bags.ids.tolist(), bags.classes.tolist()) == (["007", "NA"], ["b", "é"])
    assert (bags.candidates.tolist(), bags.target) == ([[1, 1], [1, 0]], None)


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands": EUROPEAN.replace("1500", "1.500"),
    "typographic": EUROPEAN.replace("1500", "1\xa0500").replace("-", "\N{MINUS SIGN}"),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Features, second run\nbag\n\n" + CLEAN,
    "padded title": "Features;;;\n;;;\n" + EUROPEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "upper case": CLEAN.replace("bag,label", "BAG,Label"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below": CLEAN.replace("\n", ",\n").replace("y,", "y"),
    "saved index": FRAME.to_csv(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16")},
    "light bz2": bz2.compress(CLEAN.encode(), 1),
    **{module.__name__: module.compress(CLEAN.encode()) for module in (gzip, bz2, lzma)},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it(load, form):
    assert_clean(bags := load(FORMS[form]))
    assert bags.feature_names.tolist() == bags.data.feature_names.tolist() == ["x", "y"]
    if form != "saved index":
        assert_clean(load(FORMS[form], 0, 1))


def test_frames_workbooks_parquet_and_archives(tmp_path):
    assert_clean(load_bag_table(FRAME))
    assert_clean(load_bag_table(FRAME.set_index("bag")))
    assert_clean(load_bag_table(FRAME.assign(label=[["é", "b"], ["b"], {"b", "é"}])))
    FRAME.to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About", index=False)
        FRAME.to_excel(book, startrow=2, startcol=1, index=False)
    with zipfile.ZipFile(tmp_path / "a.csv.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
    for path in list(tmp_path.iterdir()):
        assert_clean(load_bag_table(path))
        with pytest.raises(ValueError, match=r"limit of 10\..*max_bytes"):
            load_bag_table(path, max_bytes=10)
        path.write_bytes(path.read_bytes()[:-30])
        with pytest.raises(ValueError, match=rf"{path.name}: it is truncated"):
            load_bag_table(path)
    assert FRAME.dtypes["y"] == np.int64


@given(st.lists(st.integers(0, 5), min_size=1))
def test_rows_join_their_bag_in_order(owners):
    table = pd.DataFrame({"bag": owners, "label": np.mod(owners, 2), "row": range(len(owners))})
    bags = load_bag_table(table)
    assert bags.ids.tolist() == [str(owner) for owner in dict.fromkeys(owners)]
    for name, bag, label in zip(bags.ids, bags.data, bags.target, strict=True):
        assert_array_equal(bag[:, 0], np.flatnonzero(np.equal(owners, int(name))))
        assert label == int(name) % 2


def test_ids_stay_text_where_pandas_reads_them_in_pieces(load):
    bags = load("bag,label,x\nfirst,u,1\n" + "007,u,2\n" * 600_000)
    assert (bags.ids.tolist(), bags.data.sizes.tolist()) == (["first", "007"], [1, 600_000])


def test_columns_by_position_without_a_header(load):
    text = "1,m1,note,0.5,7\n0,m2,note,1.5,8\n"
    for form in text, text.replace(",", "  "), "A title\n" + text:
        bags = load(form, bag_id=1, label=0, features=slice(3, None))
        assert (bags.data.pack().tolist(), bags.target.tolist()) == ([[0.5, 7], [1.5, 8]], [1, 0])
    assert load("a,b,0,1\nm,x,5,6\n", 0, 1, header=True).data.pack().tolist() == [[5, 6]]


def test_zero_and_false_are_classes(load):
    text = "bag,label,x\na,0,1\nb,1.0,1\nc,0;1,1\n"
    assert load(text).candidates.tolist() == [[1, 0], [0, 1], [1, 1]]
    assert load(text, classes=[2, 1, 0]).candidates.tolist() == [[0, 0, 1], [0, 1, 0], [0, 1, 1]]
    assert load("bag,label,x\na,0,1\nb,FALSE,1\n").classes.tolist() == ["0", "FALSE"]
    bags = load("bag,label,x\na,na,1\nb,Cl,1\nc,CL,1\n", classes=["Na", "Cl"])
    assert bags.target.tolist() == ["Na", "Cl", "Cl"]
    with pytest.raises(
        ValueError, match="'c': it has the label '1', outside the classes 0, 2 in row 4"
    ):
        load("bag,label,x\na,0,1\nb,2,1\nc,0;1,1\n", classes=[0, 2])
    with pytest.raises(ValueError, match="column 'v' is neither 0 nor 1 in row 2"):
        load("bag,u,v,x\na,1,2,1\nb,0,1,1", label=["u", "v"])
    with pytest.raises(ValueError, match="separator="):
        load("bag,label,x\na,u|v,1\nb,u,1\nc,v,1\n")


def test_labels_from_a_second_table(tmp_path):
    features = FRAME.drop(columns="label")
    (tmp_path / "cells.csv").write_text("Patient,Bag,Label\n1,NA,b\n2,007,b; é\n", "utf-8")
    assert_clean(bags := load_bag_table(features, labels=tmp_path / "cells.csv"))
    assert bags.groups.tolist() == ["2", "1"]
    ticks = pd.DataFrame({"name": ["NA", "007"], "b": [1, 1], "é": [False, True]})
    assert_clean(load_bag_table(features, 0, labels=ticks))
    assert_clean(
        load_bag_table(features.merge(ticks.rename(columns={"name": "bag"})), label=["b", "é"])
    )
    ticks.loc[0, "name"] = "other"
    with pytest.raises(ValueError, match=r"(?s)'NA': the labels have no row.*'other'"):
        load_bag_table(features, labels=ticks)
    with pytest.warns(UserWarning, match="dropped"):
        bags = load_bag_table(features, labels=ticks, on_error="drop")
    assert (bags.ids.tolist(), bags.data.sizes.tolist()) == (["007"], [2])
    repeated = ticks.replace("other", "NA").iloc[[0, 1, 1]]
    assert_clean(load_bag_table(features, labels=repeated))
    donors = features.assign(donor=[5, 6, 5], b=1, label=0)
    with pytest.warns(UserWarning, match="0/1 column 'b' may mark a class"):
        bags = load_bag_table(donors, labels=ticks.replace("other", "NA"), group="donor")
    assert_clean(bags)
    assert bags.groups.tolist() == ["5", "6"]


def test_ids_labels_and_saved_indices_do_not_become_features(tmp_path):
    table = FRAME.assign(label=[0, 1, 0], patient=7)
    table.to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    table.reset_index(names="Unnamed: 0").to_csv(tmp_path / "twice.csv")
    for source in table, table.set_index("bag", append=True), *tmp_path.iterdir():
        assert load_bag_table(source, label=None, group=None).feature_names.tolist() == ["x", "y"]
    assert load_bag_table(FRAME.rename(columns={"label": "case"}), label="case").groups is None
    assert_clean(load_bag_table(FRAME.assign(label=[("é", "b"), ("b",), frozenset("bé")])))
    assert_clean(load_bag_table(FRAME.assign(y=pd.arrays.SparseArray([1.0, 2, 3]))))


@pytest.mark.parametrize(
    "text",
    [
        "s1,control,1\ns2,case,2\ns3,control,3\n",
        "s1,0;1,1\ns2,1,2\ns3,0,3\n",
        "s1,0; 1,1\ns2,1; 2,2\ns3,0; 2,3\n",
        '"Cohort A\n2024",,\r\nslide,label,"area\n(um2)"\r\ns1,a,1\r\ns2,b,2\r\ns3,a,3',
    ],
)
def test_no_row_is_lost_as_a_header(load, text):
    assert load(text, 0, 1).ids.tolist() == ["s1", "s2", "s3"]


@pytest.mark.parametrize(
    "text",
    [
        "mol,act,400,410\na,1,1,2\nb,0,3,4\n",
        "mol,act,400\na,u,1\nb,v,3\nc,u,4\n",
        "0,1,2\n5,1,0.5\n6,0,0.7\n",
        "a,b,0,1,2,3\nm,x,5,6,7,8\n",
    ],
)
def test_a_doubtful_first_row_needs_the_header_option(load, text):
    with pytest.raises(ValueError, match="header=True"):
        load(text, 0, 1)
    assert len(load(text, 0, 1, header=True).ids) == text.count("\n") - 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("bag,label,x\n", "no rows"),
        ("name,label,x\na,u,1\n", "pass bag_id=. Its header has the columns 'name', 'label', 'x'"),
        ("1,2,0.5\n1,2,0.7\n", "no header, so give positions"),
        ("bag,label,x\na,u,1\n\nb,v,2\na,v,3\n", "'a': it has different labels in rows 2, 5"),
        ("bag,label,case,x\na,u,p,1\na,u,q,2\n", "different groups in rows 2, 3"),
        ("Title\nbag,label,x\na,u,1\nb,v,high\n", "column 'x' has text, such as 'high', in row 4"),
        ("bag,label,x\na,u,1\nb, ,2\nc,N/A,2\n", "label is missing in rows 3, 4"),
        (
            "bag,label,x\na,u,1\nb,#VALUE!,2\nc,'--,2\nd,u; ?,3\n",
            "label is missing in rows 3, 4, 5",
        ),
        ("bag,label,x\na,,1\nb,u,1", "missing in row 2.*on_error='drop'"),
        ("bag,label,case,x\na,u,[Not Available],1\n", "has no group in row 2. group=None"),
        ("bag,label,x\nS1,u,1\ns1,u,2\ns2,v,2", "'S1', 's1': another id differs from it only"),
        ("bag,label,x\n#N/A,u,1\ns1,u,1\n#N/A,u,2", "spreadsheet's error in rows 2, 4"),
        ("bag,label,x\n".encode("utf-16-le"), "null bytes.*encoding="),
        ("2 1\n0:0:1 1:2\n", "declares 2 rows of index:value, and holds 1"),
        ("0:0:1 1:2\n1:0 1:2\n", "expected instance:bag:label index:value in row 2"),
        ("0:0:1 1:2\n1:0:1 1:x\n", "pairs are malformed"),
        ("bag,label,x\na,u,1\n,u,2\n", "no id in row 3"),
        ("bag;label;x\na;u;1,234\n", "'1,234' in row 2.*decimal="),
        ("bag;label;x;y\na;u;1,5;0.5\n", "'1,5' in row 2.*decimal="),
        ("bag;label;x\na;u; v;1\n", "row 2 has 4 cells"),
        ("bag,label,x\n" + "a,u,1\n" * 50 + "a,u,1,2\n", "line 52, saw 4"),
        ("bag,label,label,x\na,u,v,1\n", "2 columns named 'label'"),
        ("bag,label\na,u\n", "no column of features"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "truncated"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_is_named_by_its_row(load, text, message):
    with pytest.raises(ValueError, match=rf"(?s)table\.csv.*{message}"):
        load(text)


def test_doubt_is_settled_by_an_option_and_blank_features_draw_a_warning(load):
    text = "bag;label;x\na;u;1,234\n"
    assert [load(text, decimal=mark).data[0].item() for mark in ",."] == [1.234, 1234]
    assert load("bag;label;x;y\na;u;0,5;2.000\n").data[0].tolist() == [[0.5, 2000]]
    mixed = pd.DataFrame({"bag": 0, "label": 0, "x": [1.234, "0,5"]})
    assert load_bag_table(mixed).data[0].tolist() == [[1.234], [0.5]]
    with pytest.warns(UserWarning, match="blank in rows 2, 3"):
        assert np.isnan(load("bag,label,x,y\na,u,NA,1\na,u,2").data[0]).sum() == 2


def labelled(labels, **more):
    return pd.DataFrame({"bag": range(len(labels)), "label": labels, "x": 0.5} | more)


def test_features_named_like_classes_stay():
    table = pd.DataFrame({"bag": ["a", "b"], "CD4": [0.5, 2.5], "CD8": [3.5, 0.0]})
    words = pd.DataFrame({"bag": ["a", "b"], "label": ["CD4", "CD8"]})
    ticks = pd.DataFrame({"bag": ["a", "b"], "CD4": [1, 0], "CD8": [0, 1]})
    for labels, label in (words, "auto"), (ticks, "auto"), (ticks, ["CD4", "CD8"]):
        bags = load_bag_table(table, label=label, labels=labels)
        assert bags.data.pack().tolist() == [[0.5, 3.5], [2.5, 0]]
    asked = load_bag_table(ticks, labels=words, features=["cd8", "CD4"])
    assert asked.feature_names.tolist() == ["CD8", "CD4"]
    assert asked.data.pack().tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["a b; é", "a\xa0b", "a  b;e\u0301"], ";"),
        (["['a b', 'é']", "['a b']", "{'é', 'a b'}"], ";"),
        (["['a b' 'é']", '["a b"]', "('a b', 'é')"], ","),
    ],
)
def test_spellings_and_printed_lists_give_the_classes_that_are_meant(load, cells, separator):
    bags = load(labelled(cells).to_csv(index=False), separator=separator)
    assert bags.classes.tolist() == ["a b", "é"]
    assert bags.candidates.tolist() == [[1, 1], [1, 0], [1, 1]]


@pytest.mark.parametrize("column", ["patient", "PatientID", "Subject No", "patient.id"])
def test_a_patient_is_one_group_however_it_is_spelt(column):
    spellings = {column: ["P 1", "P\xa01", "p-1", "P1", "007", "7", "P 11"]}
    bags = load_bag_table(labelled([0, 1] * 3 + [0], **spellings))
    assert bags.groups.tolist() == ["P 1"] * 4 + ["007"] * 2 + ["P 11"]
    assert bags.feature_names.tolist() == ["x"]


@pytest.mark.parametrize("form", ["column", "ticks", "second table"])
def test_bags_with_a_blank_label_can_be_dropped(form):
    table = pd.DataFrame({"bag": [*"abbc"], "case": ["p", None, None, "q"], "x": [1, 2, 3, 4]})
    if form == "column":
        table, options = table.assign(label=["u", "u", "NA", "v"]), {}
    elif form == "ticks":
        table, options = table.assign(u=[1, None, 0, 0], v=[0, None, 0, 1]), {"label": ["u", "v"]}
    else:
        labels = pd.DataFrame({"bag": [*"cba"], "label": ["v", None, "u"], "case": [*"q?p"]})
        table, options = table.drop(columns="case"), {"labels": labels}
    with pytest.warns(UserWarning, match="id 'b': its label is missing"):
        bags = load_bag_table(table, on_error="drop", **options)
    assert (bags.ids.tolist(), list(bags.dropped)) == (["a", "c"], ["b"])
    assert (bags.target.tolist(), bags.groups.tolist()) == (["u", "v"], ["p", "q"])
    assert bags.data.pack().tolist() == [[1], [4]]


def test_errors_stay_short_however_much_they_concern():
    names = [f"{n:0300}" for n in range(500)]
    table = pd.DataFrame({"bag": names, "x": 0.5})
    with pytest.raises(ValueError, match="501 of the 501") as unmatched:
        load_bag_table(table, labels=labelled(["u"]).assign(bag="other"))
    with pytest.raises(ValueError, match="pass bag_id=") as unnamed:
        load_bag_table(pd.DataFrame(np.ones((1, 500)), columns=names))
    with pytest.raises(ValueError, match=r"has text.*features=") as wordy:
        load_bag_table(labelled(["u"], y="word " * 2000))
    assert max(len(str(caught.value)) for caught in (unmatched, unnamed, wordy)) < 2000


def test_polars():
    polars = pytest.importorskip("polars")
    table = polars.DataFrame(FRAME.to_dict("list"))
    assert_clean(load_bag_table(table))
    assert_clean(load_bag_table(table.with_columns(polars.col("label").str.split(";"))))
    assert_clean(load_bag_table(table.drop("label"), labels=table[:2, :2]))
    with pytest.raises(TypeError, match=r"pandas or polars DataFrame.*LazyFrame"):
        load_bag_table(table.lazy())


@pytest.mark.parametrize("start", ["", "3 3\n", "# a note\n"])
def test_rows_of_instance_bag_and_label(load, start):
    text = start + "0:07:+1 1:0.5 3:2\n1:8:-1\n2:07:1 2:-1 # a note\n"
    for content in text, gzip.compress(text.encode()):
        bags = load(content)
        assert [bag.tolist() for bag in bags.data] == [[[0.5, 0, 2], [0, -1, 0]], [[0, 0, 0]]]
        assert (bags.ids.tolist(), bags.target.tolist()) == (["07", "8"], [1, -1])


def test_real_rows_of_instance_bag_and_label(real_data):
    fox = load_bag_table(real_data / "mil" / "fox.svm.gz")
    assert (len(fox.data), fox.data.pack().shape, sum(fox.target == 1)) == (200, (1320, 230), 100)


def test_musk1_is_the_same_in_every_format(real_data):
    table = load_bag_table(real_data / "mil" / "musk1.csv", bag_id=1, label=0)
    assert (len(table.data), table.data.pack().shape, table.target.sum()) == (92, (476, 166), 47)
    others = [
        load_arff(real_data / "mil" / "musk1.arff"),
        load_mat(real_data / "mil" / "musk1_prtools.mat"),
        load_bag_table(real_data / "mil" / "musk1.data", 0, -1, features=slice(2, -1)),
    ]
    for other in others:
        assert_array_equal(other.data.sizes, table.data.sizes)
        assert_array_equal(other.data.pack(), table.data.pack())
        assert_array_equal(other.target, table.target)


def test_a_feature_may_be_called_auto():
    table = pd.DataFrame({"id": [1, 2], "label": ["a", "b"], "auto": [3, 4], "bus": [5, 6]})
    assert load_bag_table(table).feature_names.tolist() == ["auto", "bus"]


def with_a_column(values):
    bags, rng = np.arange(40).repeat(3), np.random.default_rng(0)
    table = pd.DataFrame({"bag": bags, "label": bags // 20, "x": rng.random(120)})
    return table.assign(extra=np.asarray(values)[bags])


@pytest.mark.parametrize("values", [np.arange(40) // 20 + 1, np.arange(40)], ids=["code", "count"])
def test_a_column_that_tells_the_label_is_refused_unless_it_is_asked_for(values):
    with pytest.raises(ValueError, match=r"column 'extra', which tells its label.*features="):
        load_bag_table(with_a_column(values))
    assert load_bag_table(with_a_column(values), features=["x", "extra"]).data[0].shape == (3, 2)


def test_a_covariate_of_the_bag_stays_a_feature():
    with pytest.warns(UserWarning, match="one value in the feature 'extra'"):
        assert load_bag_table(with_a_column(np.arange(40) % 5)).data[0].shape == (3, 2)


def test_a_bag_with_a_blank_feature_is_dropped_unless_an_imputer_waits():
    table = labelled([0, 1, 1], x=[1, np.nan, 2])
    with pytest.warns(UserWarning, match="id '1': its features hold NaN"):
        assert load_bag_table(table, on_error="drop").ids.tolist() == ["0", "2"]
    assert len(load_bag_table(table, on_error="drop", allow_nan=True).ids) == 3


def test_a_feature_may_be_called_site():
    table = pd.DataFrame({"bag": [*"aabb"], "label": [*"uuvv"], "Site": [1, 2, 1, 2], "x": 0.5})
    assert load_bag_table(table).data[0].tolist() == [[1, 0.5], [2, 0.5]]
    table["Site"] = [1, 1, 2, 2]
    assert load_bag_table(table).sites.tolist() == ["1", "2"]
    assert load_bag_table(table, features=["site"]).data[1].tolist() == [[2], [2]]


def test_ids_are_spelt_as_in_the_table_of_labels():
    cells = pd.DataFrame({"bag": ["s2", "s1", "s3", "S3.svs"], "x": [2, 1, 3, 4]})
    sheet = pd.DataFrame({"bag": ["S1.svs", "s2.svs", "s3"], "label": [*"aba"]})
    with pytest.warns(UserWarning, match="'s3', 'S3.svs': several ids stand for one row"):
        bags = load_bag_table(cells, labels=sheet, on_error="drop")
    assert bags.ids.tolist() == bags.data.ids.tolist() == ["s2.svs", "S1.svs"]
    assert bags.target.tolist() == ["b", "a"]


def test_a_table_of_instances_joins_its_patients():
    cells = pd.DataFrame({"slide": [*"abbc"], "patient": [*"qppq"], "x": [1, 2, 3, 4]})
    clinical = pd.DataFrame({"patient": [*"pq"], "label": [*"uv"], "site": [*"hi"], "age": [7, 8]})
    bags = load_bag_table(cells, clinical=clinical, by_group=True)
    assert [bag.ravel().tolist() for bag in bags.data] == [[1, 4], [2, 3]]
    assert (bags.data.ids.tolist(), bags.target.tolist()) == (["q", "p"], ["v", "u"])
    assert (bags.sites.tolist(), bags.table.age.tolist(), bags.unit) == (
        [*"ih"],
        [*"87"],
        "patient",
    )
