"""CPU time and peak memory."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np


def seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def typical_seconds(functions, rounds=3):
    return np.median([[seconds(function) for function in functions] for _ in range(rounds)], axis=0)


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as fresh:
        return fresh.submit(function, *arguments).result()
