import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import quick, small_bags, write_bag, write_folder
from numpy.testing import assert_array_equal
from scipy import sparse

from skmipl import Bags, MIPLClassifier, Row
from skmipl.datasets import load_bag_folder

bags, candidates, target = small_bags()
SLIDES = pd.DataFrame({"FILENAME": ["a.h5", "b.h5", "c.h5"], "PATIENT": ["q", "p", "q"]})
CLINICAL = pd.DataFrame({"PATIENT": [*"pqr"], "label": ["x", "x; y", "y"], "hospital": [*"hij"]})


@pytest.fixture
def folder(tmp_path):
    for name, bag in zip("abc", bags[1:], strict=False):
        coords = 10 * np.c_[np.arange(len(bag)), np.zeros(len(bag))]
        write_bag(tmp_path / f"{name}.h5", bag, coords, patch_size_level0=10)
    return tmp_path


def test_a_clinical_table_labels_the_slides_of_each_patient(folder):
    slides = load_bag_folder(folder, SLIDES, clinical=CLINICAL, site="auto")
    assert slides.candidates.tolist() == [[1, 1], [1, 0], [1, 1]]
    assert (slides.groups.tolist(), slides.sites.tolist()) == ([*"qpq"], [*"ihi"])
    with pytest.raises(ValueError, match=r"'b.h5': its patient is not in the clinical"):
        load_bag_folder(folder, SLIDES, clinical=CLINICAL[1:])
    with pytest.raises(ValueError, match="column of patients"):
        load_bag_folder(folder, SLIDES[["FILENAME"]], clinical=CLINICAL)


@pytest.mark.parametrize("site", ["auto", "hospital"])
def test_either_table_may_hold_the_sites(folder, site):
    in_clinical = load_bag_folder(folder, SLIDES, clinical=CLINICAL, site=site)
    slides, clinical = SLIDES.assign(hospital=[*"klm"]), CLINICAL.drop(columns="hospital")
    assert in_clinical.sites.tolist() == [*"ihi"]
    assert load_bag_folder(folder, slides, clinical=clinical, site=site).sites.tolist() == [*"klm"]


def test_the_slides_of_a_patient_form_one_lazy_bag(folder):
    patients = load_bag_folder(folder, SLIDES, clinical=CLINICAL, by_group=True)
    assert (patients.ids.tolist(), patients.candidates.tolist()) == (["q", "p"], [[1, 1], [1, 0]])
    backwards = pickle.loads(pickle.dumps(patients.data[::-1]))
    assert backwards.is_lazy
    assert_array_equal(backwards[1], np.r_[bags[1], bags[3]])
    assert backwards.slides[1].tolist() == ["a"] * 9 + ["c"] * 5
    assert backwards.regions[1].boxes[:, 1].tolist() == list(range(0, 140, 10))
    with pytest.raises(ValueError, match="group 'q' have different labels"):
        load_bag_folder(folder, SLIDES.assign(label=[*"xxy"]), by_group=True)


def test_cohorts_join_and_stay_lazy(tmp_path):
    first = load_bag_folder(write_folder(tmp_path / "one", bags[:5], candidates[:5])).data
    second = load_bag_folder(write_folder(tmp_path / "two", bags[5:], candidates[5:], ".npy")).data
    joined, model = Bags.concatenate([first, second]), quick(MIPLClassifier)
    assert joined.is_lazy
    expected = model.fit(bags, candidates).predict_proba(bags)
    assert_array_equal(model.fit(joined, candidates).predict_proba(joined), expected)
    assert_array_equal(Bags.concatenate([first, bags[5:]]).pack(), np.concatenate(bags))
    with pytest.raises(ValueError, match="before any transform"):
        Bags.concatenate([first.map(np.abs), second])
    with pytest.raises(ValueError, match="one shape"):
        Bags.concatenate([first, [np.ones((2, 9))]])


def test_bags_in_memory_merge_too():
    merged = Bags([sparse.csr_array(bag) for bag in bags[:3]]).merge([*"bab"])
    assert_array_equal(merged[0], np.r_[bags[0], bags[2]])
    assert merged.slides is None
    assert Row().transform(np.ones((2, 16, 16, 3))).merge([0, 0]).regions[0].image_shape == (16, 32)
