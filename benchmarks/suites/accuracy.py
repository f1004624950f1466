"""Which estimators meet which tasks, on how many splits. Each entry of SUITES runs by its name."""

from lib.field import NAMES
from lib.fitting import Suite
from lib.methods import SINGLE_POSITIVE, defaults, published
from lib.neighbours import (
    MIL_FILES,
    NEWSGROUPS,
    instance_accuracy,
    own_score,
    per_class_precision,
)
from lib.scores import (
    accuracy_by_r,
    calibration_table,
    mean_over_sets,
    members_table,
    over_draws,
    pooled_calibration,
    with_bins,
    with_calibration,
    with_members,
    worst_and_median,
)
from lib.stress import CASES
from lib.tasks import GENERATORS

from skmipl import pll


def each(names, *variants):
    return [f"{name} {variant}" for name in names for variant in variants]


ELIMIPL = "ELIMIPLClassifier()"
BAGS = ["MNIST", "FMNIST", "Birdsong", "SIVAL6"]
REAL = ["Lost", "MSRCv2", "BirdSong"]
SEVERAL_VIEWS = ["DPLL", "DASM", "SASM", "PiCO", "PaPi", "SoLar", "CroSel"]
ALL_PLL = defaults("PRODEN", "CC", "RC", "LWS", "PL-KNN", "PL-AGGD", "VALEN", *SEVERAL_VIEWS)
assert len(ALL_PLL) == len(pll.__all__) - 1  # the kernel ridge is measured on bags

VALEN_FORMS = defaults("PRODEN", "VALEN") | {"VALEN, paper's form": "VALENClassifier(form='paper')"}
ALL_MIPL = defaults("ELIMIPL", "DEMIPL", "MIPLMA", "ProMIPL", "FastMIPL", "CDL") | {
    "MIPLGP": "MIPLGP()"
}
MIPL_GRID = {
    f"{name}, {setting}": f"{name}Classifier.from_paper(*paper, {setting})"
    for name, settings in {
        "DEMIPL": [f"lr={lr}, attention_weight={w}" for lr in (0.01, 0.05) for w in (1e-4, 1e-3)],
        "MIPLMA": ["lr=0.01", "lr=0.05"],
        "CDL": ["lr=0.01", "lr=0.05"],
        "ProMIPL": ["lr=0.005", "lr=0.02"],
    }.items()
    for setting in settings
}

MIL = defaults("RGMIL", "DSMIL", "AttentionMIL")
MULTILABEL = ["scene", "yeast", "Corel5k"]


def over_seeds(estimators, tasks, scoring=None):
    return Suite(estimators, [f"{task}, seeds" for task in tasks], 10, scoring, worst_and_median)


