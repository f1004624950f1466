import os
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import quick, small_bags, write_bag, write_folder
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmipl import ELIMIPLClassifier, InstanceTransformer
from skmipl.datasets import load_bag_folder
from skmipl.inspection import EvidenceDisplay

X, S, _ = small_bags(sizes=[6] * 6)
BAG = np.arange(24, dtype=np.float32).reshape(6, 4)
GRID = np.array([[x, y] for y in range(2) for x in range(3)])


def labels(*ids):
    return pd.DataFrame({"slide": ids, "label": "a"})


def test_a_clam_folder(tmp_path):
    write_folder(tmp_path / "h5_files", X, S)
    write_folder(tmp_path / "pt_files", [-bag for bag in X], S, ".pt")
    (tmp_path / "h5_files" / "labels.csv").rename(tmp_path / "Labels.CSV")
    slides = load_bag_folder(tmp_path)
    assert_array_equal(slides.data.pack(), np.concatenate(X))
    assert_array_equal(slides.candidates, S)
    assert slides.ids[:2].tolist() == ["000", "001"]
    assert slides.groups[:3].tolist() == ["p0", "p0", "p1"]
    assert (slides.classes.tolist(), slides.target, slides.dropped) == ([0, 1, 2], None, {})
    unlabelled = load_bag_folder(tmp_path, None, suffix=".pt")
    assert unlabelled.candidates is None
    assert_array_equal(unlabelled.data[5], -X[5])


def test_label_sheets_by_position_or_of_one_column(tmp_path):
    write_folder(tmp_path / "h5_files", X, S)
    np.save(tmp_path / "splits.npy", np.arange(3))
    sheet = tmp_path / "labels.csv"
    sheet.write_text("name,dx\n000.h5,case\n001,control\n002,case\n003,control")
    with pytest.raises(ValueError, match="columns 'name', 'dx'"):
        load_bag_folder(tmp_path)
    with pytest.raises(ValueError, match="header=True"):
        load_bag_folder(tmp_path, bag_id=0, label=1)
    assert len(load_bag_folder(tmp_path, bag_id=0, label=1, header=True).ids) == 4
    sheet.write_text("000,NA\n001,1\n002,0")
    with pytest.raises(ValueError, match="label is missing in row 1"):
        load_bag_folder(tmp_path, bag_id=0, label=1)
    write_bag(tmp_path / "h5_files" / "slide 1.h5", X[0])
    sheet.write_text("slide_id\nslide 1")
    assert load_bag_folder(tmp_path, label=None).ids.tolist() == ["slide 1"]


def test_a_trident_folder(tmp_path):
    write_folder(tmp_path / "20x" / "features_uni", [b.astype("f2") for b in X], S)
    write_folder(tmp_path / "20x" / "slide_features_titan", [bag[0] for bag in X], S)
    (tmp_path / "labels.tsv").write_text("slide_id\tgrade\n001.svs\thigh\n000\tlow\n")
    slides = load_bag_folder(tmp_path, "labels.tsv", label="Grade")
    assert (slides.data.dtype, slides.target.tolist()) == (np.float16, ["high", "low"])
    assert_array_equal(slides.data[0], X[1].astype("f2"))
    with pytest.raises(ValueError, match=r"one vector of shape \(4,\)"):
        load_bag_folder(tmp_path / "20x" / "slide_features_titan")
    write_folder(tmp_path / "20x" / "features_other", X, S)
    with pytest.raises(ValueError, match=r"features_other.*features_uni.*Pass one"):
        load_bag_folder(tmp_path, None)


