#!/usr/bin/env python3
"""Writes the pooling and add cases in pool_and_add/. Needs numpy, onnx, onnxruntime and a processor with AVX2.

Expected values come from ONNX Runtime where it defines the operation, and otherwise from docs/numerics.md in NumPy.
"""

import json
import math
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from numpy.typing import NDArray
from onnx import helper

Array = NDArray[Any]
Case = dict[str, Any]

FOLDER = Path(__file__).parent / "pool_and_add"
ONNX_RUNTIME = f"onnxruntime {onnxruntime.__version__}"
TYPES: dict[str, Any] = {"u8": np.uint8, "s8": np.int8}
RANDOM = np.random.default_rng(1)

# Name: the source's shape, and the window's keys. Channel counts fall on both sides of every vector width.
WINDOWS: dict[str, tuple[list[int], Case]] = {
    "2x2": ([1, 4, 6, 16], {"window": [2, 2], "stride": [2, 2]}),
    "3x3_padded": ([1, 7, 7, 24], {"window": [3, 3], "stride": [2, 2], "pad_begin": [1, 1], "pad_end": [1, 1]}),
    "uneven_padding": ([2, 4, 5, 67], {"window": [2, 3], "pad_begin": [0, 2], "pad_end": [1, 0]}),
    "dilated": ([1, 7, 8, 5], {"window": [3, 2], "dilation": [2, 3], "pad_begin": [1, 1], "pad_end": [2, 0]}),
    "stride_beyond_window": ([1, 7, 8, 33], {"window": [1, 2], "stride": [3, 4]}),
    "1d": ([2, 19, 1], {"window": [4], "stride": [3], "pad_begin": [3], "pad_end": [2]}),
    "3d": ([1, 4, 4, 5, 9], {"window": [2, 3, 3], "stride": [2, 1, 2], "pad_begin": [1, 1, 0], "pad_end": [0, 1, 1]}),
    "large_window": ([1, 18, 18, 3], {"window": [17, 17]}),
}


def full_range(shape: list[int], dtype: Any) -> Array:
    limits = np.iinfo(dtype)
    values: Array = RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return values


def run_node(op: str, inputs: list[Array], domain: str = "", **attributes: Any) -> Array:
    """Runs one operator in ONNX Runtime. Its output has the type of its first input."""
    feeds = {f"input{index}": value for index, value in enumerate(inputs)}
    types = [helper.np_dtype_to_tensor_dtype(value.dtype) for value in inputs]
    graph = helper.make_graph(
        [helper.make_node(op, list(feeds), ["output"], domain=domain, **attributes)],
        op,
        [helper.make_tensor_value_info(name, kind, feeds[name].shape) for name, kind in zip(feeds, types, strict=True)],
        [helper.make_tensor_value_info("output", types[0], None)],
    )
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    return np.asarray(session.run(None, feeds)[0])


def geometry(keys: Case) -> list[list[int]]:
    """Window, stride, dilation and both paddings, with the defaults filled in."""
    defaults = {"window": 1, "stride": 1, "dilation": 1, "pad_begin": 0, "pad_end": 0}
    return [keys.get(key, [default] * len(keys["window"])) for key, default in defaults.items()]


def max_pool(src: Array, keys: Case) -> Array:
    window, stride, dilation, begin, end = geometry(keys)
    channels_first = np.ascontiguousarray(np.moveaxis(src, -1, 1))
    result = run_node(
        "MaxPool", [channels_first], kernel_shape=window, strides=stride, dilations=dilation, pads=begin + end
    )
    return np.moveaxis(result, 1, -1)


