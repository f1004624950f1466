"""
Five ways to turn an image into a bag
=====================================

A generator decides what an instance is, and so what a model can point at. Each panel shows one
instance of the same photograph, with the shape of the whole bag.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image

from skmipl import SBN, SIFT, KMeansSeg, Patches, Row

image = load_sample_image("flower.jpg")[::2, 100:527:2]
_, axes = plt.subplots(1, 5, figsize=(12, 3), layout="constrained")
for ax, generator in zip(axes, [Row(), SBN(), KMeansSeg(), SIFT(), Patches()], strict=True):
    bags = generator.transform([image])
    inside = bags.regions[0].mask(len(bags[0]) // 2)
    ax.imshow(np.where(inside[..., None], image, 190 + image // 4))
    ax.contour(inside, [0.5], colors="black", linewidths=1)
    ax.set(title=f"{type(generator).__name__}\n{bags[0].shape}", xticks=[], yticks=[])
plt.show()
