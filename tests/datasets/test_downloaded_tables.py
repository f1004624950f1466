"""Tables as portals, databases and annotation tools export them."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from skmipl.datasets import load_bag_folder, load_cohort, read_splits

NAMES = ["adenoma", "mucosa", "stroma"]
LABELS = NAMES * 4
IDS = [f"s{n:02}" for n in range(12)]
PATIENTS = [f"AB-{n:02}" for n in range(12)]
SLIDES = pd.DataFrame({"slide_id": IDS, "case_id": PATIENTS})


def save(path, rows, separator=","):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("label", ["SUBTYPE", 1])
def test_comments_above_the_header(features, tmp_path, label):
    comments = ["#Patient Identifier", "Subtype"], ["#Who", "Subtype"], ["#STRING", "STRING"]
    rows = [*comments, ["PATIENT_ID", "SUBTYPE"], *zip(PATIENTS, LABELS, strict=True)]
    table = save(tmp_path / "clinical.txt", rows, "\t")
    cohort = load_bag_folder(features, SLIDES, clinical=table, label=label)
    assert cohort.target.tolist() == LABELS


def test_a_header_that_is_a_comment(features, tmp_path):
    rows = [["# saved today"], ["# id", "label"], *zip(IDS, LABELS, strict=True)]
    assert load_bag_folder(features, save(tmp_path / "t.csv", rows)).target.tolist() == LABELS


def test_repeated_rows_a_second_id_and_patients_without_slides(features):
    own = pd.DataFrame({"case_id": [f"0c1f{n}" for n in range(12)], "submitter_id": PATIENTS})
    others = pd.DataFrame({"case_id": ["x", "y"], "submitter_id": ["X", "Y"], "dx": ["'--", "z?"]})
    clinical = pd.concat(
        [own.assign(dx="'--"), own.assign(dx=LABELS), own.assign(dx=LABELS), others]
    )
    cohort = load_bag_folder(features, SLIDES, clinical=clinical, label="dx")
    assert (cohort.target.tolist(), cohort.classes.tolist()) == (LABELS, NAMES)
    with pytest.raises(ValueError, match="not in the clinical table's column 'case_id'"):
        load_bag_folder(
            features, SLIDES, clinical=clinical.drop(columns="submitter_id"), label="dx"
        )


def test_the_column_of_ids_is_the_one_that_names_the_files(features):
    sheet = pd.DataFrame({"task": "subtyping", "id": IDS, "label": LABELS})
    unusual = sheet.drop(columns="task").rename(columns={"id": "record"})
    for table in sheet, unusual, sheet.assign(slide=range(12)):
        assert load_bag_folder(features, table).ids.tolist() == IDS


def test_numbered_patients_are_not_joined_to_an_age(features):
    clinical = pd.DataFrame({"patient": PATIENTS, "age": range(12), "label": LABELS})
    with pytest.raises(ValueError, match="12 of the 12"):
        load_bag_folder(features, SLIDES.assign(case_id=range(12)), clinical=clinical)


def test_what_is_wrong_with_a_patient_holds_for_the_slides(features):
    clinical = pd.DataFrame(
        {"patient": [p.lower() for p in PATIENTS], "label": [None, *LABELS[1:]]}
    )
    with pytest.warns(UserWarning, match="id 's00': its label is missing in row 0 of the clinical"):
        cohort = load_bag_folder(
            features, SLIDES, clinical=clinical, codes={"stroma": ""}, on_error="drop"
        )
    assert (len(cohort.ids), list(cohort.left_out)) == (7, IDS[2::3])


def test_a_slide_with_two_labels_can_be_dropped(features):
    sheet = pd.DataFrame({"slide_id": [*IDS, IDS[0]], "label": [*LABELS, NAMES[1]]})
    with pytest.raises(ValueError, match=r"different labels in rows 0, 12\..*annotator="):
        load_bag_folder(features, sheet)
    with pytest.warns(UserWarning, match="id 's00'"):
        assert load_bag_folder(features, sheet, on_error="drop").ids.tolist() == IDS[1:]


def test_a_workbook_with_a_codebook_or_several_tables(features, tmp_path):
    patients = pd.DataFrame({"Barcode": PATIENTS, "Diagnosis": LABELS})
    codebook = pd.DataFrame({"Variable": list(patients), "Meaning": ["Who", "What"]})

    def load(pages, **options):
        with pd.ExcelWriter(path := tmp_path / "clinical.xlsx") as book:
            for name, page in pages.items():
                page.to_excel(book, sheet_name=name, index=False)
        return load_bag_folder(features, SLIDES, clinical=path, label="Diagnosis", **options)

    assert load({"Variables": codebook, "Patients": patients}).target.tolist() == LABELS
    reads = {"First": patients, "Second": patients.assign(Diagnosis=LABELS[::-1])}
    with pytest.raises(ValueError, match=r"sheets 'First', 'Second'.*sheet="):
        load(reads)
    assert load(reads, sheet="second").target.tolist() == LABELS[::-1]


def test_cells_that_are_merged_down_hold_for_each_row(features, tmp_path):
    page = (book := openpyxl.Workbook()).active
    page.append(["Registry"])
    page.append(["slide", "patient", "label", "site"])
    for number, name in enumerate(IDS[:5]):
        page.append([name, PATIENTS[number], LABELS[number], "York" * (number < 4)])
    for cells in "A1:D1", "B3:B4", "C3:C4", "B5:B7", "D3:D6", "F20:G30":
        page.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    cohort = load_bag_folder(features, tmp_path / "t.xlsx")
    assert cohort.groups.tolist() == [PATIENTS[0]] * 2 + [PATIENTS[2]] * 3
    assert cohort.target.tolist() == [LABELS[0], LABELS[0], *LABELS[2:5]]
    assert cohort.sites.tolist() == ["York"] * 4 + [""]


def test_formulas_without_results_are_named_if_their_column_is_used(features, tmp_path):
    SLIDES.assign(label=LABELS, site="=LEFT(B2, 2)").to_excel(path := tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match="column 'site' has formulas whose results were never"):
        load_bag_folder(features, path)
    assert load_bag_folder(features, path, site=None).target.tolist() == LABELS


def test_decimal_commas_do_not_hide_a_header_with_unusual_names(features, tmp_path):
    rows = [["Schnitt", "Befund", "Alter"], *([name, "NZK, NOS", "58,5"] for name in IDS)]
    with pytest.raises(ValueError, match="has the columns 'Schnitt', 'Befund', 'Alter'"):
        load_bag_folder(features, save(tmp_path / "t.csv", rows, ";"))


def test_records_with_several_slides_are_patients(features):
    sheet = pd.DataFrame({"record_id": range(12), "scan": IDS, "label": LABELS})
    assert load_bag_folder(features, sheet).groups is None  # they may only count the rows
    sheet = sheet.assign(record_id=sheet.record_id // 2, redcap_data_access_group=[*"abc"] * 4)
    cohort = load_bag_folder(features, sheet)
    assert (cohort.groups[:3].tolist(), cohort.sites[:3].tolist()) == ([*"001"], [*"abc"])
    assert load_bag_folder(features, sheet, group=None).groups is None


def test_no_option_is_offered_for_the_columns_of_corrections(features):
    cohort = load_bag_folder(features, SLIDES.assign(label=LABELS))
    with pytest.raises(ValueError, match=r"must be named id and label\. Its header has"):
        cohort.correct(pd.DataFrame({"id": ["s00"], "Diagnosis": ["stroma"]}))


def ticked(off, on, title="{}"):
    ticks = {title.format(n): [on if label == n else off for label in LABELS] for n in NAMES}
    return pd.DataFrame({"slide_id": IDS, **ticks, "form_complete": 2})


@pytest.mark.parametrize("marks", [(0, 1), ("Unchecked", "Checked"), ("No", "Yes"), (None, "X")])
def test_ticks(features, marks):
    assert load_bag_folder(features, ticked(*marks), label=NAMES).target.tolist() == LABELS
    with pytest.raises(ValueError, match="label=, which may list ticks such as the columns 'aden"):
        load_bag_folder(features, ticked(*marks))


@pytest.mark.parametrize("title", ["dx___{}", "Dx (choice={})"])
def test_the_boxes_of_one_field(features, title):
    sheet = ticked(0, 1, title)
    assert load_bag_folder(features, sheet).target.tolist() == LABELS
    cohort = load_bag_folder(features, sheet.assign(race___1=1), label="dx", codes={"mucosa": "m"})
    assert cohort.target[:3].tolist() == ["adenoma", "m", "stroma"]


def test_a_column_without_a_tick_is_a_class_only_if_it_was_listed(features):
    sheet = ticked(0, 1).drop(columns="form_complete").assign(other=0)
    assert load_bag_folder(features, sheet).classes.tolist() == NAMES
    assert load_bag_folder(features, sheet, label=["other", *NAMES]).classes[0] == "other"


def test_minus_one_is_absent_only_where_there_is_no_zero(features):
    options = {"label": NAMES, "multi_label": True}
    assert (
        load_bag_folder(features, ticked(-1, 1), **options).y == np.tile(np.eye(3), (4, 1))
    ).all()
    with pytest.raises(ValueError, match="'stroma' is neither 0 nor 1"):
        load_bag_folder(features, ticked(0, 1).assign(stroma=-1), **options)


def test_several_columns_of_labels(features):
    sheet = pd.DataFrame({"id": IDS, "first": LABELS, "second": ["[]", "['gland']", "'--"] * 4})
    for multi_label in False, True:
        cohort = load_bag_folder(
            features, sheet, label=["first", "second"], multi_label=multi_label
        )
        found = [cohort.classes[row > 0].tolist() for row in cohort.y[:3]]
        assert found == [["adenoma"], ["gland", "mucosa"], ["stroma"]]


def test_positions_as_a_command_line_spells_them(features, tmp_path):
    table = save(tmp_path / "sheet.csv", zip(IDS, LABELS, strict=True))
    cohort = load_cohort(features, table, bag_id="0", label=["1"])
    assert (cohort.target.tolist(), cohort.name) == (LABELS, "sheet")
    with pytest.raises(ValueError, match="bag_id= and label= both name column 0"):
        load_cohort(features, table, bag_id="0", label="0", header=False)


def test_label_studio(features, tmp_path):
    def answer(who, *choices, **more):
        result = [{"from_name": "dx", "value": {"choices": choices}}, {"value": {"x": 1}}]
        return {"completed_by": who, "result": result, **more}

    tasks = [
        {"id": n, "data": {"image": f"/data/upload/1/8f3a2c1d-{name}.png"}, "annotations": answers}
        for n, name in enumerate(IDS[:2])
        for answers in [
            [answer(1, NAMES[n]), answer({"id": 2}, *NAMES[:2]), answer(3, "x", was_cancelled=True)]
        ]
    ]
    short = [
        {"image": "s00.png", "dx": {"choices": NAMES[:2]}},
        {"image": "s01.png", "dx": "mucosa"},
    ]
    for records, counts in (tasks, [[1.5, 0.5], [0.5, 1.5]]), (short, [[1, 1], [0, 1]]):
        (path := tmp_path / "export.json").write_text(json.dumps(records))
        cohort = load_cohort(features, path, label="dx")
        assert (cohort.votes.counts() if cohort.votes else cohort.y).tolist() == counts
    path.write_text('{"a": 1}')
    with pytest.raises(ValueError, match="no JSON list of records"):
        load_cohort(features, path)


def test_one_call_takes_a_folder_or_a_table(features):
    assert load_cohort(features, None).kind is None
    cells = pd.DataFrame({"id": IDS, "label": LABELS, "x": 1.0})
    assert load_cohort(cells, key="features").target.tolist() == LABELS
    with pytest.raises(FileNotFoundError, match="no folder or table 'nowhere'"):
        load_cohort("nowhere")
    with pytest.raises(ValueError, match="needs a table of slides"):
        load_cohort(features, None, clinical=SLIDES)


def test_the_breast_study_as_it_is_published(real_data):
    tables = real_data / "slides" / "tables"
    sheet = pd.read_csv(tables / "tcga_brca_subset.csv.zip", compression="zip")
    sheet = sheet[sheet.oncotree_code.isin(["IDC", "ILC"])]
    cells = pd.DataFrame({"slide_id": sheet.slide_id.str.removesuffix(".svs"), "x": 0.5})
    others = pd.read_csv(tables / "tcga_brca_subset.csv.zip").oncotree_code.unique()
    codes = {code: "" for code in others if code not in ("IDC", "ILC")}
    cohort = load_cohort(
        cells, tables / "tcga_brca_subset.csv.zip", label="oncotree_code", codes=codes
    )
    assert cohort.ids.tolist() == sheet.slide_id.tolist()
    assert np.unique(cohort.target, return_counts=True)[1].tolist() == [726, 149]
    splits = read_splits(tables / "brca_splits", cohort)
    assert splits.names == ["splits_0", "splits_1", "splits_2"]
    assert min(splits.withheld) > 0
    assert not any({*cohort.groups[train]} & {*cohort.groups[test]} for train, test in splits)
