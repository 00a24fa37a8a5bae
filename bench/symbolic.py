"""What symbolic sizes cost: a library that serves every size, beside one compiled for the size at hand."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from bench import command
from bench.engines import Job, racers
from bench.models import MODELS, relative_error
from bench.networks import NAME_WIDTH, fix_shapes
from bench.table import Table

STANDARD = ["bert-base", "resnet50"]


def run(options: Namespace, folder: Path) -> bool:
    """Returns whether Tenon's outputs were all within the accuracy bound."""
    models = [MODELS[name] for name in options.names]
    # Fetching and exporting print, so they go before the table.
    sources = [(model.onnx(), model.reference(options.batch, options.tokens)) for model in models]

    title = f"Tenon's median ms at batch {options.batch} "
    table = Table(title, NAME_WIDTH, "model", "fixed", "symbolic", "symbolic/fixed", "worse error", "bound")
    accurate = True
    for model, (source, reference) in zip(models, sources, strict=True):
        symbolic = Job(source, folder / "symbolic.so", model.inputs(options.batch, options.tokens), options.threads)
        fixed = replace(symbolic, onnx=folder / "fixed.onnx", library=folder / "fixed.so")
        fix_shapes(source, fixed.inputs, fixed.onnx)
        for job in (fixed, symbolic):
            command.compile_seconds(job.onnx, job.library, options.target)
        with racers({"fixed": ("Tenon", fixed), "symbolic": ("Tenon", symbolic)}) as race_on:
            results = race_on(fixed.inputs, options.rounds)
        errors = [relative_error(result.output, reference.output) for result in results.values()]
        accurate &= all(error <= reference.bound for error in errors)
        table.row(
            model.name,
            *(f"{result.seconds * 1e3:.2f}" for result in results.values()),
            f"{results['symbolic'].seconds / results['fixed'].seconds:.2f}",
            f"{max(errors):.1e}",
            f"{reference.bound:.1e}",
        )
    return accurate