def average_pool(src: Array, keys: Case) -> Array:
    window, stride, dilation, begin, end = geometry(keys)
    axes = tuple(range(1, src.ndim - 1))

    def window_sums(values: Array) -> Array:
        padded = np.pad(values.astype(np.int64), [(0, 0), *zip(begin, end, strict=True), (0, 0)])
        reach = [(size - 1) * step + 1 for size, step in zip(window, dilation, strict=True)]
        views = np.lib.stride_tricks.sliding_window_view(padded, reach, axes)
        taps = views[tuple(slice(None, None, step) for step in [1, *stride, 1, *dilation])]
        return np.asarray(taps.sum(axis=tuple(range(src.ndim, taps.ndim))))

    sums, counts = window_sums(src), window_sums(np.ones_like(src))
    return np.asarray(np.sign(sums) * ((2 * np.abs(sums) + counts) // (2 * counts)), src.dtype)


def affine(prefix: str, scale: float, zero_point: int) -> Case:
    return {f"{prefix}_scale": float(np.float32(scale)), f"{prefix}_zero_point": zero_point}


def affine_inputs(case: Case, prefix: str, dtype: Any) -> list[Array]:
    return [np.array(case[f"{prefix}_scale"], np.float32), np.array(case[f"{prefix}_zero_point"], dtype)]


def onnx_runtime_add(keys: Case, a: Array, b: Array) -> Array:
    inputs = [a, *affine_inputs(keys, "a", a.dtype), b, *affine_inputs(keys, "b", a.dtype)]
    return run_node("QLinearAdd", [*inputs, *affine_inputs(keys, "dst", a.dtype)], "com.microsoft")


def formula_add(keys: Case, a: Array, b: Array) -> Array:
    """For scales of like size, where f64 holds a product and a sum exactly, as a fused multiply-add does."""
    a_ratio, b_ratio = (np.float32(keys[f"{side}_scale"]) / np.float32(keys["dst_scale"]) for side in "ab")
    a_zero, b_zero, dst_zero = (np.float32(keys[f"{side}_zero_point"]) for side in ("a", "b", "dst"))
    total = np.asarray(dst_zero - (a_ratio * a_zero + b_ratio * b_zero))
    for values, ratio in ((b, b_ratio), (a, a_ratio)):
        total = (values.astype(np.float64) * float(ratio) + total).astype(np.float32)
    return np.asarray(np.clip(np.rint(total), np.iinfo(a.dtype).min, np.iinfo(a.dtype).max), a.dtype)


def window_cases(type_name: str, dtype: Any) -> Iterator[Case]:
    sources = {name: (full_range(shape, dtype), keys) for name, (shape, keys) in WINDOWS.items()}
    # Padding that counted as 0 would win every maximum here, and 289 extreme taps overflow a 16-bit sum.
    extremes = np.broadcast_to(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype), (1, 17, 17, 2))
    sources["extremes"] = (extremes, {"window": [17, 17], "pad_begin": [1, 1], "pad_end": [1, 1]})
    for name, (src, keys) in sources.items():
        for kind, source, compute in (("max", ONNX_RUNTIME, max_pool), ("average", "formula", average_pool)):
            case = {"name": f"{kind}_{name}_{type_name}", "op": "pool", "source": source, "kind": kind}
            yield case | keys | {"src": src, "expected": compute(src, keys)}


def global_average_cases(type_name: str, dtype: Any) -> Iterator[Case]:
    middle = int(np.iinfo(dtype).min) + 128
    for name, shape, src_scale, dst_scale in (
        ("7x7", [1, 7, 7, 70], 0.0235, 0.0071),
        ("ties", [2, 2, 2, 33], 0.5, 0.25),
        ("saturating", [1, 3, 3, 16], 1.0, 0.1),
        ("one_pixel", [3, 1, 1, 5], 0.3, 0.7),
        ("1d", [1, 300, 3], 0.1, 0.013),
        ("3d", [1, 2, 3, 4, 17], 0.02, 0.009),
    ):
        case: Case = {"name": f"global_average_{name}_{type_name}", "op": "pool", "source": ONNX_RUNTIME}
        case |= {"kind": "global_average"} | affine("src", src_scale, middle + 3) | affine("dst", dst_scale, middle - 9)
        src = full_range(shape, dtype)
        inputs = [src, *affine_inputs(case, "src", dtype), *affine_inputs(case, "dst", dtype)]
        expected = run_node("QLinearGlobalAveragePool", inputs, "com.microsoft", channels_last=1)
        yield case | {"src": src, "expected": expected}


def add_cases(type_name: str, dtype: Any) -> Iterator[Case]:
    middle = int(np.iinfo(dtype).min) + 128
    for name, shape, a_scale, b_scale, dst_scale in (
        ("residual", [1, 7, 7, 24], 0.0412, 0.0277, 0.0533),
        ("ties", [9, 67], 0.25, 0.25, 0.5),
        ("saturating", [5, 33], 1.0, 0.9, 0.4),
        ("distant_scales", [3, 100], 0.5, 0.0001, 0.51),
        ("two_elements", [2], 0.1, 0.2, 0.3),
        # Sums that are ties on paper, where a fused and an unfused multiply-add round apart.
        ("near_ties", [64, 64], 0.1, 0.3, 1.0),
    ):
        case: Case = {"name": f"add_{name}_{type_name}", "op": "add", "source": ONNX_RUNTIME, "fused_constant": True}
        case |= affine("a", a_scale, middle - 5) | affine("b", b_scale, middle + 20) | affine("dst", dst_scale, middle)
        a, b = full_range(shape, dtype), full_range(shape, dtype)
        yield case | {"a": a, "b": b, "expected": onnx_runtime_add(case, a, b)}


def add_constant_cases(type_name: str, dtype: Any) -> Iterator[Case]:
    """Two cases with the same inputs, each of whose outputs depends on how the constant is computed."""
    values = np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    for _ in range(1000):
        keys: Case = {}
        for prefix in ("a", "b", "dst"):
            keys |= affine(prefix, RANDOM.uniform(0.01, 0.1), int(RANDOM.choice(values)))
        fused, unfused = onnx_runtime_add(keys, a, b), formula_add(keys, a, b)
        if len(apart := np.flatnonzero(fused != unfused)):
            apart = np.resize(apart, 67)  # Whole vectors and a tail.
            break
    else:
        raise RuntimeError("this build of ONNX Runtime does not fuse the constant")
    for name, source, expected in (("fused", ONNX_RUNTIME, fused), ("unfused", "formula", unfused)):
        case: Case = {"name": f"add_{name}_constant_{type_name}", "op": "add", "source": source}
        case |= {"fused_constant": name == "fused"} | keys
        yield case | {"a": a[apart], "b": b[apart], "expected": expected[apart]}


def refusals() -> Iterator[Case]:
    image = np.arange(4, dtype=np.uint8).reshape(1, 2, 2, 1)
    pool, add = {"op": "pool", "src": image}, {"op": "add", "a": image, "b": image}
    cases: dict[str, Case] = {
        "window_larger_than_input": pool | {"kind": "max", "window": [3, 3]},
        "window_wholly_in_padding": pool | {"kind": "average", "window": [1, 1], "pad_begin": [1, 0]},
        "pool_zero_stride": pool | {"kind": "max", "window": [1, 1], "stride": [0, 1]},
        "max_does_not_rescale": pool | {"kind": "max", "window": [1, 1], "dst_scale": 2.0},
        "global_average_zero_scale": pool | {"kind": "global_average", "dst_scale": 0.0},
        "add_zero_scale": add | {"dst_scale": 0.0},
        "add_infinite_scale": add | {"a_scale": "inf"},
        "add_zero_point_outside_type": add | {"b_zero_point": 256},
    }
    for name, keys in cases.items():
        yield {"name": name, "source": "formula", "refused": True} | keys | {"expected": image}


def stored(case: Case, key: str) -> Any:
    """A value as the file holds it: a small tensor in place, a large one as the path of a .npy file."""
    value = case[key]
    if not isinstance(value, np.ndarray):
        return value
    if math.prod(value.shape) <= 64:
        type_name = "u8" if value.dtype == np.uint8 else "s8"
        return {"type": type_name, "shape": value.shape, "values": value.ravel().tolist()}
    path = f"tensors/{case['name']}.{key}.npy"
    np.save(FOLDER / path, np.ascontiguousarray(value))
    return path


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "tensors").mkdir(parents=True)
    makers = (window_cases, global_average_cases, add_cases, add_constant_cases)
    cases = [case for make in makers for name, dtype in TYPES.items() for case in make(name, dtype)] + list(refusals())
    for op in ("pool", "add"):
        lines = [json.dumps({key: stored(case, key) for key in case}) for case in cases if case["op"] == op]
        (FOLDER / f"{op}.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
