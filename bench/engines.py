"""Times inference engines against each other: each in its own process, taking turns."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.models import Arrays

Run = Callable[[], Any]  # returns the first output
ROUND_SECONDS = 0.25


@dataclass(frozen=True)
class Job:
    onnx: Path  # with fixed shapes
    library: Path  # the same model, compiled by Tenon
    inputs: Arrays
    threads: int


@dataclass(frozen=True)
class Result:
    seconds: float  # the median
    output: NDArray[Any]


def load_tenon(job: Job) -> Run:
    import tenon

    model = tenon.load(job.library, threads=job.threads)
    return lambda: model(**job.inputs)


def load_onnxruntime(job: Job) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    session = onnxruntime.InferenceSession(job.onnx, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, job.inputs)[0]


def load_openvino(job: Job) -> Run:
    import openvino

    # Left alone, it drops to bf16 where the CPU has it.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": job.threads}
    request = openvino.Core().compile_model(job.onnx, "CPU", settings).create_infer_request()
    return lambda: request.infer(job.inputs, share_inputs=True, share_outputs=True)[0]


ENGINES = {"Tenon": load_tenon, "ORT": load_onnxruntime, "OpenVINO": load_openvino}

_run: Run  # the engine of this worker process


def _start(engine: str, job: Job) -> NDArray[Any]:
    global _run
    _run = ENGINES[engine](job)
    output = np.array(_run())
    _time_round()
    return output


def _time_round() -> list[float]:
    for _ in range(2):  # wakes the threads and refills the caches after the other engines' turns
        _run()
    times: list[float] = []
    end = time.perf_counter() + ROUND_SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        _run()
        times.append(time.perf_counter() - start)
    _wait_until_idle()
    return times


def _wait_until_idle() -> None:
    """Thread pools spin for a while after a run, which would slow the next engine."""
    busy = True
    while busy:
        before = time.process_time()
        time.sleep(0.02)
        busy = time.process_time() - before > 0.002


def race(job: Job, rounds: int, engines: Sequence[str] = tuple(ENGINES)) -> dict[str, Result]:
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        workers = {engine: stack.enter_context(ProcessPoolExecutor(1, spawn)) for engine in engines}
        outputs = {engine: worker.submit(_start, engine, job).result() for engine, worker in workers.items()}
        times: dict[str, list[float]] = {engine: [] for engine in engines}
        for _ in range(rounds):
            for engine, worker in workers.items():
                times[engine] += worker.submit(_time_round).result()
    return {engine: Result(statistics.median(times[engine]), outputs[engine]) for engine in engines}
