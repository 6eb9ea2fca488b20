"""The report, for people."""

from collections.abc import Iterator

from ._bits import Distance
from ._placement import Placement
from ._report import Report

SHOWN_LAYERS = 10


def lines(report: Report) -> Iterator[str]:
    inputs = ", ".join(f"{name} {'x'.join(map(str, shape)) or 'scalar'}" for name, shape in report.inputs.items())
    yield f"{report.model}: ONNX Runtime {report.onnxruntime}, threads: {report.threads}, inputs: {inputs or 'none'}"
    yield ""
    yield f"CPU provider {report.cpu_ms:10.3f} ms"
    yield f"qkiln        {report.qkiln_ms:10.3f} ms, {report.cpu_ms / report.qkiln_ms:.2f} times the speed"
    yield ""
    yield from _left(report.placement)
    yield ""
    yield from _layers(report.placement)
    yield ""
    yield "Outputs, against the CPU provider's"
    for output in report.outputs:
        yield f"  {output.name}: {_distance(output.from_cpu)}"
        if output.from_precise_cpu and output.from_precise_cpu != output.from_cpu:
            yield f"    with session.x64quantprecision, which stops it saturating: {_distance(output.from_precise_cpu)}"
    yield ""
    yield f"The same bits on every processor: {report.same_bits.answer}. {report.same_bits.reason}"


def _left(placement: Placement) -> Iterator[str]:
    count = sum(len(group.nodes) for group in placement.left)
    yield f"Nodes left to ONNX Runtime: {count}, with {sum(group.share for group in placement.left):.1%} of the time"
    for group in placement.left:
        yield f"  {group.share:6.1%}  {group.reason}"
        operators = ", ".join(f"{count} {operator}" for operator, count in group.operators.items())
        yield f"          {operators}; the first is {group.nodes[0]!r}"


def _layers(placement: Placement) -> Iterator[str]:
    shown = placement.layers[:SHOWN_LAYERS]
    yield f"Partitions on qkiln: {placement.partitions}" + (". Its slowest layers:" if shown else "")
    width = max((len(layer.node) + len(layer.operator) for layer in shown), default=0)
    for layer in shown:
        yield f"  {layer.share:6.1%}  {layer.operator} {layer.node:{width - len(layer.operator)}}  {layer.kernel}"


def _distance(distance: Distance) -> str:
    if distance.is_equal:
        return "equal"
    if distance.differing_share is None:
        return "not equal"
    return (
        f"{100 * distance.differing_share:.3g}% of the values differ, by at most {distance.largest_difference:.3g}; "
        f"the largest value is {distance.largest_value:.3g}"
    )
