"""Runs the node cases of the `onnx` package through `tenon.onnx.backend`.

python tests/python/node_cases.py 'lstm|gru'                  # the cases whose names match
python tests/python/node_cases.py --page docs/operators.md    # all of them, and writes the operator page
"""

import argparse
import multiprocessing
import os
import re
import sys
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import tenon
from tenon.onnx import backend

EXCLUSIONS = {
    r"test_cast(like)?_FLOAT(16)?_to_U?INT[24](_expanded)?": (
        "They cast floats that are out of range to 4-bit and 2-bit integers, which is undefined."
    ),
    r"test_logsoftmax_small_log_probability_float(32|64)_.*_expanded.*": (
        "The stored outputs are more exact than the expanded graphs can be."
    ),
    r"test_dft_inverse(_opset19)?": "A right answer is outside the tolerance of the stored outputs.",
}
RANDOM_OPERATORS = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}


@dataclass
class Outcome:
    name: str
    operator: str  # empty for a graph of several nodes
    verdict: str  # passed, refused, excluded or wrong
    detail: str = ""


def collect(pattern=""):
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the cases overflow and divide by zero on purpose
        return [case for case in collect_testcases() if re.search(pattern, case.name)]


def as_value(stored):
    if isinstance(stored, list):
        return [as_value(element) for element in stored]
    if isinstance(stored, onnx.TensorProto):
        return numpy_helper.to_array(stored)
    return None if stored is None else np.asarray(stored)


def is_random(model, inputs):
    first = model.graph.node[0]
    if first.op_type == "Dropout" and len(inputs) == 3:
        return bool(inputs[1] and inputs[2])  # the ratio and the training mode
    return any(node.op_type in RANDOM_OPERATORS for node in model.graph.node)


def compare(found, expected, case, by_type_only):
    if expected is None or isinstance(expected, list):
        assert type(found) is type(expected), f"got {type(found).__name__}, expected {type(expected).__name__}"
        for pair in zip(found or [], expected or [], strict=True):
            compare(*pair, case, by_type_only)
        return
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), (
        f"got {found.dtype}{found.shape}, expected {expected.dtype}{expected.shape}"
    )
    if by_type_only:
        return
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(found, expected)
        return
    # ONNX's own runner allows bfloat16 two units in the last place.
    rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
    np.testing.assert_allclose(found.astype(np.float64), expected.astype(np.float64), rtol=rtol, atol=case.atol)


def judge(case):
    for pattern, reason in EXCLUSIONS.items():
        if re.fullmatch(pattern, case.name):
            return "excluded", reason
    try:
        compiled = backend.prepare(case.model, threads=1)
        for stored_inputs, outputs in case.data_sets:
            inputs = as_value(list(stored_inputs))
            compare(list(compiled.run(inputs)), as_value(list(outputs)), case, is_random(case.model, inputs))
    except tenon.CompileError as refusal:
        return "refused", str(refusal)
    except Exception as fault:
        return "wrong", f"{type(fault).__name__}: {' '.join(str(fault).split())[:400]}"
    return "passed", ""


def run_case(case):
    nodes = case.model.graph.node
    is_single = len(nodes) == 1 and "_expanded" not in case.name
    return Outcome(case.name, nodes[0].op_type if is_single else "", *judge(case))


def run(cases):
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), multiprocessing.get_context("fork")) as pool:
        return list(pool.map(run_case, cases, chunksize=8))


def summary(outcomes):
    counts = Counter(outcome.verdict for outcome in outcomes)
    judged = len(outcomes) - counts["excluded"]
    return (
        f"{counts['passed']:,} of {judged:,} cases pass ({counts['passed'] / max(judged, 1):.1%}), "
        f"{counts['refused']} are refused and {counts['wrong']} are wrong. Another {counts['excluded']} are left out."
    )


def supported_operators():
    """Of the standard ones: those that are missing are all named when a model uses them."""
    standard = sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain})
    nodes = [helper.make_node(name, [], [name]) for name in standard]
    graph = helper.make_graph(nodes, "all", [], [onnx.ValueInfoProto(name=standard[0])])
    try:
        tenon.compile(helper.make_model(graph))
    except tenon.CompileError as error:
        missing = set(re.findall(r"\n  (\w+): ", str(error)))
    return [name for name in standard if name not in missing], sorted(missing)


def short_reason(refusal):
    if operators := re.findall(r"\n  ([\w.]+): node", refusal):
        return "Unsupported: " + ", ".join(sorted(operators))
    return re.sub(r"^(node|input|initializer) '.*?'( \((\w+)\))?: ", r"\3 ", refusal.splitlines()[0]).strip()


def page(outcomes):
    supported, missing = supported_operators()
    totals = Counter(outcome.operator for outcome in outcomes if outcome.verdict != "excluded")
    passing = Counter(outcome.operator for outcome in outcomes if outcome.verdict == "passed")
    lines = [
        "# ONNX operators",
        "",
        "`make operators` generates this page.",
        "",
        f"Each node test of `onnx` {onnx.__version__} is compiled as it is given, and judged by its stored outputs.",
        "Random operators are judged by shape and type.",
        summary(outcomes),
        "",
        "## Supported operators",
        "",
        "| Operator | Cases that pass |",
        "|---|---|",
        *(
            f"| `{name}` | {f'{passing[name]} of {totals[name]}' if totals[name] else 'no case'} |"
            for name in supported
        ),
        f"| graphs of several nodes | {passing['']} of {totals['']} |",
        "",
        "Not supported: " + " ".join(f"`{name}`" for name in missing),
    ]
    for verdict, title in (("wrong", "Wrong"), ("refused", "Refused"), ("excluded", "Left out")):
        by_reason = defaultdict(list)
        for outcome in outcomes:
            if outcome.verdict == verdict:
                by_reason[short_reason(outcome.detail)].append(f"`{outcome.name.removeprefix('test_')}`")
        if by_reason:
            lines += ["", f"## {title}", "", "| Reason | Cases |", "|---|---|"]
            lines += [f"| {reason} | {' '.join(names)} |" for reason, names in sorted(by_reason.items())]
    return "\n".join(lines) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("pattern", nargs="?", default="", help="a regular expression to find in a case's name")
    choice.add_argument("--page", type=Path, help="where to write the operator page")
    arguments = parser.parse_args()
    outcomes = run(collect(arguments.pattern))
    for outcome in outcomes:
        if outcome.verdict in ("refused", "wrong"):
            print(f"{outcome.verdict} {outcome.name}: {short_reason(outcome.detail)}")
    print(summary(outcomes))
    if arguments.page:
        arguments.page.write_text(page(outcomes))
    return int(any(outcome.verdict == "wrong" for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
