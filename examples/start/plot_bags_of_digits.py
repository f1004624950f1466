"""
Learning digits from ambiguous bags
===================================

Each bag holds a few images of one even digit among odd ones. Its label is a pair of even digits,
of which only one is true. MIPLClassifier learns both which digit is meant and which images show it.

Give a file name as an argument to save the picture instead of showing it, with a report beside it.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from skmipl import ELIMIPLClassifier, MIPLClassifier
from skmipl.datasets import load_digits_mipl
from skmipl.model_selection import cross_val_proba
from skmipl.report import write_report

train = load_digits_mipl(subset="train")
test = load_digits_mipl(subset="test")
print(train.data)

model = MIPLClassifier(classes=train.classes, random_state=0, verbose=1)
model.fit(train.data, train.candidates)
published = ELIMIPLClassifier(classes=train.classes, random_state=0, verbose=1)
published.fit(train.data, train.candidates)

# %%
# True labels appear only now, to judge the model. It is not told the test bags' candidates.
print(f"Test accuracy, MIPLClassifier: {model.score(test.data, test.target):.1%}")
print(f"Test accuracy, ELIMIPL:        {published.score(test.data, test.target):.1%}")
print(f"Guessing among the candidates: {np.mean(1 / test.candidates.sum(axis=1)):.1%}")

# %%
# The evidence shows which images decided. Here is the first test bag of each class.
shown = np.unique(test.target, return_index=True)[1]
bags = test.data[shown]
figure, axes = plt.subplots(len(bags), bags.sizes.max(), figsize=(11, 4.6), layout="constrained")
figure.suptitle("Test bags, with each image's share of the evidence in %")

for row, index, bag, weights, predicted in zip(
    axes, shown, bags, model.attention(bags), model.predict(bags), strict=True
):
    for ax in row:
        ax.axis("off")
    for ax, image, weight in zip(row, bag, weights[:, 0], strict=False):
        attended = weight > 1 / len(bag)
        ax.imshow(image[0], cmap="Reds" if attended else "Greys", vmax=1 if attended else 2)
        ax.set_title(f"{100 * weight:.0f}", fontsize=9, color="C3" if attended else "grey", pad=2)
    candidates = " or ".join(map(str, test.classes[test.candidates[index] == 1]))
    caption = f"candidates: {candidates}\npredicted: {predicted}\ntrue: {test.target[index]}"
    row[0].text(-0.3, 0.5, caption, ha="right", va="center", transform=row[0].transAxes)

if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=100)
    proba = cross_val_proba(model.set_params(verbose=0), train.data, train.candidates, cv=2)
    report = Path(sys.argv[1]).with_name("report.html")
    write_report(model, train.data, train.candidates, report, proba=proba, overwrite=True)
    print(f"Saved the picture as {sys.argv[1]}, and a report as {report}")
else:
    plt.show()
