import json
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from studies import RIDGE, contents, skmipl

from skmipl.study import _outputs

PREDICT = "predict default new --out p --overwrite"


def test_overwriting_takes_away_only_our_own_unchanged_files(capsys):
    assert skmipl(f"{PREDICT} --geojson") == 0
    own = dict.fromkeys(["geojson/mine.geojson", "geojson/new2.geojson", "notes.txt"], b"my work")
    for name, content in own.items():
        Path("p", name).write_bytes(content)
    before = contents("p")
    assert skmipl(f"{PREDICT} --geojson") == 2
    assert "'geojson/new2.geojson'" in capsys.readouterr().err
    assert contents("p") == before
    assert skmipl(PREDICT) == 0
    left = contents("p")
    assert left.keys() - own.keys() == {"predictions.csv", ".skmipl-predict.json"}
    assert left.items() >= own.items()


def test_a_list_of_outputs_vouches_for_nothing_outside_its_folder():
    Path("p").mkdir()
    listed = dict.fromkeys(
        ["../f.csv", str(Path("f.csv").absolute())], _outputs.checksum(Path("f.csv"))
    )
    Path("p/.skmipl-predict.json").write_text(json.dumps(listed))
    assert skmipl(PREDICT) == 0
    assert Path("f.csv").exists()


@pytest.mark.parametrize(
    "line",
    [
        f"fit f --labels labels.csv --out . {RIDGE}",
        f"fit f --labels f.csv --out run {RIDGE}",
        "evaluate run new --labels new.csv --out run",
    ],
    ids=["the user's sheet", "an edited result", "another command's results"],
)
def test_other_work_is_never_replaced(line, capsys):
    shutil.copy("f.csv", "labels.csv")
    Path("run/labels.csv").write_text("id,label\n007,cow\n")
    before = contents(".")
    assert skmipl(f"{line} --overwrite") == 2
    assert "would replace" in capsys.readouterr().err
    assert contents(".") == before


def test_a_run_without_a_list_of_its_files_can_be_overwritten():
    Path("default/.skmipl-fit.json").unlink()
    assert skmipl(f"fit f --labels f.csv --out default --overwrite {RIDGE}") == 0
    assert contents("default")["labels.csv"] == contents("run")["labels.csv"]


def test_a_fit_that_fails_late_leaves_the_earlier_run(monkeypatch):
    def fail(*arguments, **options):
        raise OSError("No space left on device")

    before = contents("default")
    monkeypatch.setattr("skmipl.report.Review.write", fail)
    assert skmipl(f"fit f --labels f.csv --out default --overwrite {RIDGE}") == 2
    assert contents("default") == before


def publish(text, names=("main", "sub/more")):
    with _outputs.writing_run("out", "fit", ["main"], overwrite=True) as outputs:
        (outputs.new / "sub").mkdir()
        for name in names:
            (outputs.new / name).write_text(text)


@pytest.mark.parametrize("moves", range(7))
def test_a_kill_between_any_two_moves_mixes_nothing_and_is_undone(moves, monkeypatch):
    publish("old")
    before, made, move = contents("out"), [], _outputs._move

    def dying(source, target):
        if len(made) == moves:
            patch.setattr(_outputs.Outputs, "tidy", lambda self: None)  # SIGKILL allows none
            raise SystemExit
        made.append(move(source, target))

    with monkeypatch.context() as patch:
        patch.setattr(_outputs, "_move", dying)
        with pytest.raises(SystemExit):
            publish("new", ["main", "sub/more", "sub/extra"])
    seen = {name: text for name, text in contents("out").items() if not name.startswith(".")}
    assert len(set(seen.values())) < 2
    assert "main" not in seen or moves == 0
    with pytest.raises(FileExistsError), _outputs.writing_run("out", "fit", ["main"], False):
        pass
    assert contents("out") == before


def test_a_folder_that_is_locked_or_cannot_be_made_is_found_before_the_work(capsys):
    Path("p").mkdir()
    with FileLock("p/.skmipl.lock"):
        assert skmipl("predict nothing nowhere --out p") == 2
    assert "Another run is writing to p" in capsys.readouterr().err
    assert skmipl("fit nowhere --out f.csv/run") == 2
    assert "Cannot write to f.csv" in capsys.readouterr().err
