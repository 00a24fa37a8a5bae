"""Models whose sizes change: one library each, at three sizes, beside ONNX Runtime."""

from argparse import Namespace
from pathlib import Path

from bench import command
from bench.dynamic_models import DYNAMIC
from bench.engines import Job, racers
from bench.table import Table

# Each model once, and both exporters.
STANDARD = [
    "gpt2",
    "t5-small",
    "whisper-tiny",
    "wav2vec2-traced",
    "detr-traced",
    "vit",
    "ssdlite-seeded-traced",
    "lstm-seeded-traced",
    "piper",
    "minilm-quantised",
]


def run(options: Namespace, folder: Path) -> bool:
    """Returns whether Tenon's outputs were all within the accuracy bound."""
    models = [DYNAMIC[name] for name in options.names]
    for model in models:  # fetching and exporting print, so they go before the table
        model.fetch()

    title = "Median ms; a ratio over 1 means that Tenon is faster. Errors are relative L2, of the worst output"
    headings = ("sizes".rjust(10), "Tenon".rjust(8), "ORT".rjust(8), "ORT/Tenon", "error", "bound", "compile s")
    table = Table(title, 22, "model", *headings, "error is")
    accurate = True
    for model in models:
        job = Job(model.onnx(), folder / "model.so", {}, options.threads)
        compile_seconds = command.compile_seconds(job.onnx, job.library, options.target)
        with racers({engine: (engine, job) for engine in ("Tenon", "ORT")}) as race_on:
            for index in range(len(model.sizes)):
                tenon, peer = race_on(model.inputs(index), options.rounds).values()
                error = model.error(index, tenon.outputs, peer.outputs)
                accurate &= error.tenon <= error.bound
                table.row(
                    model.name,
                    model.label(index),
                    f"{tenon.seconds * 1e3:.2f}",
                    f"{peer.seconds * 1e3:.2f}",
                    f"{peer.seconds / tenon.seconds:.2f}",
                    f"{error.tenon:.1e}",
                    f"{error.bound:.1e}",
                    "" if index else f"{compile_seconds:.1f}",
                    f"from the float model; ORT's is {error.peer:.1e}" if model.quantises else "from ORT",
                )
    return accurate
