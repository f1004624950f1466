"""The main table of each paper: its data sets, its methods, and how our protocol differs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from lib import neighbours
from lib import paper_data as data
from lib.methods import REDUCED, SINGLE_POSITIVE
from lib.tasks import REAL_FILES

ABLATIONS = {
    "No scaling factor": "pooling='softmax'",
    "DEMIPL's attention": "pooling='sigmoid'",
    "Mapping alone": "mu=0.0, gamma=0.0",
    "Mapping and sparsity": "gamma=0.0",
    "Mapping and inhibition": "mu=0.0",
    "Sparsity at a weight of 1": "mu=1.0, gamma=0.0",
    "Inhibition at a weight of 1": "mu=0.0, gamma=1.0",
}


@dataclass
class Row:
    sources: list[data.Source]  # the official files first
    paper: tuple  # the arguments of from_paper
    scoring: Callable | None = None
    percent: bool = False  # to match the published figures
    needs_backbone: bool = False


@dataclass
class Column:
    """A method, as expressions for make_estimator."""

    defaults: str
    published: str | None = None
    rows: str = "*"  # the pattern of those on which it is run


@dataclass
class Table:
    title: str
    rows: dict[str, Row]
    columns: dict[str, Column]
    n_splits: int
    notes: list[str]
    reference: str | None = None  # the column whose wins, ties and losses are counted


def method(estimator, options=""):
    return Column(f"{estimator}({options})", f"{estimator}.from_paper(*paper, {options})")


def elimipl():
    rebuilt = {name: (name, "rebuilt") for name in ("MNIST", "FMNIST", "Birdsong")}
    rebuilt["SIVAL"] = "SIVAL6", "rebuilt with 6 of 25 classes"
    rows = {
        f"{name} r={r}": Row(
            [data.official_bags(name, r), data.rebuilt_bags(ours, r, origin)], (name, r)
        )
        for name, (ours, origin) in rebuilt.items()
        for r in (1, 2, 3)
    }
    for name in "C-Row", "C-SBN", "C-KMeans", "C-SIFT":
        rows[name] = Row([data.official_bags(name)], (name,))
    columns = {name: method(f"{name}Classifier") for name in ("ELIMIPL", "DEMIPL")}
    columns["MIPLGP"] = method("MIPLGP")
    columns |= {name: Column(made) for name, made in REDUCED.items()}
    for name, change in ABLATIONS.items():
        columns[name] = replace(method("ELIMIPLClassifier", change), rows="Birdsong *")
    notes = [
        "The first three methods' figures are from the paper's Table 2, and on the four CRC sets "
        "from Table 3 of CDL (Tang et al., TPAMI 2026). Those of the methods on reduced bags are "
        "from MIPLMA (Tang et al., NeurIPS 2024), and those of the ablations from the paper's "
        "Tables 4, 5 and A5.",
        "MIPLGP keeps inducing points, and takes each of its published steps on 600 random "
        "instances. Its exact form would need from 9 GB on the rebuilt SIVAL to over 200 GB. We "
        "standardise Birdsong for it, and every set for the neural methods, FMNIST by pixel.",
        "The ablations keep the full recipe's loss weights of 10, at which sparsity and inhibition "
        "only work together. So we also give each of them alone at a weight of 1.",
        "A rebuilt set has other bags, candidates and splits than the official one, so its scores "
        "are only roughly comparable. With 6 classes, SIVAL is a much easier problem.",
        "The paper sets its parameters cell by cell and states no validation protocol. We search "
        "nothing, and score the last epoch.",
    ]
    title = "ELIMIPL (Tang, Zhang and Zhang, IJCAI 2024): accuracy on ten 70/30 splits"
    return Table(title, rows, columns, 10, notes, reference="ELIMIPL")


def valen():
    sets = {n: [data.candidate_table(REAL_FILES[n])] for n in ("Lost", "MSRCv2", "BirdSong")}
    sets |= {n: [data.candidate_table(n, public=False)] for n in ("Soccer Player", "Yahoo! News")}
    rows = {name: Row(sources, (name,), percent=True) for name, sources in sets.items()}
    rules = {
        "instance": {"scheme": "instance"},
        "uniform": {"scheme": "flip", "q": 0.5, "constraint": "ambiguous"},
    }
    for variant, rule in rules.items():
        sets = {name: [data.uci_table(name, rule)] for name in data.UCI_FILES}
        sets["20Newsgroups"] = [data.candidate_table(f"20Newsgroups_{variant}", public=False)]
        for name, folder in {
            "MNIST": "mnist",
            "FMNIST": "fashion-mnist",
            "KMNIST": "kmnist",
        }.items():
            whole = data.with_trials(data.idx_images(folder), rule, 5)
            sets[name] = [whole, data.training_images_only(folder, rule)]
        sets["CIFAR-10"] = [data.with_trials(data.cifar_images(10), rule, 5)]
        rows |= {f"{name} {variant}": Row(s, (name,), percent=True) for name, s in sets.items()}
    columns = {
        "VALEN": method("VALENClassifier"),
        "VALEN, paper's form": method("VALENClassifier", "form='paper'"),
        "PRODEN": method("PRODENClassifier"),
        "CC": method("CCClassifier"),
    }
    notes = [
        "We have not seen the paper's own table, so we quote no figure from it. The rows follow "
        "its appendix and program. The figures shown are from PLENCH (Wang et al., ICLR 2025), "
        "which tunes an MLP by covering rate and gives standard errors: a rough guide only.",
        "VALEN is the model of the authors' program, which is not that of their paper.",
        "We draw the instance-dependent and uniform candidates, once, by the program's rules. An "
        "image set with a test part repeats that split five times, with our own small network.",
        "The paper averages its last ten epochs; we score the last. The authors' conference "
        "program repeats one fold, and their journal program stops early on true labels. We use "
        "five different splits, and true labels choose nothing.",
    ]
    title = "VALEN (Xu, Qiao, Geng and Zhang, NeurIPS 2021): accuracy in % on five 80/20 splits"
    return Table(title, rows, columns, 5, notes)


def dasm():
    sets = {
        f"{name} q={q}": (images, {"scheme": "flip", "q": q, "constraint": "not_full"})
        for name, images, rates in [
            ("Fashion-MNIST", data.idx_images("fashion-mnist"), (0.3, 0.7)),
            ("CIFAR-100", data.cifar_images(100), (0.05, 0.1)),
        ]
        for q in rates
    }
    sets["mini-ImageNet instance"] = data.listed_images("mini-ImageNet", 84), {"scheme": "instance"}
    rows = {name: Row([data.with_trials(*how, 3)], (), percent=True) for name, how in sets.items()}
    columns = {name: method(f"{name}Classifier") for name in ("DASM", "SASM", "DPLL")}
    for letter, targets in {"H": "hard", "S": "once", "E": "epoch"}.items():
        columns[f"DASM-{letter}"] = method("DASMClassifier", f"{targets=}")
    plain = "augmentation=None, strong_augmentation=None"
    columns["DASM, no augmentation"] = method("DASMClassifier", plain)
    notes = [
        "The figures are from the paper's Table 2.",
        "We draw the candidates, once, and the trials differ in the seed of the fit.",
        "The network and the augmentations are our small ones, not the paper's, so expect lower "
        "scores, above all on colour images. DPLL has the settings of its own authors.",
        "The paper picks among four learning rates. We fix 0.05, and score the last epoch.",
    ]
    title = "DASM and SASM (Lv et al., NeurIPS 2024): accuracy in % over three trials"
    return Table(title, rows, columns, 3, notes)


def mime():
    rows = {
        name: Row(
            [data.with_single_positives(data.listed_images(name, 448), 5)],
            (name,),
            neighbours.per_class_precision,
            percent=True,
            needs_backbone=True,
        )
        for name in ("VOC", "COCO", "NUS", "CUB")
    }
    for name in "scene", "yeast", "Corel5k":
        rows[name] = Row([data.multilabel_table(name)], (name,), neighbours.own_score)
    columns = {name: method(f"{name}Classifier") for name in ("MIME", "LAGC", "SMILE")}
    columns |= {name: Column(made) for name, made in SINGLE_POSITIVE.items() if name not in columns}
    notes = [
        "The four image sets are the paper's Table 1, as shown on the authors' slides, in mean "
        "average precision (%). We draw the observed labels once, and five trials are our choice.",
        "scene, yeast and Corel5k are not in that table. They show the average precision of each "
        "example's ranking, beside Table 8 of CRISP (Liu et al., NeurIPS 2025). That splits "
        "80/10/10; we need no validation part, and test on 20 %.",
        "The papers choose the epoch and the parameters on a fully labelled validation set, and "
        "tell EPR and ROLE the true mean number of labels. We do neither, which can cost much.",
    ]
    title = "MIME (Liu, Xu, Lv and Geng, ICML 2023): one observed label, five trials"
    return Table(title, rows, columns, 5, notes)


def rgmil():
    classic = "MUSK1", "MUSK2", "Fox", "Tiger", "Elephant", "UCSB"
    rows = {name: Row([data.classic_bags(name)], (name,)) for name in classic}
    rows["Messidor"] = Row([data.bag_cells("messidor", public=False)], ("Messidor",))
    for name in neighbours.NEWSGROUPS:
        rows[name] = Row([data.bag_cells(f"newsgroups/{name.split()[1]}")], ("Newsgroups",))
    for n in range(1, 10):
        rows[f"Web {n}"] = Row([data.bag_cells(f"web/web{n}", public=False)], ("Web",))
    rows["Web 1"].sources.append(data.classic_bags("Web", "75 of 113 bags"))
    columns = {name: method(f"{name}Classifier") for name in ("RGMIL", "DSMIL")}
    notes = [
        "The figures are from the paper's appendix, and for MUSK1 from the authors' description "
        "of their project. For some groups of sets we have only the range.",
        "The published figures are not a fair target. Their files hold the label as a last "
        "feature, their folds are not shuffled, and each fold reports its best epoch on the test "
        "bags. We drop that feature, shuffle and stratify the folds, and score the last epoch.",
        "The paper's experiments on bags of digits and on pain are not part of this table.",
    ]
    title = "RGMIL (Du et al., NeurIPS 2023): accuracy on five times ten folds"
    return Table(title, rows, columns, 50, notes)


TABLES = {table.__name__: table for table in (elimipl, valen, dasm, mime, rgmil)}