def test_every_format_gives_the_same_bag(tmp_path):
    for index, suffix in enumerate([".h5", ".pt", ".npy", ".npz"]):
        write_bag(tmp_path / f"{index}{suffix}", BAG)
    torch.save(BAG, tmp_path / "array.pt")
    torch.save({"features": torch.tensor(BAG).bfloat16(), "name": "x"}, tmp_path / "dict.PT")
    torch.save(torch.tensor(BAG), tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    np.savez_compressed(tmp_path / "packed.npz", other=GRID, features=BAG)
    np.savez(tmp_path / "second.npz", other=GRID, features=BAG)
    np.save(tmp_path / "columns.npy", np.asfortranarray(BAG.astype(">f4")))
    (tmp_path / "._0.h5").write_text("left by macOS")
    bags = load_bag_folder(tmp_path, None).data
    assert_array_equal(np.concatenate(list(bags.chunks(4))), np.tile(BAG, (10, 1)))
    assert bags.dtype == np.float32


def test_all_faulty_files_are_named_at_once_and_dropping_keeps_labels_aligned(tmp_path):
    bags, sets, _ = small_bags()
    write_folder(tmp_path, bags, sets)
    for index in 0, 7, 8, 9:
        (tmp_path / f"{index:03}.h5").unlink()
    write_bag(tmp_path / "002.h5", np.empty((0, 4)))
    write_bag(tmp_path / "003.h5", np.empty(0))
    write_bag(tmp_path / "004.h5", np.ones((2, 5)))
    (tmp_path / "005.h5").write_bytes(b"")
    for name in "006.h5", "007.npy", "008.pt", "009.npz":
        write_bag(tmp_path / name, np.ones((50, 4)))
        os.truncate(tmp_path / name, (tmp_path / name).stat().st_size - 200)
    with pytest.raises(ValueError, match="9 of the 12 bags") as error:
        load_bag_folder(tmp_path)
    with pytest.warns(UserWarning, match="dropped"):
        slides = load_bag_folder(tmp_path, on_error="drop")
    causes = {0: "no such file", 2: "no instances", 3: "no instances", 4: "shape (5,)", 5: "empty"}
    for index, cause in (causes | dict.fromkeys([6, 7, 8, 9], "truncated")).items():
        assert f"'{index:03}'" in str(error.value)
        assert cause in slides.dropped[f"{index:03}"]
    assert slides.ids.tolist() == ["001", "010", "011"]
    assert slides.groups.tolist() == ["p0", "p5", "p5"]
    assert_array_equal(slides.candidates, sets[[1, 10, 11]])
    assert_array_equal(slides.data[1], bags[10])


def test_a_missing_key_lists_those_present_and_two_files_need_a_choice(tmp_path):
    np.savez(tmp_path / "a.npz", feats=BAG, coords=GRID)
    with pytest.raises(ValueError, match=r"no array 'features', only \['feats', 'coords'\]"):
        load_bag_folder(tmp_path, None)
    assert_array_equal(load_bag_folder(tmp_path, None, key="feats").data[0], BAG)
    with pytest.raises(ValueError, match="several ids stand for"):
        load_bag_folder(tmp_path, labels("a", "A"), key="feats")
    np.save(tmp_path / "a.npy", BAG)
    with pytest.raises(ValueError, match="several files"):
        load_bag_folder(tmp_path, None)
    with pytest.raises(FileNotFoundError, match=r"labels\.csv"):
        load_bag_folder(tmp_path)


class Marker:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_nothing_is_unpickled(tmp_path):
    objects = np.array([[Marker(tmp_path / "ran")]])
    torch.save(objects[0, 0], tmp_path / "a.pt")
    torch.save(objects, tmp_path / "b.pt")
    np.save(tmp_path / "c.npy", objects)
    np.savez_compressed(tmp_path / "d.npz", objects)
    with pytest.raises(ValueError, match="4 of the 4 bags"):
        load_bag_folder(tmp_path, None)
    assert not (tmp_path / "ran").exists()


def test_nothing_leads_out_of_the_folder(tmp_path):
    write_bag(outside := tmp_path / "outside.h5", BAG)
    (folder := tmp_path / "folder").mkdir()
    with h5py.File(folder / "link.h5", "w") as file:
        file["features"] = h5py.ExternalLink(outside, "features")
    with h5py.File(folder / "raw.h5", "w") as file:
        file.create_dataset("features", (6, 4), "f4", external=[(outside, 0, 96)])
    with pytest.raises(ValueError, match=r"(?s)4 of the 4.*no such file.*another file"):
        load_bag_folder(folder, labels("../outside", str(tmp_path / "outside"), "link", "raw"))


def test_an_absurd_size_is_refused_against_a_limit_that_can_be_raised(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", (10**10, 1024), "f4", chunks=(1, 1024))
    torch.save(torch.zeros(1, 1024).expand(10**10, -1), tmp_path / "b.pt")
    with pytest.raises(ValueError, match=r"'a', 'b': .*limit of 4,294,967,296.*max_bytes"):
        load_bag_folder(tmp_path, None)
    assert load_bag_folder(tmp_path, None, max_bytes=np.inf).data.n_instances == 2 * 10**10


@pytest.mark.parametrize(
    ("step", "attributes"),
    [
        (256, {"patch_size": 256, "patch_size_level0": 256}),
        (512, {"patch_size": 256, "patch_size_level0": 512}),
        (448, {}),
        (512, {"patch_size": 256, "patch_level": 1}),
    ],
)
def test_tiles_abut(tmp_path, step, attributes):
    write_bag(tmp_path / "a.h5", BAG, step * GRID, **attributes)
    (regions,) = load_bag_folder(tmp_path, None).data.regions
    assert_array_equal(
        regions.paint(range(6), step // 2), np.kron([[0, 1, 2], [3, 4, 5]], np.ones((2, 2)))
    )


def test_slideflow_records_centres(tmp_path):
    write_bag(tmp_path / "a.pt", BAG)
    np.savez(tmp_path / "a.index.npz", 100 * GRID + 50)
    bags = load_bag_folder(tmp_path, None).data
    assert bags.regions[0].boxes[1].tolist() == [0, 100, 100, 200]
    assert bags.with_regions(None).regions is None
    np.savez(tmp_path / "a.index.npz", GRID[:5])
    with pytest.raises(ValueError, match=r"coordinates .* for 6 tiles"):
        _ = bags.regions


def second_box(folder, **options):
    return load_bag_folder(folder, None, **options).data.regions[0].boxes[1].tolist()


def test_slideflow_indexes_in_other_forms_are_positions_and_no_bags(tmp_path):
    write_bag(tmp_path / "a.pt", BAG)
    np.save(tmp_path / "a.index.npy", 10 * GRID + 5)
    assert load_bag_folder(tmp_path, None).ids.tolist() == ["a"]
    assert second_box(tmp_path) == [0, 10, 10, 20]
    np.savez(tmp_path / "a.index.npz", 999 * GRID, locations=20 * GRID + 10)
    assert second_box(tmp_path) == [0, 20, 20, 40]


def test_overlapping_tiles_keep_their_recorded_size(tmp_path):
    write_bag(tmp_path / "a.h5", BAG, 100 * GRID, patch_size=300, patch_level=0)
    assert second_box(tmp_path) == [0, 100, 300, 400]


def test_stamp_records_micrometres(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(feats=BAG, coords=128.0 * GRID)
        file.attrs.update(unit=np.bytes_("um"), tile_size_um=128.0, tile_size_px=224)
    assert second_box(tmp_path, key="feats") == [0, 224, 224, 448]


def test_trident_keeps_the_positions_of_pt_files_apart(tmp_path):
    for name in "features_uni", "patches":
        (tmp_path / name).mkdir()
    write_bag(tmp_path / "features_uni" / "a.pt", BAG)
    assert load_bag_folder(tmp_path, None).data.regions is None
    write_bag(tmp_path / "patches" / "a_patches.h5", [], 64 * GRID, patch_size_level0=96)
    assert second_box(tmp_path) == [0, 64, 96, 160]
    write_bag(tmp_path / "patches" / "a_patches.h5", [], GRID * np.nan)
    with pytest.raises(ValueError, match="coordinates hold NaN"):
        second_box(tmp_path)


def test_half_finished_extractions(tmp_path):
    for folder, names in ("h5_files", ["a.h5", "b.h5"]), ("pt_files", ["a.pt", "c.pt", "d.pt"]):
        (tmp_path / folder).mkdir()
        for name in names:
            write_bag(tmp_path / folder / name, BAG)
    with pytest.warns(UserWarning, match="id 'b': its extraction is unfinished"):
        assert load_bag_folder(tmp_path, None, on_error="drop").ids.tolist() == ["a", "c", "d"]
    with pytest.raises(ValueError, match="id 'b': its extraction is unfinished"):
        load_bag_folder(tmp_path / "h5_files", None)
    assert len(load_bag_folder(tmp_path, labels("a", "c")).data) == 2
    for path in (tmp_path / "pt_files").iterdir():
        path.unlink()
    (tmp_path / "h5_files" / "a.h5.lock").touch()
    with pytest.raises(ValueError, match="id 'a': its extraction is unfinished"):
        load_bag_folder(tmp_path, None)


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_that_the_user_has_open(tmp_path, mode):
    write_bag(tmp_path / "a.h5", BAG, GRID)
    with h5py.File(tmp_path / "a.h5", mode) as own:
        assert_array_equal(load_bag_folder(tmp_path, None).data[0], BAG)
        assert second_box(tmp_path) == [0, 1, 1, 2]
        assert_array_equal(own["features"], BAG)


def test_metadata_beside_the_features(tmp_path):
    notes = {"mpp": np.float64(0.5), "name": np.str_("a"), "tiles": np.array(list("uvwxyz"))}
    torch.save({"features": torch.tensor(BAG), "coords": GRID.tolist(), **notes}, tmp_path / "a.pt")
    for name in "a.json", "a.csv", "process_list.csv", "~$labels.xlsx":
        (tmp_path / name).write_text("notes")
    assert_array_equal(list(load_bag_folder(tmp_path, None).data), [BAG])
    assert second_box(tmp_path) == [0, 1, 1, 2]


@pytest.mark.parametrize("suffix", [".h5", ".pt", ".npy", ".npz"])
def test_a_bag_saved_as_a_batch_of_one(tmp_path, suffix):
    write_bag(tmp_path / f"a{suffix}", BAG[None], GRID[None])
    bags = pickle.loads(pickle.dumps(load_bag_folder(tmp_path, None).data))
    assert_array_equal(np.concatenate(list(bags.chunks(4))), BAG)
    assert_array_equal(bags[[0, 0]].pack(), np.r_[BAG, BAG])
    assert suffix != ".h5" or second_box(tmp_path) == [0, 1, 1, 2]


def test_ids_lose_a_file_ending_but_no_other_part(tmp_path):
    for value, name in enumerate(["a", "b", "c", "c.nii", "d"]):
        write_bag(tmp_path / f"{name}.npy", BAG + value)
    slides = load_bag_folder(tmp_path, labels("a.ome.TIFF", "b.nd2", "c.nii.gz", "d.isyntax"))
    assert [bag[0, 0] for bag in slides.data] == [0, 1, 3, 4]
    others = "a.2", "b.B", "d.ed8ade3b-d49b", "a.rep2", "2021/b"
    with pytest.raises(ValueError, match=r"(?s)5 of the 5.*no such file"):
        load_bag_folder(tmp_path, labels(*others))
    paths = "birds/b.ogg", "/data/scans/a", r"C:\scans\d.svs"
    slides = load_bag_folder(tmp_path, labels(*paths))
    assert ([bag[0, 0] for bag in slides.data], tuple(slides.data.ids)) == ([1, 0, 4], paths)


@pytest.mark.parametrize("suffix", [".h5", ".npy", ".pt", ".csv"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bag_that_is_not_finite_is_dropped_with_its_class(tmp_path, suffix, value):
    for name, bag in zip("abc", [BAG, np.where(BAG == 23, value, BAG), -BAG], strict=True):
        if suffix == ".csv":
            pd.DataFrame(bag).add_prefix("x").to_csv(tmp_path / f"{name}.csv", index=False)
        else:
            write_bag(tmp_path / f"{name}{suffix}", bag)
    sheet = labels(*"abc").assign(label=[*"uvw"])
    with pytest.warns(UserWarning, match="id 'b': its features hold NaN or infinity"):
        slides = load_bag_folder(tmp_path, sheet, on_error="drop")
    assert slides.classes.tolist() == slides.target.tolist() == ["u", "w"]
    assert len(load_bag_folder(tmp_path, sheet, on_error="drop", allow_nan=True).ids) == 3


def test_files_with_and_without_a_record_of_their_encoder_do_not_mix(tmp_path):
    write_folder(tmp_path, X, S)
    with h5py.File(tmp_path / "003.h5", "a") as file:
        file.attrs.update(encoder="uni", encoder_weights="1", mpp=0.5, tile_size=224)
    with pytest.raises(
        ValueError, match=r"do not record their encoder.\n- id '003': the encoder uni"
    ):
        load_bag_folder(tmp_path, on_error="drop")
    assert "uni" in load_bag_folder(tmp_path, labels("003")).data.origin


def test_a_folder_of_scans_is_sent_to_extract(tmp_path):
    for name in "a.svs", "b.svs", "c.ndpi", "manifest.csv":
        (tmp_path / name).write_text("x")
    with pytest.raises(ValueError, match="Run skmipl extract"):
        load_bag_folder(tmp_path, None)


def test_labels_in_another_encoding_with_a_blank(tmp_path):
    for value, name in enumerate("abc"):
        write_bag(tmp_path / f"{name}.npy", BAG + value)
    (tmp_path / "labels.csv").write_text("slide,label\na,да\nb,\nc,нет", encoding="cp1251")
    with pytest.warns(UserWarning, match="id 'b': its label is missing"):
        slides = load_bag_folder(tmp_path, encoding="cp1251", on_error="drop")
    assert (slides.target.tolist(), list(slides.dropped)) == (["да", "нет"], ["b"])
    assert_array_equal(list(slides.data), [BAG, BAG + 2])


def test_errors_name_the_true_cause(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no files of bags that end in \.h5"):
        load_bag_folder(tmp_path, None)
    write_bag(tmp_path / "good.npy", BAG)
    write_bag(tmp_path / "cube.npy", np.ones((2, 3, 4)))
    np.savez(tmp_path / "tiles.npz", coords=GRID)
    (tmp_path / "folder.h5").mkdir()
    (tmp_path / "clone.pt").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.warns(UserWarning, match="4 of the 5"):
        causes = load_bag_folder(tmp_path, None, on_error="drop").dropped
    assert "shape (2, 3, 4)" in causes["cube"]
    assert causes["tiles"].endswith("only ['coords']. Extract the features")
    assert "cannot be opened" in causes["folder"]
    assert "git lfs pull" in causes["clone"]
    with pytest.raises(ValueError, match="features= chooses columns of CSV files"):
        load_bag_folder(tmp_path, None, features=[0])


def test_an_error_stays_short_however_many_bags_and_causes(tmp_path):
    for width in range(1, 60):
        write_bag(tmp_path / f"{width}.npy", np.ones((1, width)))
    with pytest.raises(ValueError, match="998 of the 999") as error:
        load_bag_folder(tmp_path, labels(*map(str, range(1, 1000))))
    assert len(str(error.value)) < 2000


def test_a_pipeline_draws_a_heatmap_of_a_slide(tmp_path):
    write_folder(tmp_path, X, S)
    write_bag(tmp_path / "002.h5", X[2], 30_000 * GRID)
    slides = load_bag_folder(tmp_path)
    model = make_pipeline(InstanceTransformer(StandardScaler()), quick(ELIMIPLClassifier))
    display = EvidenceDisplay.from_estimator(model.fit(slides.data, S), slides.data, 2)
    assert display.ax_.images[0].get_extent() == [0, 90_000, 60_000, 0]
