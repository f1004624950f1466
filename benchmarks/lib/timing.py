"""CPU time, peak memory and the name of the hardware."""

import multiprocessing
import platform
import re
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits


def one_thread():
    torch.set_num_threads(1)
    threadpool_limits(1)


def hardware(device="cpu"):
    if torch.device(device).type == "cuda":
        return torch.cuda.get_device_name(device)
    details = Path("/proc/cpuinfo")
    name = details.exists() and re.search(r"model name\s*: (.*)", details.read_text())
    return name[1] if name else platform.processor() or platform.machine()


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
