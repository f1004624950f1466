"""benchmarks/papers.py reads official files, resumes, and names what is missing."""

import json
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from skmipl._training.net import PackedNet
from skmipl.model_selection._tasks import Task

pytestmark = pytest.mark.filterwarnings("ignore:.*learnt nothing")

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def official(tmp_path):
    (folder := tmp_path / "official").mkdir()
    return folder


@pytest.fixture
def command(monkeypatch, tmp_path, official, capsys):
    """Run the command for one epoch a fit, on a machine that has only the official folder."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    papers = import_module("papers")
    monkeypatch.setattr("lib.tasks.SOURCES", tmp_path / "sources")
    monkeypatch.setattr("lib.tasks.DATA", tmp_path / "rebuilt")
    monkeypatch.setattr(papers, "warm_up", lambda: None)
    loop = PackedNet.fit_loop
    monkeypatch.setattr(PackedNet, "fit_loop", lambda net, X, y, **_: loop(net, X, y, 1))

    def run(*arguments):
        papers.main([*arguments, "--official", str(official), "--results", str(tmp_path)])
        return capsys.readouterr().out

    return run


@pytest.fixture
def fits(monkeypatch):
    models, evaluate = [], Task.evaluate

    def counted(task, model, *rest):
        models.append(model)
        return evaluate(task, model, *rest)

    monkeypatch.setattr(Task, "evaluate", counted)
    return models


def cells(output, row):
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in output.splitlines()]
    return [cell for line in lines if line[:1] == [row] for cell in line[1:]]


def write_sival(folder):
    (folder / "index").mkdir(parents=True)
    rng, data = np.random.default_rng(0), np.empty((9, 3), dtype=object)
    for bag in range(9):
        data[bag] = rng.random((3, 4)), np.array([bag % 3 + 1, (bag + 1) % 3 + 1]), bag % 3 + 1
    savemat(folder / "SIVAL_MIPL_r1.mat", {"data": data})
    for number in 1, 2:
        train, test = np.split(np.roll(np.arange(1, 10), number), [6])
        savemat(folder / "index" / f"index{number}.mat", {"trainIndex": train, "testIndex": test})


def test_official_files_are_fitted_once_and_shown_without_them(command, official, fits):
    write_sival(official / "SIVAL_MIPL")
    choice = "elimipl", "--rows", "sival", "--columns", "ELIMIPL"
    assert cells(command(*choice, "--show"), "SIVAL r=1") == ["not run [.675±.022]"]
    assert not fits

    assert "(1/10, official) [.675±.022]" in command(*choice, "--splits", "1")
    output = command(*choice)
    assert "(2/10, official) [.675±.022]" in output
    assert command(*choice) == output
    assert "Fitted on: " in output
    assert [model.batch_size for model in fits] == [1, 1]  # as published
    assert cells(output, "SIVAL r=2") == ["not run [.616±.025]"]
    assert str(official / "SIVAL_MIPL" / "SIVAL_MIPL_r2.mat") in output

    (official / "SIVAL_MIPL" / "SIVAL_MIPL_r1.mat").unlink()
    assert cells(command(*choice, "--show"), "SIVAL r=1") == cells(output, "SIVAL r=1")


def test_rebuilt_fits_are_kept_apart_from_official_ones(command, official, tmp_path, fits):
    write_sival(rebuilt := tmp_path / "rebuilt" / "seed0" / "SIVAL6_MIPL")
    (rebuilt / "SIVAL_MIPL_r1.mat").rename(rebuilt / "SIVAL6_MIPL_r1.mat")
    choice = "elimipl", "--rows", "SIVAL r=1", "--columns", "RC linear, mean", "--splits", "1"
    assert "For the official SIVAL r=1" in command(*choice)
    write_sival(official / "SIVAL_MIPL")
    output = command(*choice)
    assert "(1/10, official, defaults); " in output
    assert "(1/10, rebuilt with 6 of 25 classes, defaults)" in output
    assert len(fits) == 2


def test_wins_are_counted_on_the_splits_that_two_methods_share(command, tmp_path):
    scores = {
        ("ELIMIPL", "MNIST r=1"): [0.9, 0.91, 0.92, 0.1],
        ("DEMIPL", "MNIST r=1"): [0.8, 0.8, 0.8],
        ("ELIMIPL", "MNIST r=2"): [0.9, 0.7, 0.8],
        ("DEMIPL", "MNIST r=2"): [0.8, 0.8, 0.8],
        ("ELIMIPL", "MNIST r=3"): [0.1, 0.11],
        ("DEMIPL", "MNIST r=3"): [0.8, 0.8, 0.8],
    }
    common = {"fingerprints": {}, "error": None, "n_train": 7, "n_test": 3}
    records = [
        {"estimator": name, "dataset": f"{row} (rebuilt)", "split": i, "scores": {"score": score}}
        for (name, row), values in scores.items()
        for i, score in enumerate(values, 1)
    ]
    lines = (json.dumps(common | record) for record in records)
    (tmp_path / "paper-elimipl.jsonl").write_text("\n".join(lines))
    output = command("elimipl", "--columns", "ELIMIPL", "DEMIPL", "--show")
    assert cells(output, "DEMIPL") == ["1", "1", "0"]


def test_cifar_files_and_picture_lists_are_read(command, official, fits):
    rng = np.random.default_rng(0)
    (official / "cifar-100-binary").mkdir()
    (folder := official / "mini-ImageNet").mkdir()
    for part in "train", "test":
        rows = rng.integers(256, size=(6, 3074), dtype=np.uint8)
        rows[:, 1] = np.arange(6) % 3
        rows.tofile(official / "cifar-100-binary" / f"{part}.bin")
        (folder / f"{part}.csv").write_text("a.png,cat\nb.png,cat,dog\n")
    for name, colour in ("a", "red"), ("b", "blue"):
        Image.new("RGB", (5, 7), colour).save(folder / f"{name}.png")

    output = command("dasm", "--rows", "CIFAR-100 q=0.1", "--columns", "SASM", "--splits", "1")
    assert "(1/3, official) [78.19]" in output
    assert fits[0].max_epochs == 500

    data = import_module("lib.paper_data")
    task = data.with_single_positives(data.listed_images("mini-ImageNet", 8), 1).load(official)
    assert task.data[:2, :, 0, 0].tolist() == [[255, 0, 0], [0, 0, 255]]
    assert task.candidates.sum(axis=1).tolist() == [1, 1, 1, 2]  # only the test part has all


def test_a_damaged_file_costs_only_its_own_row(command, official, fits):
    write_sival(official / "SIVAL_MIPL")
    (official / "SIVAL_MIPL" / "SIVAL_MIPL_r1.mat").rename(
        official / "SIVAL_MIPL" / "SIVAL_MIPL_r2.mat"
    )
    (official / "SIVAL_MIPL" / "SIVAL_MIPL_r1.mat").write_text("not MATLAB")
    with pytest.raises(SystemExit, match="SIVAL r=1 was skipped"):
        command("elimipl", "--rows", "SIVAL", "--columns", "ELIMIPL", "--splits", "1")
    assert len(fits) == 1


@pytest.mark.parametrize("paper", ["elimipl", "valen", "dasm", "mime", "rgmil"])
def test_without_data_every_cell_says_so_and_every_figure_has_a_cell(command, paper):
    output = command(paper)
    table = import_module("lib.paper_tables").TABLES[paper]()
    wanted = output.partition("Files wanted")[2]
    for name, row in table.rows.items():
        found = cells(output, name)
        authors_only = name.startswith(("C-", "Soccer", "Yahoo", "20News", "Messidor", "Web"))
        absence = "cannot be had" if authors_only and name != "Web 1" else "not run"
        assert {cell.partition(" [")[0] for cell in found} == {absence}
        assert name in wanted
        assert Path(row.sources[0].files[0]).name in wanted
    figures = json.loads((BENCHMARKS / "lib/paper_figures.json").read_text(encoding="utf-8"))
    for name, of_row in figures[paper].items():
        found = cells(output, name.replace("*", "alt_atheism"))
        assert all(any(f"[{figure}]" in cell for cell in found) for figure in of_row.values())


def test_an_unknown_row_lists_the_choices(command, capsys):
    with pytest.raises(SystemExit):
        command("dasm", "--rows", "SVHN")
    assert "Fashion-MNIST q=0.3" in capsys.readouterr().err
