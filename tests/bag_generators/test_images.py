"""Images as users have them, and where the instances came from."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skmipl import SBN, Bags, ELIMIPLClassifier, InstanceTransformer, Row, bag_generators
from skmipl.bags import Regions

RGB = np.random.default_rng(0).integers(256, size=(40, 52, 3), dtype=np.uint8)
GREY = RGB[..., 0]
each_generator = pytest.mark.parametrize(
    "cls", [getattr(bag_generators, name) for name in bag_generators.__all__]
)


def saved(image, path, **options):
    image.save(path, **options)
    return path


def assert_all_alike(generator, forms):
    first, *others = generator.fit_transform(forms)
    for other in others:
        assert_array_equal(other, first)


@each_generator
def test_the_same_picture_gives_the_same_bag_in_every_form(cls, tmp_path):
    picture, exif = Image.fromarray(RGB), Image.Exif()
    exif[0x0112] = 6
    turned = saved(picture.rotate(90, expand=True), tmp_path / "turned.png", exif=exif)
    arrays = [RGB, RGB / 255, RGB.astype(np.uint16) * 257, RGB.tolist(), np.asfortranarray(RGB)]
    files = [turned, str(saved(picture, tmp_path / "é.tif"))]
    with Image.open(turned) as opened:
        assert_all_alike(cls(), [*arrays, *files, opened, picture.convert("RGBA")])
    deep = saved(Image.fromarray(GREY.astype(np.uint16) * 257), tmp_path / "deep.png")
    floats = Image.fromarray(np.float32(GREY / 255))
    grey = Image.fromarray(GREY)
    assert_all_alike(cls(), [GREY, GREY[..., None], np.dstack([GREY] * 3), grey, deep, floats])
    turned = saved(grey.rotate(90, expand=True), tmp_path / "turned.tif", exif=exif)
    assert_all_alike(cls(), [GREY, turned, grey.convert("I"), GREY.astype(int)])
    assert_all_alike(cls(), [picture.quantize(), picture.quantize().convert("RGB")])


@each_generator
def test_a_bag_ignores_its_companions_and_the_workers(cls):
    alone = cls().transform(RGB[None])[0]
    for X in [RGB[:30], RGB, GREY], pd.Series([GREY, RGB], index=[7, 3]), np.stack([~RGB, RGB]):
        assert_array_equal(cls().transform(X)[1], alone)
    with joblib.parallel_config("threading"):  # processes take seconds to start
        many = cls(n_jobs=2).transform([GREY] * 33 + [RGB])
    assert_array_equal(many[33], alone)


def test_transparent_pixels_are_white():
    clear = np.dstack([RGB, 0 * GREY])
    assert_all_alike(Row(), [np.ones((40, 52)), clear, Image.fromarray(clear), clear[..., 2:]])


def test_sixteen_bits_of_grey_may_be_inverted_or_transparent(tmp_path):
    deep, key = GREY.astype(np.uint16) * 257, int(GREY[0, 0])
    inverted = saved(Image.fromarray(~deep), tmp_path / "white is 0.tif", tiffinfo={262: 0})
    assert_all_alike(Row(), [GREY, inverted, saved(Image.fromarray(deep), tmp_path / "plain.tif")])
    clear = saved(Image.fromarray(deep), tmp_path / "clear.png", transparency=key * 257)
    assert_all_alike(Row(), [np.where(key == GREY, 255, GREY), clear])


def test_pages_that_are_left_out_are_mentioned_unless_they_are_smaller_copies(tmp_path):
    def with_page(name, page):
        pages = {"save_all": True, "append_images": [Image.fromarray(page)]}
        return saved(Image.fromarray(GREY), tmp_path / name, **pages)

    damaged = with_page("damaged.tif", RGB[..., 1])
    damaged.write_bytes(damaged.read_bytes()[: -GREY.size - 100])
    assert_all_alike(Row(), [GREY, with_page("pyramid.tif", GREY[::2, ::2])])
    with pytest.warns(UserWarning, match="Corrupt|Truncated"):  # Pillow's own words
        assert_all_alike(Row(), [GREY, damaged])
    with pytest.warns(UserWarning, match="several pages .* only the first"):
        assert_all_alike(Row(), [GREY, with_page("channels.tif", RGB[..., 1])])


@each_generator
@pytest.mark.parametrize("value", [0, 0.3, 1])
def test_a_uniform_image_gives_a_finite_bag(cls, value):
    bag = cls().transform([np.full((30, 30, 3), float(value))])[0]
    assert np.isfinite(bag).all()
    assert_allclose(bag, bag[[0] * len(bag)], atol=1e-6)


@each_generator
@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (RGB[:2, :2, 0], "too small"),
        (RGB.transpose(2, 0, 1), "channels first"),
        (RGB[:3], "ambiguous"),
        (RGB * 1.0, "from 0 to 255, outside the expected range of 0 to 1"),
        (RGB - 256 * (RGB > 250), "outside the expected range"),
        (RGB * np.nan, "NaN"),
        (np.zeros((9, 9, 7)), "1 to 4 channels"),
        (np.zeros((60, 60)), "past the limit max_pixels=3,000"),
        (Image.new("RGB", (60, 60)), "past the limit max_pixels=3,000"),
        (None, "expected an array"),
    ],
)
def test_a_bad_image_is_named_with_its_cause(cls, image, cause):
    with pytest.raises(ValueError, match=f"Image 1 .*{cause}"):
        cls(max_pixels=3000).transform([RGB, image])


def test_one_image_with_its_channels_first_is_not_three_grey_ones():
    with pytest.raises(ValueError, match="ambiguous"):
        Row().transform(RGB.transpose(2, 0, 1))


def test_a_bad_file_is_named(tmp_path):
    whole = saved(Image.fromarray(RGB), tmp_path / "whole.jpg").read_bytes()
    for name, content, cause in [
        ("cut.jpg", whole[:900], "truncated"),
        ("empty.png", b"", "it is empty"),
        ("text.png", b"a,b", "format is unknown"),
        ("clone.png", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "LFS"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValueError, match=rf"Image 0 \(.*{name}'\) cannot be read.*{cause}"):
            Row().transform([tmp_path / name])
    with pytest.raises(FileNotFoundError, match=r"Image 1 \('gone.png'\) does not exist"):
        Row(n_jobs=2).transform([RGB, "gone.png"])


def test_x_may_be_a_column_of_paths_but_neither_empty_nor_unordered(tmp_path):
    path = saved(Image.fromarray(RGB), tmp_path / "a.png")
    assert_array_equal(Row().transform(pd.DataFrame([path]))[0], Row().transform([RGB])[0])
    with pytest.raises(ValueError, match="no images"):
        Row().transform([])
    with pytest.raises(TypeError, match="got set"):
        Row().transform({path})


@pytest.mark.parametrize("X", [RGB, GREY, "a.png", Image.fromarray(RGB)])
def test_a_single_image_is_refused(X):
    with pytest.raises((ValueError, TypeError), match=r"Pass \[X\]"):
        Row().transform(X)


def test_a_pipeline_may_ask_for_tables():
    pipeline = Pipeline([("bags", Row())]).set_output(transform="pandas")
    assert_array_equal(pipeline.fit_transform([RGB])[0], Row().transform([RGB])[0])


@each_generator
def test_regions_follow_their_bags(cls):
    bags = cls().transform([RGB, RGB[:30], RGB[:, :25]])[[2, 0]]
    reduced = InstanceTransformer(PCA(2)).fit_transform(bags)
    stored = skops.io.dumps(reduced)
    trusted = skops.io.get_untrusted_types(data=stored)
    for copy in Bags(reduced), pickle.loads(pickle.dumps(bags)), skops.io.loads(stored, trusted):
        assert [regions.image_shape for regions in copy.regions] == [(40, 25), (40, 52)]
        assert_array_equal(copy[1:].regions[0].mask(1), bags.regions[1].mask(1))


def test_boxes_are_in_pixels_of_the_original():
    image = np.zeros((80, 160))
    assert Row().transform([image]).regions[0].boxes[2].tolist() == [20, 0, 30, 160]
    assert SBN().transform([image]).regions[0].boxes[1].tolist() == [0, 20, 60, 140]


def test_coarse_painting_samples_the_fine_one():
    boxes = [[0, 1, 5, 6], [3, 3, 9, 8]]
    for regions in Regions(boxes, (10, 9)), Regions(boxes, (10, 9), [[0, 1], [1, 1]], 4):
        assert_array_equal(regions.paint([1, 4], step=3), regions.paint([1, 4])[::3, ::3])


def test_regions_must_match_the_bags():
    with pytest.raises(ValueError, match="a box for each instance of bag 0"):
        Bags([np.zeros((2, 3))]).with_regions([Regions([[0, 0, 1, 1]], (1, 1))])


def test_a_search_chooses_the_generator(tmp_path):
    # Rows have equal means, so only SBN can see which side is bright.
    left = np.tile(np.repeat(np.uint8([200, 50]), 8), (16, 1))
    paths = [
        saved(Image.fromarray((left if i % 2 else left[:, ::-1]) + i), tmp_path / f"{i}.png")
        for i in range(12)
    ]
    model = ELIMIPLClassifier(max_epochs=15, random_state=0)
    grid = [{"bags": [Row()]}, {"bags": [SBN()], "bags__size": [6, 8]}]
    search = GridSearchCV(Pipeline([("bags", Row()), ("model", model)]), grid, cv=2)
    search.fit(paths, [{"right"}, {"left"}] * 6)
    assert isinstance(search.best_params_["bags"], SBN)
    assert search.best_score_ == 1
