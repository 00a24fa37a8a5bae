"""Whole models: speed and accuracy beside the other engines, and what compiling costs."""

import statistics
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import onnx

from bench import command
from bench.engines import ENGINES, Job, Result, race
from bench.models import Arrays, Model, Reference, relative_error
from bench.table import Table

PEERS = list(ENGINES)[1:]
NAME_WIDTH = 16
MB = 1e6


@dataclass(frozen=True)
class Measurement:
    name: str
    results: dict[str, Result]
    reference: Reference
    peak_flops: float
    compile_seconds: float
    compile_bytes: int
    weight_bytes: int
    packed_bytes: int
    library_bytes: int

    def speedup(self, peer: str) -> float:
        return self.results[peer].seconds / self.results["Tenon"].seconds

    def error(self, engine: str) -> float:
        return relative_error(self.results[engine].output, self.reference.output)


def fix_shapes(source: Path, inputs: Arrays, destination: Path) -> int:
    """Writes the one file that every engine loads, and returns the size of its weights."""
    model = onnx.load(source)
    sizes = {
        dim.dim_param: extent
        for value in model.graph.input
        for dim, extent in zip(value.type.tensor_type.shape.dim, inputs[value.name].shape, strict=True)
        if dim.dim_param
    }
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in sizes:
                dim.dim_value = sizes[dim.dim_param]
    onnx.save(model, destination)
    return sum(onnx.numpy_helper.to_array(weight).nbytes for weight in model.graph.initializer)


def measure(model: Model, reference: Reference, options: Namespace, folder: Path) -> Measurement:
    job = Job(folder / "model.onnx", folder / "model.so", model.inputs(options.batch, options.tokens), options.threads)
    weight_bytes = fix_shapes(model.onnx(), job.inputs, job.onnx)
    return Measurement(
        name=model.name,
        reference=reference,
        weight_bytes=weight_bytes,
        compile_bytes=command.compile_peak_bytes(job.onnx, job.library, options.target),
        compile_seconds=command.compile_seconds(job.onnx, job.library, options.target),
        packed_bytes=command.packed_weight_bytes(job.library),
        library_bytes=job.library.stat().st_size,
        peak_flops=command.peak_flops(job.library, options.threads),
        results=race(job, options.rounds),
    )


def print_accuracy(measurements: list[Measurement]) -> None:
    table = Table("Relative L2 error against float64", NAME_WIDTH, "model", *ENGINES, "PyTorch", "bound")
    for each in measurements:
        errors = (*map(each.error, ENGINES), each.reference.pytorch_error, each.reference.bound)
        table.row(each.name, *(f"{error:.1e}" for error in errors))


def print_compile_costs(measurements: list[Measurement]) -> None:
    headings = ("seconds", "peak MB", "weights MB", "peak/weights", "packed MB", "library - packed MB")
    table = Table("Compiling, with the LLVM helper's memory included", NAME_WIDTH, "model", *headings)
    for each in measurements:
        table.row(
            each.name,
            f"{each.compile_seconds:.2f}",
            f"{each.compile_bytes / MB:.0f}",
            f"{each.weight_bytes / MB:.1f}",
            f"{each.compile_bytes / each.weight_bytes:.1f}",
            f"{each.packed_bytes / MB:.1f}",
            f"{(each.library_bytes - each.packed_bytes) / MB:.2f}",
        )


def run(models: list[Model], options: Namespace, folder: Path) -> bool:
    """Returns whether Tenon's outputs were all within the accuracy bound."""
    references = []
    for model in models:  # fetching and exporting print, so they go before the table
        model.onnx()
        references.append(model.reference(options.batch, options.tokens))

    table = Table(
        f"Median ms at batch {options.batch} and {options.tokens} tokens; a ratio over 1 means that Tenon is faster",
        NAME_WIDTH,
        "model",
        *ENGINES,
        *(f"{peer}/Tenon" for peer in PEERS),
        "Tenon/peak",
        "peak GFLOP/s",
    )
    measurements = []
    for model, reference in zip(models, references, strict=True):
        each = measure(model, reference, options, folder)
        measurements.append(each)
        table.row(
            each.name,
            *(f"{result.seconds * 1e3:.2f}" for result in each.results.values()),
            *(f"{each.speedup(peer):.2f}" for peer in PEERS),
            f"{reference.flops / each.results['Tenon'].seconds / each.peak_flops:.0%}",
            f"{each.peak_flops / 1e9:.0f}",
        )
    means = (statistics.geometric_mean(each.speedup(peer) for each in measurements) for peer in PEERS)
    table.row("geometric mean", *("" for _ in ENGINES), *(f"{mean:.2f}" for mean in means))

    print_accuracy(measurements)
    print_compile_costs(measurements)
    return all(each.error("Tenon") <= each.reference.bound for each in measurements)
