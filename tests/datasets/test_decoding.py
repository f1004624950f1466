import pytest

from skmipl.datasets import fetch_mnist_mipl, load_arff, load_bag_table, load_mat, load_splits


def table(labels):
    rows = (f"s{n},{label},0.5\n" for n, label in enumerate(labels))
    return "bag,label,x\n" + "".join(rows)


def arff(labels):
    header = f"@attribute x real\n@attribute class {{{','.join(labels)}}}\n@data\n"
    return header + "".join(f"0.5,{label}\n" for label in labels)


@pytest.fixture(params=[(table, load_bag_table), (arff, load_arff)], ids=["table", "arff"])
def labels_after(request, tmp_path):
    write, load = request.param

    def save_and_load(labels, saved_as, **options):
        (path := tmp_path / "file").write_bytes(write(labels).encode(saved_as))
        return load(path, **options).target.tolist()

    return save_and_load


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("labels", [["TGF-β", "b"], ["≥5", "<5"], ["正常", "肿瘤"]])
def test_unicode_is_read_without_a_word(labels_after, labels, saved_as):
    assert labels_after(labels, saved_as) == labels


@pytest.mark.parametrize("labels", [["bénin", "b"], ["ÉLEVÉ", "ÄÖÜ"] * 15, ["½", "€"] * 15])
def test_windows_1252_is_assumed_aloud(labels_after, labels):
    with pytest.warns(UserWarning, match="assumed to be in Windows-1252.*encoding=") as caught:
        assert labels_after(labels, "cp1252") == labels
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1251", ["здоров", "опухоль"]),
        ("gbk", ["正常", "肿瘤"]),
        ("cp1252", ["bénin", "b"]),
        ("utf-16-le", ["a", "b"]),
    ],
)
def test_an_encoding_that_is_given(labels_after, encoding, labels):
    assert labels_after(labels, encoding, encoding=encoding) == labels


def test_what_cannot_be_decoded_is_refused(labels_after):
    with pytest.raises(ValueError, match="pass its encoding="):
        labels_after(["正常", "腫瘍"], "shift_jis")
    with pytest.raises(ValueError, match="pass its encoding="):
        labels_after(["bénin", "b"], "cp1252", encoding="utf-8")


def test_nothing_is_replaced_in_silence(tmp_path, monkeypatch):
    monkeypatch.setattr("bs4.dammit.chardet_module", None)  # as where no detector is installed
    (tmp_path / "file").write_bytes(table(["a", "b"]).encode().replace(b"s1,b", b"s1,\x81\x8d"))
    with pytest.raises(ValueError, match="pass its encoding="):
        load_bag_table(tmp_path / "file")


def test_an_accent_far_down_and_the_encoding_of_a_second_table(tmp_path):
    (path := tmp_path / "file").write_bytes(table(["u"] * 50 + ["é"]).encode("cp1252"))
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert load_bag_table(path).classes.tolist() == ["u", "é"]
    assert load_bag_table(path, labels=path, encoding="cp1251").classes.tolist() == ["u", "й"]


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("a.csv", load_bag_table),
        ("a.xlsx", load_bag_table),
        ("a.arff.gz", load_arff),
        ("a.mat", load_mat),
        ("index1.mat", load_splits),
        ("train-images-idx3-ubyte.gz", lambda path: fetch_mnist_mipl(path.parent)),
    ],
)
def test_a_git_lfs_pointer_is_called_one(tmp_path, name, load):
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    with pytest.raises(ValueError, match=f"{name}: it is a Git LFS pointer"):
        load(tmp_path / name)
