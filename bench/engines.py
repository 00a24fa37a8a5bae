"""Times inference engines against each other: each in its own process, taking turns."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.models import CACHE, Arrays, Model

Run = Callable[[Arrays], Sequence[Any]]  # from the inputs to all the outputs


@dataclass(frozen=True)
class Job:
    onnx: Path
    library: Path  # the same model, compiled by Tenon
    inputs: Arrays
    threads: int
    model: Model | None = None  # for the engines that start from PyTorch
    precision: str = "f32"  # for OpenVINO


@dataclass(frozen=True)
class Result:
    seconds: float  # the median
    outputs: list[NDArray[Any]]

    @property
    def output(self) -> NDArray[Any]:
        return self.outputs[0]


def load_tenon(job: Job) -> Run:
    import tenon

    model = tenon.load(job.library, threads=job.threads)
    single = len(model.outputs) == 1
    run: Callable[..., Any] = model
    return lambda inputs: [run(**inputs)] if single else run(**inputs)


def onnxruntime_session(path: Path, threads: int) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def load_onnxruntime(job: Job) -> Run:
    session = onnxruntime_session(job.onnx, job.threads)
    return lambda inputs: session.run(None, inputs)


def load_openvino(job: Job) -> Run:
    import openvino

    # Left alone, it drops to bf16 where the CPU has it.
    settings = {
        "INFERENCE_PRECISION_HINT": job.precision,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
    }
    request = openvino.Core().compile_model(job.onnx, "CPU", settings).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()


def openvino_has_bf16() -> bool:
    """Without it, OpenVINO takes the hint and stays in float32."""
    import openvino

    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def load_inductor(job: Job) -> Run:
    os.environ |= {"TORCHINDUCTOR_FREEZING": "1", "TORCHINDUCTOR_CACHE_DIR": str(CACHE.parent / "inductor")}
    import torch

    from bench import pytorch

    assert job.model
    torch.set_num_threads(job.threads)
    torch.set_grad_enabled(False)
    module = torch.compile(pytorch.load(job.model), dynamic=False)
    return lambda inputs: [module(*map(torch.from_numpy, inputs.values())).numpy()]


def load_ncnn(job: Job) -> Run:
    """It has no batch axis, so it takes one image at a time."""
    import ncnn

    from bench import conversions

    assert job.model
    graph, weights = conversions.for_ncnn(job.model)
    net = ncnn.Net()
    net.opt.num_threads = job.threads
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = net.opt.use_bf16_storage = False
    net.load_param(str(graph))
    net.load_model(str(weights))

    def classify(image: NDArray[Any]) -> NDArray[Any]:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(image))
            return np.array(extractor.extract("out0")[1])

    return lambda inputs: [[classify(image) for image in inputs["input"]]]


ENGINES = {
    "Tenon": load_tenon,
    "ORT": load_onnxruntime,
    "OpenVINO": load_openvino,
    "Inductor": load_inductor,
    "ncnn": load_ncnn,
}
ONNX_ENGINES = ("Tenon", "ORT", "OpenVINO")

# Of this worker process.
_engine: Run
_run: Callable[[], Sequence[Any]]


def _load(engine: str, job: Job) -> None:
    global _engine
    _engine = ENGINES[engine](job)


def _start(inputs: Arrays, seconds: float) -> list[NDArray[Any]]:
    global _run
    _run = partial(_engine, inputs)
    outputs = [np.array(output) for output in _run()]
    _time_round(seconds)
    return outputs


def _time_round(seconds: float) -> list[float]:
    for _ in range(2):  # wakes the threads and refills the caches after the other engines' turns
        _run()
    times: list[float] = []
    end = time.perf_counter() + seconds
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


class Track:
    """A process for each entrant, which lasts from one race to the next."""

    def __init__(self, workers: Mapping[str, ProcessPoolExecutor], round_seconds: float) -> None:
        self.workers = workers
        self.round_seconds = round_seconds

    def load(self, entrants: Mapping[str, tuple[str, Job]]) -> None:
        """Each is an engine with its job."""
        for name, worker in self.workers.items():
            worker.submit(_load, *entrants[name]).result()

    def race(self, inputs: Arrays, rounds: int) -> dict[str, Result]:
        outputs = {
            name: worker.submit(_start, inputs, self.round_seconds).result() for name, worker in self.workers.items()
        }
        times: dict[str, list[float]] = {name: [] for name in self.workers}
        for _ in range(rounds):
            for name, worker in self.workers.items():
                times[name] += worker.submit(_time_round, self.round_seconds).result()
        return {name: Result(statistics.median(times[name]), outputs[name]) for name in self.workers}

    def time_together(self) -> list[list[float]]:
        """One round of all at once, on the inputs of the last race."""
        rounds = [worker.submit(_time_round, self.round_seconds) for worker in self.workers.values()]
        return [each.result() for each in rounds]


@contextmanager
def track(names: Iterable[str], round_seconds: float = 0.25) -> Iterator[Track]:
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        yield Track({name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}, round_seconds)


@contextmanager
def racers(entrants: Mapping[str, tuple[str, Job]]) -> Iterator[Callable[[Arrays, int], dict[str, Result]]]:
    """Loads each entrant once. Gives a function that races them on any inputs."""
    with track(entrants) as processes:
        processes.load(entrants)
        yield processes.race


def race(job: Job, rounds: int, engines: Sequence[str] = ONNX_ENGINES) -> dict[str, Result]:
    with racers({engine: (engine, job) for engine in engines}) as race_on:
        return race_on(job.inputs, rounds)
