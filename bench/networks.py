"""Whole models: speed and accuracy beside the other engines, and what compiling costs."""

import statistics
from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from bench import chart, command, conversions
from bench.engines import Job, Result, openvino_has_bf16, racers
from bench.models import Arrays, Model, Reference, relative_error
from bench.table import Table

PEERS = ["ORT", "OpenVINO", "Inductor", "ncnn"]
PRECISIONS = ["f32", "fast", "bf16", "int8"]
NAME_WIDTH = 16
MB = 1e6

Entrant = tuple[str, str]  # an engine and a precision


@dataclass(frozen=True)
class Measurement:
    name: str
    results: dict[Entrant, Result]
    reference: Reference
    peak_flops: float
    compile_seconds: dict[str, float]  # by precision
    compile_bytes: int  # this and the rest are at the first precision
    weight_bytes: int
    packed_bytes: int
    library_bytes: int

    def speedup(self, ours: str, theirs: str) -> float:
        """Of Tenon at one precision over the fastest peer at another."""
        peers = (result.seconds for (engine, at), result in self.results.items() if engine != "Tenon" and at == theirs)
        return min(peers) / self.results["Tenon", ours].seconds

    def error(self, entrant: Entrant) -> float:
        return relative_error(self.results[entrant].output, self.reference.output)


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


def choose_entrants(options: Namespace) -> list[Entrant]:
    entrants = [("Tenon", precision) for precision in options.precisions] + [(peer, "f32") for peer in options.peers]
    if {"fast", "bf16"} & {*options.precisions} and "OpenVINO" in options.peers and openvino_has_bf16():
        entrants.append(("OpenVINO", "bf16"))
    if "int8" in options.precisions:
        entrants += [(peer, "int8") for peer in ("ORT", "OpenVINO") if peer in options.peers]
    return entrants


def measure(model: Model, entrants: list[Entrant], options: Namespace, folder: Path) -> Measurement:
    inputs = model.inputs(options.batch, options.tokens)
    libraries = {precision: folder / f"{precision}.so" for precision in options.precisions}
    first = options.precisions[0]
    job = Job(folder / "model.onnx", libraries[first], inputs, options.threads, model)
    weight_bytes = fix_shapes(model.onnx(), inputs, job.onnx)
    compile_bytes = command.compile_peak_bytes(job.onnx, job.library, options.target, f"--precision={first}")
    compile_seconds = {
        precision: command.compile_seconds(job.onnx, library, options.target, f"--precision={precision}")
        for precision, library in libraries.items()
    }
    quantised = folder / "int8.onnx"
    if any(engine != "Tenon" and precision == "int8" for engine, precision in entrants):
        samples = conversions.calibration_inputs(model, options.batch, options.tokens)
        conversions.quantise(model, job.onnx, quantised, samples)

    def job_for(engine: str, precision: str) -> Job:
        if engine == "Tenon":
            return replace(job, library=libraries[precision])
        return replace(job, onnx=quantised) if precision == "int8" else replace(job, precision=precision)

    present = {" ".join(each): each for each in entrants if each[0] != "ncnn" or model.suits_ncnn}
    with racers({name: (each[0], job_for(*each)) for name, each in present.items()}) as race_on:
        results = {present[name]: result for name, result in race_on(inputs, options.rounds).items()}
    return Measurement(
        name=model.name,
        results=results,
        reference=model.reference(options.batch, options.tokens),
        peak_flops=command.peak_flops(job.library, options.threads),
        compile_seconds=compile_seconds,
        compile_bytes=compile_bytes,
        weight_bytes=weight_bytes,
        packed_bytes=command.packed_weight_bytes(job.library),
        library_bytes=job.library.stat().st_size,
    )


def print_speedups(measurements: list[Measurement], entrants: list[Entrant], precisions: list[str]) -> None:
    theirs = {precision for engine, precision in entrants if engine != "Tenon"}
    pairs = [(ours, "f32") for ours in precisions]
    pairs += [
        pair
        for pair in (("fast", "bf16"), ("bf16", "bf16"), ("int8", "int8"))
        if pair[0] in precisions and pair[1] in theirs
    ]
    title = "The fastest peer's time over Tenon's, at Tenon's precision : the peers'; and Tenon's share of the FMA peak"
    headings = (*(" : ".join(pair) for pair in pairs), *(f"{ours}/peak" for ours in precisions), "peak GFLOP/s")
    table = Table(title, NAME_WIDTH, "model", *headings)
    for each in measurements:
        shares = (each.reference.flops / each.results["Tenon", ours].seconds / each.peak_flops for ours in precisions)
        speedups = (f"{each.speedup(*pair):.2f}" for pair in pairs)
        table.row(each.name, *speedups, *(f"{share:.0%}" for share in shares), f"{each.peak_flops / 1e9:.0f}")
    means = (statistics.geometric_mean(each.speedup(*pair) for each in measurements) for pair in pairs)
    table.row("geometric mean", *(f"{mean:.2f}" for mean in means))


def print_accuracy(measurements: list[Measurement], entrants: list[Entrant]) -> None:
    table = Table("Relative L2 error against float64", NAME_WIDTH, "model", *map(" ".join, entrants), "f32 bound")
    for each in measurements:
        errors = (f"{each.error(entrant):.1e}" if entrant in each.results else "" for entrant in entrants)
        table.row(each.name, *errors, f"{each.reference.bound:.1e}")


def print_compile_costs(measurements: list[Measurement], precisions: list[str]) -> None:
    headings = (
        *(f"{each} seconds" for each in precisions),
        "peak MB",
        "weights MB",
        "packed MB",
        "library - packed MB",
    )
    table = Table(
        f"Compiling; sizes are at {precisions[0]}, with the LLVM helper's memory", NAME_WIDTH, "model", *headings
    )
    for each in measurements:
        table.row(
            each.name,
            *(f"{seconds:.2f}" for seconds in each.compile_seconds.values()),
            f"{each.compile_bytes / MB:.0f}",
            f"{each.weight_bytes / MB:.1f}",
            f"{each.packed_bytes / MB:.1f}",
            f"{(each.library_bytes - each.packed_bytes) / MB:.2f}",
        )


def run(models: list[Model], options: Namespace, folder: Path) -> bool:
    """Returns whether Tenon's float32 outputs were all within the accuracy bound."""
    for model in models:  # fetching and exporting print, so they go before the table
        model.onnx()
        model.reference(options.batch, options.tokens)

    entrants = choose_entrants(options)
    table = Table(f"Median ms at batch {options.batch}", NAME_WIDTH, "model", *map(" ".join, entrants))
    measurements = []
    for model in models:
        each = measure(model, entrants, options, folder)
        measurements.append(each)
        table.row(each.name, *(f"{each.results[e].seconds * 1e3:.2f}" if e in each.results else "" for e in entrants))
    print_speedups(measurements, entrants, options.precisions)
    print_accuracy(measurements, entrants)
    print_compile_costs(measurements, options.precisions)
    if options.chart:
        bars = {each.name: {ours: each.speedup(ours, "f32") for ours in options.precisions} for each in measurements}
        options.chart.write_text(chart.draw("Speed over the fastest peer in f32, at each of Tenon's precisions", bars))
    return "f32" not in options.precisions or all(m.error(("Tenon", "f32")) <= m.reference.bound for m in measurements)
