"""Scans as scanners and archives write them: found once, read rightly, at their true scale."""

import struct

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scans import STAINS, extract, picture, stored, write_scan, write_tiff

from skmipl.datasets import load_bag_folder
from skmipl.exceptions import DataWarning, SetupWarning
from skmipl.slides import SlidePictures

PINK, CORNERS = STAINS["pink"], [[64, 32], [96, 32]]
PLANES, DEEP = np.moveaxis(picture(), 2, 0), picture().astype(np.uint16)
NOISY = np.add(PINK, np.random.default_rng(0).integers(-25, 25, (128, 192, 1))).astype("u1")


def one(scan, **options):
    (name,) = extract(scan, scan.parent / "out", **options).written
    return stored(scan.parent / "out" / f"{name}.h5")


def ome(axes="CYX", **metadata):
    metadata = {"axes": axes, "PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm"} | metadata
    kind = "rgb" if "S" in axes else "minisblack"
    return {"ome": True, "photometric": kind, "metadata": metadata, "mpp": None}


def write_dicom(path, series, step):
    """Write one level of a slide, with no more than OpenSlide needs."""

    def element(tag, kind, value):
        if isinstance(value, int):
            value = value.to_bytes(2 if kind == "US" else 4, "little")
        elif isinstance(value, str):
            value = (value + ("\0" if kind == "UI" else " ") * (len(value) % 2)).encode()
        value = struct.pack("<HHI", 0xFFFE, 0xE000, len(value)) * (kind == "SQ") + value
        length = struct.pack("<2xI" if kind in ("OB", "SQ") else "<H", len(value))
        return struct.pack("<HH2s", *divmod(tag, 65536), kind.encode()) + length + value

    pixels, kind, uid = (
        picture()[::step, ::step],
        "1.2.840.10008.5.1.4.1.1.77.1.6",
        f"{series}.{step}",
    )
    role = r"ORIGINAL\PRIMARY\VOLUME\NONE" if step == 1 else r"DERIVED\PRIMARY\VOLUME\RESAMPLED"
    spacing = element(0x289110, "SQ", element(0x280030, "DS", rf"{step / 2e3}\{step / 2e3}"))
    height, width, _ = pixels.shape
    meta = {0x20002: kind, 0x20003: uid, 0x20010: "1.2.840.10008.1.2.1"}
    meta = b"".join(element(tag, "UI", value) for tag, value in meta.items())
    body = {
        "CS": {0x80008: role, 0x209311: "TILED_FULL", 0x280004: "RGB"},
        "UI": {0x80016: kind, 0x80018: uid, 0x20000E: series},
        "US": {0x280002: 3, 0x280006: 0, 0x280010: height, 0x280011: width, 0x280100: 8},
        "UL": {0x480006: width, 0x480007: height},
        "IS": {0x280008: "1"},
        "SQ": {0x52009229: spacing},
        "OB": {0x7FE00010: pixels.tobytes()},
    }
    body["US"] |= {0x280101: 8, 0x280102: 7, 0x280103: 0}
    elements = sorted((tag, kind, v) for kind, values in body.items() for tag, v in values.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    start = bytes(128) + b"DICM" + element(0x20000, "UL", len(meta)) + meta
    path.write_bytes(start + b"".join(element(*item) for item in elements))


def test_every_slide_is_found_once_and_every_other_file_is_named(tmp_path):
    root = tmp_path / "slides"
    for name in (
        "a.svs",
        "0f3e-uuid/b.tif",
        "x/y/c.qptiff",
        "d.unusual",
        "e.v2.OME.TIF",
        "a_macro.tif",
    ):
        write_tiff(root / name)
    for step in 1, 4:
        write_dicom(root / "case7" / f"IM{step}", "1.2.3", step)
        for series in "89":
            write_dicom(root / "flat" / f"s{series}_{step}.dcm", f"1.2.{series}", step)
    (root / "m.vms").write_text("[Virtual Microscope Specimen]\nImageFile=m_0.jpg\n")
    (root / "r").mkdir()
    (root / "run" / "heatmaps").mkdir(parents=True)
    others = "a.jpg", "a.svs.png", "m_0.jpg", "labels.csv", "z.abc", "run/predictions.csv"
    for name in (*others, "r.mrxs", "r/Data0.dat", "run/heatmaps/a.png", "._a.svs"):
        (root / name).write_text("?")
    (root / "x" / "up").symlink_to(root)
    (root / "x" / "again.svs").symlink_to(root / "a.svs")
    slides = ["a", "b", "c", "case7", "d", "e.v2", "s8_1", "s9_1"]
    for state in "written", "skipped":  # the second time with the output among the slides
        with pytest.warns(DataWarning, match="2 of the 10"), pytest.warns(match=r"1 of.*z\.abc"):
            result = extract([root, root / "a.svs"], root / "out")
        assert (result[state], list(result.failed)) == (slides, ["m", "r"])
    unused = {path.removeprefix(f"{root}/"): why for path, why in result.unused.items()}
    parts = "case7/IM4", "flat/s8_4.dcm", "flat/s9_4.dcm", "a_macro.tif", "r", "x/again.svs"
    assert {n for n in unused if n[:4] != "out/"} == {*others, *parts, "run/heatmaps"}
    assert (unused["a.jpg"], unused["case7/IM4"]) == ("part of a.svs", "part of IM1")
    assert_allclose(stored(root / "out" / "case7.h5").colours, [PINK] * 2, atol=0.01)
    (root / "out" / "case7.h5").rename(root / "out" / "IM4.h5")
    with pytest.raises(ValueError, match="there twice"):
        extract(root / "case7", root / "out")


def test_a_search_that_cannot_succeed_is_explained(tmp_path):
    with pytest.raises(FileNotFoundError, match="no slide or folder"):
        extract(tmp_path / "nowhere", tmp_path)
    (tmp_path / "notes.txt").touch()
    with pytest.raises(FileNotFoundError, match=r"no slides in .*only the file .*notes"):
        extract(tmp_path, tmp_path)
    for name in "x/a.tif", "y/A.tif":
        write_tiff(tmp_path / name)
    with pytest.raises(ValueError, match="share a file"):
        extract(tmp_path, tmp_path)


FORMS = {
    "a page for each colour": (PLANES, ome()),
    "named colours": (PLANES[::-1], ome(Channel={"Name": ["Blue", "Green", "Red"]})),
    "coloured channels": (PLANES[::-1], ome(Channel={"Color": [65535, 16711935, -16776961]})),
    "OME with samples": (picture(), ome("YXS")),
    "OME in JPEG": (picture(), ome("YXS") | {"compression": "jpeg"}),
    "OME in JPEG 2000": (picture(), ome("YXS") | {"compression": "jpeg2000"}),
    "12 bits": (DEEP * 16 + 8, ome("YXS", SignificantBits=12)),
    "16 bits, big-endian": (DEEP * 257, {"byteorder": ">", "tile": None, "compression": None}),
    "pages without a word": (PLANES, {"photometric": "minisblack"}),
    "planes of one page": (PLANES, {"planarconfig": "separate"}),
    "planes in strips": (PLANES, {"planarconfig": "separate", "tile": None, "rowsperstrip": 7}),
    "strips in LZW": (picture(), {"tile": None, "rowsperstrip": 50, "compression": "lzw"}),
    "JPEG": (picture(), {"compression": "jpeg"}),
    "ImageJ": (
        picture(),
        {
            "imagej": True,
            "tile": None,
            "mpp": None,
            "resolution": (2, 2),
            "metadata": {"unit": "um"},
        },
    ),
    "transparent canvas": (
        np.dstack([picture(glass=77), 255 * (picture(glass=77)[..., 0] != 77)]).astype("u1"),
        {"tile": None, "extrasamples": ["unassalpha"]},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_tiff_gives_its_colours_at_its_scale(tmp_path, form):
    pixels, options = FORMS[form]
    found = one(write_tiff(tmp_path / "a.tif", pixels, **options))
    assert (found.corners, found.slide_mpp) == (CORNERS, 0.5)
    assert_allclose(found.colours, [PINK] * 2, atol=1.5)


@pytest.mark.parametrize(
    ("pixels", "options", "cause"),
    [
        (np.r_[PLANES, PLANES], ome(), r"CYX of sizes \(6,"),
        (PLANES, ome("ZYX"), "ZYX"),
        (PLANES, ome(Channel={"Name": ["DAPI", "CD3", "CD8"]}), "fluorescence"),
        (~PLANES, ome(), "dark and shows no glass"),
        (DEEP * 16, {}, "12 bits that are declared as 16"),
        (DEEP * 64, ome("YXS"), "dark and shows no glass"),
    ],
)
def test_what_is_no_picture_in_colour_is_refused(tmp_path, pixels, options, cause):
    with pytest.warns(DataWarning, match=cause):
        assert extract(write_tiff(tmp_path / "a.tif", pixels, **options), tmp_path / "out").failed


def test_an_ome_pyramid_is_read_by_its_levels_and_other_scenes_are_named(tmp_path):
    layout = {"tile": (32, 32), "photometric": "rgb"}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        scale = {"PhysicalSizeX": 0.125, "PhysicalSizeY": 0.125}
        file.write(np.zeros((512, 768, 3), "u1"), subifds=1, metadata=scale, **layout)
        file.write(picture(), subfiletype=1, **layout)
        file.write(np.zeros((512, 400, 3), "u1"), **layout)
    with pytest.warns(DataWarning, match="only the largest of its 2 images"):
        found = one(tmp_path / "a.ome.tif", min_tissue=0)
    assert_allclose(found.colours, picture()[::32, ::32].reshape(-1, 3), atol=0.01)


def test_what_was_not_scanned_is_white_and_no_tissue(tmp_path):
    tiles = iter([np.full((32, 32, 3), PINK, "u1"), None, None, None])
    scan = write_tiff(tmp_path / "a.tif", tiles, shape=(64, 64, 3), dtype="u1", **ome("YXS"))
    assert one(scan).corners == [[0, 0]]
    assert_allclose(one(scan, min_tissue=0, overwrite=True).colours[1:], 255, atol=0.01)


@pytest.mark.parametrize("mode", ["P", "CMYK"])
def test_pictures_that_are_not_plain_rgb_keep_their_scale(tmp_path, mode):
    Image.fromarray(picture()).quantize().convert(mode).save(tmp_path / "a.tif", dpi=(50800, 50800))
    assert_allclose(one(tmp_path / "a.tif").colours, [PINK] * 2, atol=0.01)


def test_a_picture_on_its_side_is_turned_with_its_scale(tmp_path):
    pixels = picture().repeat(2, axis=0).swapaxes(0, 1)
    layout = {"tile": None, "mpp": (0.25, 0.5), "extratags": [(274, "H", 1, 5)]}
    found = one(write_tiff(tmp_path / "a.tif", pixels, **layout))
    assert (found.corners, found.slide_mpp) == ([[64, 64], [96, 64]], 0.5)


@pytest.mark.parametrize(("options", "kept"), [(ome("YXS"), -100), ({}, -5000)])
def test_an_unfinished_copy_is_refused(tmp_path, options, kept):
    scan = write_tiff(tmp_path / "a.tif", NOISY, **options)
    scan.write_bytes(scan.read_bytes()[:kept])
    with pytest.warns(DataWarning, match="its end is missing"):
        assert extract(scan, tmp_path / "out", slide_mpp=0.5).failed


def spoil(scan, level, indices):
    with tifffile.TiffFile(scan) as file:
        page = file.pages[level]
        places = [page.dataoffsets[n] + page.databytecounts[n] - 40 for n in indices]
    with scan.open("r+b") as file:
        for place in places:
            file.seek(place)
            file.write(b"\xff\xd9" * 8)


@pytest.mark.parametrize(
    "options", [{}, {"compression": "jpeg"}, ome("YXS"), ome("YXS") | {"compression": "jpeg"}]
)
def test_a_damaged_tile_costs_that_tile(tmp_path, options):
    spoil(scan := write_tiff(tmp_path / "a.tif", NOISY, **options), 0, [8])
    with pytest.warns(DataWarning, match="1 of its 24 tiles are damaged.*x=64, y=32"):
        found = one(scan)
    assert (len(found.corners), [64, 32] in found.corners, found.damaged_tiles) == (23, False, 1)
    means = [NOISY[y : y + 32, x : x + 32].mean(axis=(0, 1)) for x, y in found.corners]
    assert_allclose(found.colours, means, atol=1.5)


@pytest.mark.parametrize(("compression", "n"), [("jpeg", 26), ("zlib", 26), ("jpeg", 54)])
def test_a_tile_that_ends_in_zeros_is_damaged(tmp_path, compression, n):
    scan = write_tiff(tmp_path / "a.tif", np.tile(NOISY, (2, 2, 1)), compression=compression)
    with tifffile.TiffFile(scan) as file:
        start, length = file.pages[0].dataoffsets[n], file.pages[0].databytecounts[n]
    with scan.open("r+b") as file:
        file.seek(start + length - length // 4)
        file.write(bytes(length // 4))
    with pytest.warns(DataWarning, match=f"1 of its 96 tiles .*x={n % 12 * 32}, y={n // 12 * 32}"):
        one(scan)


def test_a_damaged_overview_is_read_from_the_next_level(tmp_path):
    write_scan(scan := tmp_path / "a.tif", shape=(512, 1700))
    spoil(scan, 1, [0])
    assert len(one(scan, tile_size=128).corners) == 6


def test_a_scan_that_is_mostly_damaged_fails(tmp_path, monkeypatch):
    spoil(scan := write_tiff(tmp_path / "a.tif", NOISY), 0, range(24))
    with pytest.warns(DataWarning, match="most of its tiles cannot be read"):
        extract(scan, tmp_path / "out")
    monkeypatch.setattr("skmipl.slides._slide._MOST_FAULTS", 3)
    with pytest.warns(DataWarning, match="truncated or damaged"):
        extract(scan, tmp_path / "out")


def test_pixels_that_are_not_square_give_square_tiles(tmp_path):
    found = one(write_tiff(tmp_path / "a.tif", picture().repeat(2, axis=0), mpp=(0.5, 0.25)))
    assert_allclose(found.colours, [PINK] * 2, atol=0.01)
    bags = load_bag_folder(tmp_path / "out", None).data
    assert bags.regions[0].boxes.tolist() == [[64, 64, 128, 96], [64, 96, 128, 128]]
    assert_array_equal(SlidePictures(bags).tiles([0], 32)[0], picture()[32:64, 64:96])


def test_the_file_wins_over_the_fallback_and_a_table_over_the_file(tmp_path):
    printed = {"mpp": None, "resolution": (600, 600), "resolutionunit": "INCH"}
    write_tiff(tmp_path / "a.svs", mpp=None, description="Aperio\n|AppMag = 40")
    write_tiff(tmp_path / "b.tif", mpp=0.25)
    write_tiff(tmp_path / "c.tif", **printed)
    write_tiff(tmp_path / "d.tif", **printed | {"resolution": (4800, 4800)})
    write_tiff(tmp_path / "e.tif", mpp=0.25)
    with pytest.warns(DataWarning, match="no scale that can be believed, but 42.3"):
        extract(tmp_path / "c.tif", tmp_path / "out")
    with pytest.warns(
        DataWarning, match=r"(?s)a.svs.*magnification of 40.*b.tif.*0.25.*slide_mpp=0.5"
    ):
        result = extract(tmp_path, tmp_path / "out", slide_mpp=0.5, scales={"e.tif": 1})
    files = [stored(tmp_path / "out" / f"{name}.h5") for name in "abcde"]
    assert [file.patch_size_level0 for file in files] == [64, 64, 32, 32, 16]
    assert list(result.remarks) == ["a", "b"]


def test_a_table_of_scales_is_checked(tmp_path):
    scans = [write_tiff(tmp_path / f"{name}.tif") for name in ("007", "b", "c")]
    (table := tmp_path / "scales.csv").write_text(
        "WSI;MPP;Magnification\n007;0,25;\nb;;10x\nc;NA;\n"
    )
    extract(scans, tmp_path / "out", scales=table)
    assert [stored(tmp_path / "out" / f"{s.stem}.h5").slide_mpp for s in scans] == [0.25, 1, 0.5]
    with pytest.warns(DataWarning, match="no slide by the id 'bb'"):
        extract(scans, tmp_path / "out", scales=pd.Series({"bb": 1}))
    for scales, cause in [
        ({"b": 40}, "mpp is no slide's"),
        ({"b": "fine"}, "mpp is no slide's"),
        ({"b": 1, "b.tif": 0.5}, "two scales"),
        (pd.DataFrame({"id": ["b"], "size": [1]}), "mpp or magnification"),
    ]:
        with pytest.raises(ValueError, match=cause):
            extract(scans, tmp_path / "out", scales=scales)


def test_doubtful_scales_are_named(tmp_path):
    write_tiff(tmp_path / "a.tiff", mpp=0.25)
    write_tiff(tmp_path / "b.tiff", mpp=0.5)
    with pytest.warns(DataWarning, match=r"0\.25 to 0\.5"):
        extract(tmp_path, tmp_path / "own", mpp=None)
    with pytest.warns(SetupWarning, match="very coarse"):
        extract(tmp_path / "b.tiff", tmp_path / "coarse", mpp=5, tile_size=8)
