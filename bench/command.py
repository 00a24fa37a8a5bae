"""Measurements taken through the `tenon` command."""

import json
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

TENON = Path(__file__).parent.parent / "build" / "tenon"


def _report(*arguments: str | Path) -> Any:
    return json.loads(subprocess.run([TENON, *arguments, "--json"], check=True, stdout=subprocess.PIPE).stdout)


def _compile_command(onnx: Path, library: Path, target: str, options: tuple[str, ...]) -> list[str | Path]:
    return [TENON, "compile", onnx, "-o", library, "--target", target, *options]


def compile_seconds(onnx: Path, library: Path, target: str, *options: str) -> float:
    start = time.perf_counter()
    subprocess.run(_compile_command(onnx, library, target, options), check=True)
    return time.perf_counter() - start


def _resident_bytes(pid: int) -> int:
    """Of a process and all its descendants. Any of them may end while it is read."""
    total = 0
    with suppress(FileNotFoundError, ProcessLookupError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmRSS:"):
                total += int(line.split()[1]) * 1024
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(_resident_bytes(int(child)) for child in children.read_text().split())
    return total


def compile_peak_bytes(onnx: Path, library: Path, target: str, *options: str) -> int:
    """Sampled, because the kernel reports only the largest process and the LLVM helper must be added to it."""
    peak = 0
    with subprocess.Popen(_compile_command(onnx, library, target, options)) as process:
        while process.poll() is None:
            peak = max(peak, _resident_bytes(process.pid))
            time.sleep(0.001)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return peak


def packed_weight_bytes(library: Path) -> int:
    return int(_report("inspect", library)["weight_bytes"])


def median_seconds(library: Path) -> float:
    return float(_report("bench", library)["median_ms"]) / 1e3


def peak_flops(library: Path, threads: int) -> float:
    """The machine's FMA peak now, at the library's vector width."""
    return float(_report("bench", library, "--profile", "--runs", "1", "--threads", str(threads))["peak_gflops"]) * 1e9
