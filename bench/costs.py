"""What a model costs beside its arithmetic: starting up, being called, sharing the cores, and lying idle."""

import statistics
import subprocess
import sys
import time
import timeit
from argparse import Namespace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from bench import command
from bench.engines import Job, track
from bench.models import MODELS
from bench.networks import MB, NAME_WIDTH, fix_shapes
from bench.table import Table

# Each is a whole program, given a model and its inputs. It ends by printing the time.
FIRST_RESULT = {
    "Tenon": "import tenon; tenon.load(model, threads=threads)(**inputs)",
    "ORT": "import onnxruntime as ort; options = ort.SessionOptions(); options.intra_op_num_threads = threads\n"
    "session = ort.InferenceSession(model, options); session.run(None, inputs)",
}
PROGRAM = """import sys, time, numpy
model, inputs, threads = sys.argv[1], dict(numpy.load(sys.argv[2])), int(sys.argv[3])
{}
print(time.monotonic(), next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))"""


def first_result(engine: str, model: Path, inputs: Path, threads: int) -> tuple[float, float]:
    """The seconds from starting Python, and the most bytes resident."""
    start = time.monotonic()
    arguments = [sys.executable, "-c", PROGRAM.format(FIRST_RESULT[engine]), str(model), str(inputs), str(threads)]
    end, kilobytes = subprocess.run(arguments, check=True, stdout=subprocess.PIPE).stdout.split()
    return float(end) - start, int(kilobytes) * 1024


def native_first_result(library: Path, inputs: Path, threads: int) -> float:
    start = time.monotonic()
    arguments = [command.TENON, "run", library, "--inputs", inputs, "--threads", str(threads)]
    subprocess.run(list(map(str, arguments)), check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def shared_speed(job: Job) -> float:
    """Of the slower of two processes that run at once, as a share of one's alone."""
    with track(("first", "second"), 1) as processes:
        processes.load({name: ("Tenon", job) for name in processes.workers})
        alone = processes.race(job.inputs, 1)["first"].seconds
        return alone / max(statistics.mean(times) for times in processes.time_together())


def idle_share(job: Job) -> float:
    """Of one core, in the half second that starts 10 ms after a call."""
    import tenon

    model = tenon.load(job.library, threads=job.threads)
    model(**job.inputs)
    time.sleep(0.01)
    before = time.process_time()
    time.sleep(0.5)
    return (time.process_time() - before) / 0.5


def print_call_costs(options: Namespace, folder: Path) -> None:
    import tenon

    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [4]) for name in "xy"]
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "tiny", values[:1], values[1:])
    onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)]), folder / "tiny.onnx")
    command.compile_seconds(folder / "tiny.onnx", folder / "tiny.so", options.target)
    model, x = tenon.load(folder / "tiny.so"), np.ones(4, np.float32)
    from_python = statistics.median(timeit.repeat(lambda: model(x), number=10_000, repeat=21)) / 10_000
    from_c = command.median_seconds(folder / "tiny.so")
    print(f"\nA call to a Relu of four floats: {from_c * 1e6:.2f} us from C, {from_python * 1e6:.2f} us from Python")


def run(options: Namespace, folder: Path) -> bool:
    headings = ("tenon run ms", "Tenon ms", "ORT ms", "Tenon MB", "ORT MB", "shared", "idle CPU")
    table = Table(
        "To the first result, by the command and from Python; and two processes at once", NAME_WIDTH, "model", *headings
    )
    for model in map(MODELS.__getitem__, options.names):
        job = Job(
            folder / "model.onnx",
            folder / f"{model.name}.so",
            model.inputs(options.batch, options.tokens),
            options.threads,
        )
        fix_shapes(model.onnx(), job.inputs, job.onnx)
        np.savez(inputs := folder / "inputs.npz", **job.inputs)  # type: ignore[arg-type]
        command.compile_seconds(job.onnx, job.library, options.target)
        rounds = [
            (
                native_first_result(job.library, inputs, job.threads),
                *first_result("Tenon", job.library, inputs, job.threads),
                *first_result("ORT", job.onnx, inputs, job.threads),
            )
            for _ in range(options.rounds)
        ]
        native, ours, our_bytes, theirs, their_bytes = map(statistics.median, zip(*rounds, strict=True))
        table.row(
            model.name,
            *(f"{seconds * 1e3:.0f}" for seconds in (native, ours, theirs)),
            *(f"{size / MB:.0f}" for size in (our_bytes, their_bytes)),
            f"{shared_speed(job):.0%}",
            f"{idle_share(job):.2%}",
        )
        job.library.unlink()
    print_call_costs(options, folder)
    return True