SUITES = {
    "seeds": over_seeds(defaults("MIPL") | ALL_MIPL, ["Easy r=1", "SIVAL6 r=2"]),
    "seeds-pll": over_seeds(
        {name: made for name, made in ALL_PLL.items() if not name.startswith("PL-")},
        ["Dermatology r=3", "SyntheticControl r=3"],
    ),
    "seeds-mil": over_seeds(MIL, ["Easy r=0"]),
    "seeds-spmll": over_seeds(
        {"EM-APL": SINGLE_POSITIVE["EM-APL"]} | defaults("SMILE", "LAGC", "MIME"),
        ["scene", "yeast"],
        own_score,
    ),
    "field": Suite(
        defaults("AutoMIPL", "MIPL")
        | {
            "Kernel ridge": "KernelRidgeClassifier(reduction='meanstd')",
            "PL-AGGD on the mean": "PLAGGDClassifier()",
        },
        each(NAMES, 0, 1, 2),
        n_splits=1,
        scoring=with_members,
        table=over_draws,
        further_tables={"members": members_table},
    ),
    "auto": Suite(
        defaults("AutoMIPL"),
        each(["FMNIST", "BirdsongDisjoint", "SIVAL6"], "r=3"),
        n_splits=5,
        scoring=with_members,
        table=members_table,
    ),
    "default": Suite(
        defaults("MIPL"),
        each([*BAGS[:3], "BirdsongDisjoint", "SIVAL6"], "r=1", "r=2", "r=3"),
        n_splits=10,
        scoring=with_bins,
        table=accuracy_by_r,
        further_tables={"calibration": pooled_calibration},
    ),
    "default-ablation": Suite(
        {"Defaults": "MIPLClassifier()"}
        | {
            change: f"MIPLClassifier({change})"
            for change in (
                "init='uniform'",
                "instance_fraction=1",
                "instance_dropout=0",
                "augmentation=None",
                "calibration_fraction=0",
            )
        },
        each(BAGS[1:], "r=3"),
        n_splits=3,
    ),
    "default-stress": Suite(
        defaults("MIPL", "ELIMIPL", "FastMIPL"), [*CASES, *each(["Tiles"], *GENERATORS)], n_splits=2
    ),
    "elimipl-init": Suite(
        {"Uniform": ELIMIPL, "Leave-one-out": "ELIMIPLClassifier(init='leave_one_out')"},
        each(BAGS, "r=3"),
        n_splits=3,
    ),
    "elimipl": Suite(
        {"ELIMIPL": ELIMIPL},
        each([*BAGS[:3], "BirdsongDisjoint", "SIVAL6"], "r=1", "r=2", "r=3"),
        n_splits=5,
    ),
    "mipl-grid": Suite(MIPL_GRID, ["Birdsong r=1"], n_splits=1, seed=1, blind=True),
    "mipl": Suite(
        ALL_MIPL,
        each(BAGS[:3], "r=1"),
        n_splits=3,
        scoring=with_calibration,
        further_tables={"calibration": calibration_table},
    ),
    "mipl-hard": Suite(ALL_MIPL, each(BAGS[:3], "r=3"), n_splits=3),
    "mipl-paper": Suite(
        published("FastMIPL", "ProMIPL", "DEMIPL", "MIPLMA", "CDL")
        | {
            "MIPLMA, softmax head": "MIPLMAClassifier.from_paper(*paper, head='softmax')",
            "CDL, bounded head": "CDLClassifier.from_paper(*paper, head='bounded')",
        },
        ["Birdsong r=1"],
        n_splits=1,
        scoring=with_calibration,
        further_tables={"calibration": calibration_table},
    ),
    "tiles": Suite(
        {"ELIMIPL": ELIMIPL}
        | {f"PRODEN, {r}": f"PRODENClassifier(reduction={r!r})" for r in ("mean", "maxmin")},
        each(["Tiles"], *GENERATORS),
        n_splits=5,
    ),
    "mil": Suite(MIL, list(MIL_FILES)[:6], n_splits=30),
    "mil-newsgroups": Suite(
        MIL
        | {
            "Logistic regression on maxima and minima": "on_extremes()",
        },
        NEWSGROUPS,
        n_splits=10,
        table=mean_over_sets,
    ),
    "mil-wide": Suite(MIL, ["Web", "UCSB"], n_splits=30),
    "mil-digits": Suite(
        {
            "RGMIL": "RGMILClassifier(ordered=True)",
            "RGMIL, published targets": "RGMILClassifier(ordered=True, cumulative=False)",
            "RGMIL, 16 instances a step": "RGMILClassifier(ordered=True, max_bag_instances=16)",
            "DSMIL": "DSMILClassifier(ordered=True)",
            "DSMIL, unordered": "DSMILClassifier()",
            "DSMIL, 16 instances a step": "DSMILClassifier(ordered=True, max_bag_instances=16)",
        }
        | {
            p.title(): f"AttentionMILClassifier(pooling={p!r})"
            for p in ("gated", "attention", "max", "mean")
        },
        ["DigitBags"],
        n_splits=1,
        scoring=instance_accuracy,
    ),
    "spmll": Suite(SINGLE_POSITIVE, MULTILABEL, n_splits=5, scoring=own_score),
    "spmll-full": Suite(
        {"All labels": SINGLE_POSITIVE["AN"]},
        each(MULTILABEL, "full"),
        n_splits=5,
        scoring=own_score,
    ),
    "spmll-images": Suite(SINGLE_POSITIVE, ["Composites"], n_splits=1, scoring=per_class_precision),
    "spmll-queries": Suite(
        {
            loss.upper(): f"SinglePositiveClassifier({loss=}, encoder=backbone(pooled=True))"
            for loss in ("an", "epr")
        }
        | {n: f"{n}Classifier(encoder=backbone())" for n in ("LAGC", "MIME")},
        ["Composites"],
        n_splits=3,
        scoring=per_class_precision,
    ),
    "pll-real": Suite(ALL_PLL, REAL, n_splits=5),
    "pll-easy": Suite(ALL_PLL, each(["Dermatology", "SyntheticControl", "Digits"], "r=3"), 5),
    "pll-paper-a": Suite(
        {name: f"tuned({e})" for name, e in published("RC", "CC").items()} | published("PL-KNN"),
        each(REAL, "90/10"),
        n_splits=5,
    ),
    "pll-paper-b": Suite(published("PRODEN", "PL-KNN"), REAL, n_splits=5),
    "pll-paper-c": Suite(published("PL-AGGD", "PL-KNN"), each(REAL, "50/50"), n_splits=10),
    "pll-valen": Suite(
        VALEN_FORMS,
        each(["Yeast", "Texture", "Dermatology", "SyntheticControl"], "uniform", "instance"),
        n_splits=5,
    ),
    "pll-images": Suite(defaults("PRODEN", *SEVERAL_VIEWS), ["Fashion flip"], n_splits=1),
    "pll-dasm": Suite(
        {
            f"DASM-{t[0]}": f"DASMClassifier(targets={t[1]!r})"
            for t in zip("HSE", ["hard", "once", "epoch"], strict=True)
        }
        | {"No augmentation": "DASMClassifier(augmentation=None, strong_augmentation=None)"},
        ["Fashion flip"],
        n_splits=1,
    ),
    "pll-long-tail": Suite(defaults("PRODEN", "SoLar"), ["Fashion long-tail"], n_splits=1),
    "pll-instance": Suite(
        VALEN_FORMS | {"PRODEN with StreamPurify": "PRODENClassifier(stream_purify=True)"},
        ["Fashion instance"],
        n_splits=1,
    ),
}
