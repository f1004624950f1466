"""Measure the bag generators on colorectal tiles. Needs opencv-python-headless."""

import tempfile
from pathlib import Path

import numpy as np
from lib.pages import markdown_table
from lib.tasks import GENERATORS, tiles
from lib.timing import in_fresh_process, peak, typical_seconds
from sklearn.cluster import KMeans

from skmipl import SBN, SIFT, KMeansSeg, Patches, Row
from skmipl.bag_generators._kmeans_seg import block_features


def opencv_sift(images):
    """Describe our 25 patches. OpenCV's cells are 1.5 times the size of a keypoint."""
    import cv2

    cv2.setNumThreads(1)
    centres = 23.5 + 44 * np.arange(5)
    points, sift = (
        [cv2.KeyPoint(x, y, 11 / 1.5, 0) for y in centres for x in centres],
        cv2.SIFT_create(),
    )
    return [sift.compute(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), points)[1] for image in images]


def kmeans_loop(images, min_gain=KMeansSeg.min_gain):
    """Apply the same rule for the number of segments to the same features."""
    for image in images:
        blocks, scatter = block_features(image / np.float32(255)).reshape(-1, 6), np.inf
        for k in range(3, 7):
            previous, scatter = scatter, KMeans(k, n_init=1, random_state=0).fit(blocks).inertia_
            if scatter > (1 - min_gain) * previous:
                break


def generator_speed():
    pictures = tiles()[0][::6]
    arrays = [np.asarray(picture) for picture in pictures]
    resizing = "Pillow's `resize((8, 8))`", lambda: [p.resize((8, 8)) for p in pictures]
    cases = [
        (Row(), *resizing),
        (SBN(), *resizing),
        (SIFT(), "OpenCV, on the same 25 patches", lambda: opencv_sift(arrays)),
        (KMeansSeg(), "A loop over `KMeans`, by the same rule", lambda: kmeans_loop(arrays)),
    ]
    rows = []
    for generator, name, rival in cases:
        ours, theirs = typical_seconds([lambda g=generator: g.transform(arrays), rival], 7)
        each = (f"{1000 * time / len(arrays):.2f} ms" for time in (ours, theirs))
        rows.append([type(generator).__name__, name, *each, f"{ours / theirs:.2f}"])
    # OpenCV's directions run the other way round.
    theirs = np.reshape(opencv_sift(arrays), (-1, 16, 8))[..., -np.arange(8)].reshape(-1, 128)
    pairs = zip(SIFT().transform(arrays).pack(), theirs, strict=True)
    correlation = np.median([np.corrcoef(a, b)[0, 1] for a, b in pairs if a.any() and b.any()])
    table = markdown_table(["", "Rival", "Ours, per tile", "The rival's", "Ratio"], rows)
    return (
        f"{table}\n\n"
        + f"Our SIFT descriptors correlate with OpenCV's at a median of {correlation:.2f}."
    )


def peak_of(generator, paths):
    generator.transform(paths)
    return f"{peak():,.0f} MB"


def generator_memory():
    generators = {name: GENERATORS[name] for name in ("Row", "SBN", "KMeansSeg", "SIFT")}
    generators["Raw patches"] = Patches()
    generators["ResNet-50, `resize=32`"] = Patches(encoder="microsoft/resnet-50", resize=32)
    generators["DINOv2, `resize=28`"] = Patches(encoder="facebook/dinov2-small", resize=28)
    with tempfile.TemporaryDirectory() as folder:
        pictures = tiles()[0]
        paths = [Path(folder) / f"{number}.jpg" for number in range(7000)]
        for number, path in enumerate(paths):
            pictures[number % len(pictures)].save(path)
        peaks = [in_fresh_process(peak_of, generator, paths) for generator in generators.values()]
    return markdown_table(list(generators), [peaks])


TABLES = {"generator-speed": generator_speed, "generator-memory": generator_memory}
