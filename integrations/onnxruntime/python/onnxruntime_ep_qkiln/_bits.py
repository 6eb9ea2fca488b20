"""Compares the two providers' outputs, and judges whether qkiln's depend on the processor."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ._placement import Placement

# These move, choose or compare values, or round once as IEEE 754 prescribes, so no processor can change their results.
EXACT_OPERATORS = frozenset(
    """
    Abs Add And ArgMax ArgMin Cast Ceil Clip Compress Concat Constant ConstantOfShape DepthToSpace DequantizeLinear Div
    DynamicQuantizeLinear Equal Expand Flatten Floor Gather GatherElements GatherND Greater GreaterOrEqual Identity If
    IsInf IsNaN Less LessOrEqual Loop Max MaxPool Min Mul Neg NhwcMaxPool NonZero Not OneHot Or Pad QuantizeLinear
    ReduceMax ReduceMin Relu Reshape Round Scan Shape Sign Size Slice SpaceToDepth Split Squeeze Sub Tile TopK Transpose
    Trilu Unsqueeze Where Xor
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Distance:
    """Between qkiln's output and the CPU provider's. The figures are None unless both are numbers of one shape."""

    is_equal: bool
    differing_share: float | None = None
    largest_difference: float | None = None  # Among finite values.
    largest_value: float | None = None  # The CPU provider's, for scale.


@dataclass(frozen=True)
class Verdict:
    answer: Literal["yes", "no", "not promised"]
    reason: str


def distance(ours: Any, theirs: Any) -> Distance:
    """Outputs are arrays, or for sequences and maps, lists and dictionaries."""
    if isinstance(ours, list):
        pairs = zip(ours, theirs, strict=False)
        return Distance(len(ours) == len(theirs) and all(distance(*pair).is_equal for pair in pairs))
    if not isinstance(ours, np.ndarray) or ours.dtype.kind not in "biuf" or ours.shape != theirs.shape:
        return Distance(np.array_equal(ours, theirs))
    differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    finite = np.isfinite(ours) & np.isfinite(theirs)
    ours, theirs = ours[finite].astype(float), theirs[finite].astype(float)
    return Distance(
        is_equal=not differs.any(),
        differing_share=np.count_nonzero(differs) / max(differs.size, 1),
        largest_difference=float(np.abs(ours - theirs).max(initial=0)),
        largest_value=float(np.abs(theirs).max(initial=0)),
    )


def judge(placement: Placement) -> Verdict:
    if products := placement.integer_products_left:
        return Verdict(
            "no",
            f"Integer convolutions or products are left to ONNX Runtime, whose sums can saturate without VNNI: "
            f"{len(products)}, such as {products[0]!r}.",
        )
    operators = {operator for group in placement.left for operator in group.operators}
    if inexact := sorted(operators - EXACT_OPERATORS):
        ours = "qkiln's nodes give the same bits for the same inputs" if placement.partitions else "qkiln takes nothing"
        return Verdict(
            "not promised", f"{ours}, and ONNX Runtime may round {', '.join(inexact)} otherwise on another processor."
        )
    if operators:
        return Verdict("yes", "The nodes that are left only move, compare or exactly round values.")
    return Verdict("yes", "Every node runs on qkiln.")
