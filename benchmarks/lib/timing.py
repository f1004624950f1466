"""CPU time and peak memory."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
from threadpoolctl import threadpool_limits


def one_thread():
    torch.set_num_threads(1)
    threadpool_limits(1)


def seconds(function, clock=time.process_time):
    start = clock()
    function()
    return clock() - start


def typical_seconds(functions, rounds=3, clock=time.process_time):
    return np.median(
        [[seconds(function, clock) for function in functions] for _ in range(rounds)], axis=0
    )


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as fresh:
        return fresh.submit(function, *arguments).result()
