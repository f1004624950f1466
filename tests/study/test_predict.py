from pathlib import Path

import h5py
import numpy as np
import pytest
from studies import RIDGE, contents, make_bags, proba_in, read, save, skmipl

from skmipl import Bags, study
from skmipl.datasets import load_bag_folder
from skmipl.slides import SlideEvidence
from skmipl.study import _scoring


def test_faulty_slides_do_not_stop_the_others(new):
    assert skmipl("predict default new --out whole") == 0
    save("new/new2.h5", np.full((6, 8), np.nan))
    Path("new/new3.h5").write_text("damaged")
    save("new/new4.h5", np.ones((6, 8)), coords=np.zeros((5, 2)))
    with h5py.File("new/new5.h5", "w") as file:  # only reading its values shows the fault
        array = file.create_dataset("features", (6, 8), "f4", chunks=(6, 8), compression="gzip")
        array.id.write_direct_chunk((0, 0), b"not compressed")
    assert skmipl("predict default new --out p --geojson") == 1
    failed, found = read("p/failed.csv").reason, read("p/predictions.csv")
    assert set(failed.index) == {"new2", "new3", "new4", "new5"}
    assert "NaN" in failed["new2"]
    assert "could not be drawn" in failed["new4"]
    assert set(found.index) == set(new.slide_id) - {"new2", "new3", "new5"}
    sound = found.drop("new4")
    expected = read("whole/predictions.csv").loc[sound.index]
    np.testing.assert_allclose(proba_in(sound), proba_in(expected), atol=1e-5)
    assert {path.stem for path in Path("p/geojson").iterdir()} == set(sound.index)
    assert skmipl("predict default new --out p --overwrite --drop-faulty") == 0


def test_a_bag_that_the_model_refuses_does_not_stop_the_others():
    X = make_bags(5)[0].astype(float)
    X[3] *= 1e150
    with pytest.warns(UserWarning, match="id '3'.*too large"):
        result = study.predict("run", X, "p")
    assert result.predictions.id.tolist() == ["0", "1", "2", "4"]
    for bags, message in (X[:, :, :5], r"shape \(5,\)"), (X * np.nan, "No bag could be predicted"):
        with pytest.raises(ValueError, match=message):
            study.predict("run", bags, "other")
        assert not Path("other").exists()


def test_it_reads_the_array_that_the_fit_read(sheet, capsys):
    for name, bag in zip(sheet.slide_id, make_bags(36)[0], strict=True):
        save(f"f/{name}.h5", -bag, normalised=bag)
    assert skmipl(f"fit f --labels f.csv --key normalised --out out {RIDGE}") == 0
    assert skmipl("predict out f --out p") == 0
    assert np.mean(read("p/predictions.csv").label[sheet.slide_id].to_numpy() == sheet.truth) > 0.9
    assert skmipl("predict out f --out q --key features") == 2
    assert "--key normalised" in capsys.readouterr().err


def test_drawings_need_coordinates_and_distinct_names(capsys):
    Path("plain").mkdir()
    np.save("plain/a.npy", np.ones((6, 8)))
    assert skmipl("predict default plain --out p --geojson") == 2
    assert "--geojson needs a folder of features with tile coordinates" in capsys.readouterr().err
    bags = load_bag_folder("new", None).data
    save("other/new2.h5", np.ones((6, 8), "f4"))
    twice = Bags(Bags.concatenate([bags, load_bag_folder("other", None).data]), ids=range(13))
    with pytest.raises(ValueError, match="Several slides have the id 'new2'"):
        study.predict("default", twice, "p", geojson=True)


def test_a_slide_that_cannot_be_drawn_keeps_its_prediction(monkeypatch):
    def write_geojson(self, path, slides):
        raise ValueError("its scan is needed")

    save("new/-1+1.h5", np.ones((6, 8)), coords=np.zeros((5, 2)))  # the first to be asked
    monkeypatch.setattr(SlideEvidence, "write_geojson", write_geojson)
    monkeypatch.setattr("skmipl.study._drawing._AT_ONCE", 5)
    assert skmipl("predict default new --out p --geojson") == 1
    assert len(read("p/predictions.csv")) == len(failed := read("p/failed.csv")) == 12
    assert failed.reason["new2"] == "it could not be drawn: its scan is needed"


def interrupted(monkeypatch, owner, name, after):
    """Count the calls of a method, and press Ctrl-C in one of them."""
    calls, original = [], getattr(owner, name)

    def counting(*arguments, **options):
        calls.append(arguments)
        if len(calls) == after + 1:
            raise KeyboardInterrupt
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, counting)
    return calls


def test_an_interrupted_prediction_goes_on_where_it_stopped(monkeypatch, capsys):
    monkeypatch.setattr(_scoring, "_MOST_BAGS", 3)
    assert skmipl("predict default new --out whole --geojson") == 0
    scored = interrupted(monkeypatch, _scoring.Scoring, "of_block", after=2)
    drawn = interrupted(monkeypatch, SlideEvidence, "write_geojson", after=5)
    for _ in range(2):
        assert skmipl("predict default new --out p --geojson") == 130
        assert [path.name for path in Path("p").iterdir()] == [".skmipl-unfinished"]
    assert skmipl("predict default new --out p --geojson") == 0
    assert (len(scored), len(drawn)) == (4 + 1, 12 + 1)
    assert contents("p") == contents("whole")


@pytest.mark.parametrize("change", ["model", "slide"])
def test_nothing_stale_is_resumed(change, monkeypatch):
    monkeypatch.setattr(_scoring, "_MOST_BAGS", 3)
    interrupted(monkeypatch, _scoring.Scoring, "of_block", after=2)
    assert skmipl(f"predict {'default' if change == 'model' else 'run'} new --out p") == 130
    if change == "slide":
        save("new/017.h5", np.ones((6, 8), "f4"))
    assert skmipl("predict run new --out p") == skmipl("predict run new --out whole") == 0
    assert contents("p") == contents("whole")


def test_a_slide_that_kills_its_worker_costs_only_itself(monkeypatch, new):
    def run_each(function, common, calls, n_jobs, title):
        for number, (bags,) in enumerate(calls):
            dies = "new7" in bags.ids
            yield number, RuntimeError("killed") if dies else function(common[number], bags)

    monkeypatch.setattr(_scoring, "run_each", run_each)
    assert skmipl("predict run new --out p") == 1
    assert "worker" in read("p/failed.csv").reason["new7"]
    assert read("p/predictions.csv").index.tolist() == sorted(set(new.slide_id) - {"new7"})
