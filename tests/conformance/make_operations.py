#!/usr/bin/env python3
"""Writes the cases in operations/. Needs numpy, onnx, onnxruntime and a processor with AVX2.

Where ONNX Runtime has an integer operator, the expected values are its bits. The others come from ONNX's reference
evaluator in f64, and must be met exactly where only integers take part, or else to within one step.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from make_pool_and_add import ONNX_RUNTIME, TYPES, Array, Case, full_range, run_node
from onnx import helper
from onnx.reference import ReferenceEvaluator

FOLDER = Path(__file__).parent / "operations"
EVALUATOR = f"onnx {onnx.__version__}, ReferenceEvaluator"
RANDOM = np.random.default_rng(2)
Affine = tuple[float, int]


def evaluate(op: str, inputs: list[Array | None], **attributes: Any) -> Array:
    names = ["" if value is None else f"input{index}" for index, value in enumerate(inputs)]
    node = helper.make_node(op, names, ["output"], **attributes)
    feeds = {name: value for name, value in zip(names, inputs, strict=True) if name}
    return np.asarray(ReferenceEvaluator(node, opsets={"": 19}).run(None, feeds)[0])


def keys_of(**affines: Affine) -> Case:
    pairs = (("scale", 0), ("zero_point", 1))
    return {f"{side}_{key}": affine[at] for side, affine in affines.items() for key, at in pairs}


def operands(affine: Affine, dtype: Any) -> list[Array]:
    return [np.array(affine[0], np.float32), np.array(affine[1], dtype)]


def real(stored: Array, affine: Affine) -> Array:
    return (stored.astype(np.float64) - affine[1]) * np.float32(affine[0])


def quantized(values: Array, affine: Affine, dtype: Any) -> Array:
    steps = np.rint(values / np.float32(affine[0])) + affine[1]
    return np.asarray(np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


def planes(image: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(image, -1, 1))


def pixels(image: Array) -> Array:
    return np.moveaxis(image, 1, -1)


def elementwise(dtype: Any, middle: int) -> Iterator[Case]:
    a, of_a, of_b = full_range([2, 3, 7], dtype), (0.05, middle - 5), (0.03, middle + 20)
    common: Case = {"op": "elementwise", "a": a}
    shapes = {"tensor": [2, 3, 7], "scalar": [1], "per_channel": [7], "per_image_and_channel": [2, 1, 7]}
    for shape_name, shape in shapes.items():
        b = full_range(shape, dtype)
        for kind, op, dst in (
            ("add", "Add", (0.1, middle)),
            ("multiply", "Mul", (0.25, middle)),
            ("subtract", "Sub", (0.1, middle)),
        ):
            case = common | {"name": f"{kind}_{shape_name}", "kind": kind, "b": b, "b_shape": shape_name}
            case |= keys_of(a=of_a, b=of_b, dst=dst)
            if op == "Sub":
                expected = quantized(evaluate(op, [real(a, of_a), real(b, of_b)]), dst, dtype)
                yield case | {"source": EVALUATOR, "tolerance": 1, "expected": expected}
                continue
            inputs = [a, *operands(of_a, dtype), b, *operands(of_b, dtype), *operands(dst, dtype)]
            expected = run_node(f"QLinear{op}", inputs, "com.microsoft")
            yield case | {"source": ONNX_RUNTIME, "fused_constant": op == "Add", "expected": expected}

    table = full_range([256], np.int8)
    expected = evaluate("Gather", [table, a.astype(np.int64) - np.iinfo(dtype).min])
    yield common | {"name": "table", "kind": "table", "source": EVALUATOR, "table": table, "expected": expected}
    # Eighths keep every step exact.
    gains, addends, slopes = (RANDOM.integers(-12, 12, 7).astype(np.float32) / 8 for _ in range(3))
    leaked = evaluate("PRelu", [real(a, (1, middle)) * gains + addends, slopes.astype(np.float64)])
    case = common | {"name": "scale_shift", "kind": "scale_shift", "source": EVALUATOR, "min": middle - 50}
    case |= {"a_zero_point": middle, "dst_zero_point": middle + 3, "multipliers": gains, "addends": addends}
    yield case | {"slopes": slopes, "expected": np.maximum(quantized(leaked, (1, middle + 3), dtype), middle - 50)}


def averages(dtype: Any, middle: int) -> Iterator[Case]:
    src, side = full_range([1, 5, 4, 5], dtype), (0.037, middle - 9)
    # With equal scales a quarter of the sums of four are ties, which the order of the f32 sum decides.
    for size, stride, pad, dst in ((2, 1, 0, side), (3, 2, 1, (0.021, middle))):
        for counts_padding, kind in enumerate(("rescaled_average", "rescaled_average_with_padding")):
            window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
            inputs = [planes(src), *operands(side, dtype), *operands(dst, dtype)]
            result = run_node("QLinearAveragePool", inputs, "com.microsoft", count_include_pad=counts_padding, **window)
            case: Case = {"name": f"{kind}_{size}x{size}", "op": "pool", "kind": kind, "source": ONNX_RUNTIME}
            case |= {"window": [size] * 2, "stride": [stride] * 2, "pad_begin": [pad] * 2, "pad_end": [pad] * 2}
            yield case | keys_of(src=side, dst=dst) | {"src": src, "expected": pixels(result)}
    # From 256 pixels on, the sums and the rescale are two steps.
    src, dst = np.tile(full_range([1, 12, 13, 3], dtype), [1, 2, 1, 1]), (0.005, middle)
    result = run_node(
        "QLinearGlobalAveragePool", [planes(src), *operands(side, dtype), *operands(dst, dtype)], "com.microsoft"
    )
    case = {"name": "large_global_average", "op": "pool", "kind": "global_average", "source": ONNX_RUNTIME}
    yield case | keys_of(src=side, dst=dst) | {"src": src, "expected": pixels(result)}


def resizes(dtype: Any, middle: int) -> Iterator[Case]:
    modes = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    all_coordinates = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    shapes = [([1, 3, 5, 2], [6, 3]), ([2, 4, 3], [7]), ([1, 2, 3, 2, 1], [3, 2, 4])]
    for turn, coordinates in enumerate(all_coordinates):
        for mode in (modes[(turn + middle // 64) % 4], "linear"):
            shape, output = shapes[(turn + len(mode)) % 3]
            src, side = full_range(shape, dtype), (0.05, middle - 7)
            dst = (0.04, middle) if mode == "linear" else side
            how = {"mode": mode} if mode == "linear" else {"nearest_mode": mode}
            sizes = np.array([shape[0], shape[-1], *output])
            result = evaluate(
                "Resize",
                [planes(real(src, side)), None, None, sizes],
                coordinate_transformation_mode=coordinates,
                **how,
            )
            case: Case = {"name": f"{mode}_{coordinates}", "op": "resize", "mode": mode, "coordinates": coordinates}
            case |= {"source": EVALUATOR, "tolerance": int(mode == "linear")} | keys_of(src=side, dst=dst)
            yield case | {"src": src, "expected": quantized(pixels(result), dst, dtype)}


def normalizations(dtype: Any, middle: int) -> Iterator[Case]:
    src, side = full_range([3, 21], dtype), (0.04, middle)
    gains, biases = (RANDOM.uniform(-2, 2, 21).astype(np.float32) for _ in range(2))
    normalized = evaluate(
        "LayerNormalization", [real(src, side), gains.astype(float), biases.astype(float)], epsilon=0.25
    )
    for kind, result, dst, keys in (
        ("softmax", evaluate("Softmax", [real(src, side)]), (1 / 256, middle - 128), {}),
        ("layer_norm", normalized, (0.03, middle), {"gains": gains, "biases": biases, "epsilon": 0.25}),
    ):
        case: Case = {"op": "normalize", "kind": kind, "source": EVALUATOR, "src": src} | keys_of(src=side) | keys
        yield case | {"name": f"{kind}_to_f32", "tolerance": 1e-5, "expected": result.astype(np.float32)}
        yield case | {"name": kind, "tolerance": 1, "expected": quantized(result, dst, dtype)} | keys_of(dst=dst)


def convolutions(dtype: Any, middle: int) -> Iterator[Case]:
    for name, shape, kernel, groups, keys in (
        ("1d", [2, 5, 3], [4], 1, {"stride": [3], "pad_begin": [2], "pad_end": [1], "output_padding": [2]}),
        ("2x2", [1, 2, 3, 5], [2, 2], 1, {"stride": [2, 2]}),
        ("grouped", [1, 3, 2, 4], [3, 2], 2, {"stride": [2, 2], "dilation": [1, 2], "pad_begin": [1, 0]}),
        ("3d", [1, 2, 2, 2, 2], [1, 3, 2], 1, {"stride": [2, 1, 2], "dilation": [1, 2, 1], "pad_end": [0, 2, 1]}),
    ):
        src, weights = full_range(shape, dtype), full_range([2 * groups, *kernel, shape[-1] // groups], np.int8)
        zeros = [0] * len(kernel)
        attributes = {
            "strides": keys["stride"],
            "dilations": keys.get("dilation", [1] * len(kernel)),
            "pads": keys.get("pad_begin", zeros) + keys.get("pad_end", zeros),
            "output_padding": keys.get("output_padding", zeros),
        }
        by_group = zip(
            np.split(real(src, (1, middle + 9)), groups, -1), np.split(weights.astype(float), groups), strict=True
        )
        sums = [evaluate("ConvTranspose", [planes(x), np.moveaxis(w, -1, 0)], **attributes) for x, w in by_group]
        case: Case = {"name": f"transposed_{name}", "op": "conv_transpose", "source": EVALUATOR, "groups": groups}
        case |= keys | {"src": src, "src_zero_point": middle + 9, "weights": weights}
        yield case | {"expected": pixels(np.concatenate(sums, 1)).astype(np.int32)}

    # ONNX Runtime's kernels are exact for operands of one type, with weights that are this small.
    src, weights = full_range([1, 2, 3, 4], dtype), (RANDOM.integers(-50, 50, [9, 1, 1, 4]) + middle).astype(dtype)
    own, other, dst, addend = (64.0, middle + 3), (50.0, middle - 8), (90.0, middle), full_range([1, 2, 3, 9], dtype)
    unit = operands((1, middle), dtype)
    partial = pixels(run_node("QLinearConv", [planes(src), *unit, planes(weights), *unit, *operands(own, dtype)]))
    inputs = [
        addend,
        *operands(other, dtype),
        np.ascontiguousarray(partial),
        *operands(own, dtype),
        *operands(dst, dtype),
    ]
    case = {"name": "residual", "op": "conv", "source": ONNX_RUNTIME, "src": src, "weights": weights}
    case |= {"src_zero_point": middle, "weight_zero_points": np.array([middle], np.int32), "dst_zero_point": own[1]}
    case["rescale"] = {"mode": "float", "multipliers": np.array([1 / own[0]], np.float32)}
    case["residual"] = {"tensor": addend, "comes_first": True, "fused_constant": True} | keys_of(
        a=other, b=own, dst=dst
    )
    yield case | {"expected": run_node("QLinearAdd", inputs, "com.microsoft")}


def products(dtype: Any, middle: int) -> Iterator[Case]:
    # ONNX Runtime's kernels are exact for operands of one type, with weights that are this small.
    src, dst = full_range([2, 3, 11], dtype), (150.0, middle - 2)
    common: Case = {"op": "matmul", "source": ONNX_RUNTIME, "src": src, "src_zero_point": middle + 7}
    common["weight_zero_points"] = np.array([middle - 1], np.int32)
    of_src, of_weights = operands((1, middle + 7), dtype), operands((1, middle - 1), dtype)
    for name, shape in (("packed", [11, 5]), ("weights_per_call", [2, 11, 5])):
        weights = (RANDOM.integers(-50, 50, shape) + middle).astype(dtype)
        sums = evaluate("MatMulInteger", [src, weights, of_src[1], of_weights[1]])
        case = common | {"name": f"{name}_sums", "source": EVALUATOR, "order": "nk"}
        yield case | {"weights": np.swapaxes(weights, -1, -2), "expected": sums}
        case = common | {"name": name, "weights": weights, "dst_zero_point": dst[1]}
        case["rescale"] = {"mode": "float", "multipliers": np.array([1 / dst[0]], np.float32)}
        yield case | {
            "expected": run_node("QLinearMatMul", [src, *of_src, weights, *of_weights, *operands(dst, dtype)])
        }


def quantize_dynamically(src: Array) -> tuple[Array, Array, Array]:
    node = helper.make_node("DynamicQuantizeLinear", ["src"], ["dst", "scale", "zero_point"])
    inputs = [helper.make_tensor_value_info("src", onnx.TensorProto.FLOAT, src.shape)]
    graph = helper.make_graph([node], "case", inputs, [helper.make_empty_tensor_value_info(n) for n in node.output])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    dst, scale, zero_point = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"src": src})
    return dst, scale.reshape(1), zero_point.astype(np.int32).reshape(1)


def dynamic_layers() -> Iterator[Case]:
    mixed = RANDOM.normal(0.5, 2, [1, 13]).astype(np.float32)
    rows = {"mixed": mixed, "positive": np.abs(mixed) + 1, "negative": -np.abs(mixed), "zeros": 0 * np.abs(mixed)}
    weights = RANDOM.integers(-60, 60, [13, 6]).astype(np.int8)
    scales, bias = (RANDOM.uniform(0.01, 1, 6).astype(np.float32) for _ in range(2))
    for name, pieces in [*((name, [row]) for name, row in rows.items()), ("per_row", list(rows.values()))]:
        src = np.concatenate(pieces)
        stored, src_scales, zero_points = map(np.concatenate, zip(*map(quantize_dynamically, pieces), strict=True))
        case: Case = {"name": f"quantize_{name}", "op": "dynamic_quantize", "source": ONNX_RUNTIME, "src": src}
        case |= {"per_row": len(pieces) > 1, "expected_scales": src_scales, "expected_zero_points": zero_points}
        yield case | {"expected": stored}
        # The nodes that ONNX Runtime's quantizer writes: MatMulInteger, Cast, Mul by the scales' product, and Add.
        sums = (stored.astype(np.int32) - zero_points[:, None]) @ weights
        case = {"name": f"product_{name}", "op": "matmul", "source": "formula", "src": stored, "weights": weights}
        case |= {"src_scales": src_scales, "src_zero_points": zero_points, "float_bias": bias}
        case["rescale"] = {"mode": "dynamic", "multipliers": scales}
        yield case | {"expected": sums.astype(np.float32) * (src_scales[:, None] * scales) + bias}


def refusals() -> Iterator[Case]:
    image = np.arange(4, dtype=np.uint8).reshape(1, 2, 2, 1)
    cases: dict[str, Case] = {
        "nearest_does_not_rescale": {"op": "resize", "mode": "floor", "src": image, "dst_scale": 2},
        "softmax_negative_scale": {"op": "normalize", "kind": "softmax", "src": image, "src_scale": -1},
        "operand_of_another_size": {"op": "elementwise", "kind": "add", "a": image, "b": image, "b_shape": "scalar"},
        "product_of_another_depth": {"op": "matmul", "src": image[0], "weights": image[0, ..., 0]},
        "padding_cuts_everything": {"op": "conv_transpose", "src": image, "weights": image, "pad_end": [3, 0]},
    }
    for name, keys in cases.items():
        yield (
            {"name": name, "source": "formula", "refused": True}
            | keys
            | {"expected": image.astype(np.int32) if "weights" in keys else image}
        )


def in_place(tensor: Array) -> Case:
    names = {"uint8": "u8", "int8": "s8", "int32": "s32", "float32": "f32"}
    return {"type": names[tensor.dtype.name], "shape": tensor.shape, "values": tensor.ravel().tolist()}


def write(name: str, cases: list[Case]) -> None:
    lines = [json.dumps(case, default=in_place, separators=(",", ":")) for case in cases]
    (FOLDER / f"{name}.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for make in (elementwise, averages, resizes, normalizations, convolutions, products):
        cases = [
            case | {"name": f"{case['name']}_{name}"}
            for name, dtype in TYPES.items()
            for case in make(dtype, np.iinfo(dtype).min + 128)
        ]
        write(make.__name__, cases)
    write("dynamic_layers", list(dynamic_layers()))
    write("refusals", list(refusals()))


if __name__ == "__main__":
    main()
