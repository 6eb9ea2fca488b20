"""A model's inputs, read from an .npz file or generated."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime as ort

Array = npt.NDArray[Any]
Feeds = Mapping[str, Array]

# An axis other than the first is usually an image's side or a sequence's length. Most networks can halve this often.
DEFAULT_SIZE = 64


def read_inputs(path: Path, session: ort.InferenceSession) -> Feeds:
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError("this is not an .npz file; write one with numpy.savez(file, NAME=array)")
    with np.load(path) as archive:
        arrays = dict(archive)
    needed = [each.name for each in session.get_inputs()]
    known = {each.name: each for each in (*session.get_inputs(), *session.get_overridable_initializers())}
    if not set(needed) <= arrays.keys() <= known.keys():
        raise ValueError(f"it holds the arrays {list(arrays)}, but the model's inputs are {needed}")
    return {name: _as_declared(array, known[name]) for name, array in arrays.items()}


def generate_inputs(session: ort.InferenceSession, sizes: Mapping[str, int]) -> Feeds:
    """An axis is known by its name in the model, or else as INPUT:POSITION."""
    axes: dict[str, list[Any]] = {
        each.name: [f"{each.name}:{axis}" if size is None else size for axis, size in enumerate(each.shape)]
        for each in session.get_inputs()
    }
    defaults = {size: DEFAULT_SIZE for shape in axes.values() for size in shape if isinstance(size, str)}
    defaults |= {shape[0]: 1 for shape in axes.values() if len(shape) > 1 and shape[0] in defaults}
    if unknown := sorted(sizes.keys() - defaults.keys()):
        raise ValueError(f"it has no axis {unknown[0]!r}; its symbolic axes are {list(defaults)}")
    chosen = defaults | dict(sizes)
    generator = np.random.default_rng(0)
    return {
        each.name: _generate(generator, _dtype(each), [int(chosen.get(size, size)) for size in axes[each.name]])
        for each in session.get_inputs()
    }


def _dtype(value: ort.NodeArg) -> np.dtype[Any]:
    element = value.type.removeprefix("tensor(").removesuffix(")")
    try:
        return np.dtype({"float": "float32", "string": "str"}.get(element, element))
    except TypeError:
        raise ValueError(f"the input {value.name!r} is a {value.type}, which no NumPy array can hold") from None


def _as_declared(array: Array, value: ort.NodeArg) -> Array:
    dtype = _dtype(value)
    if array.dtype.type != dtype.type:
        raise ValueError(f"{value.name!r} is {array.dtype.name}, but the model takes {dtype.name}")
    return array.astype(dtype)  # Also brings the bytes into this processor's order.


def _generate(generator: np.random.Generator, dtype: np.dtype[Any], shape: list[int]) -> Array:
    if dtype.kind == "f":
        return np.asarray(generator.standard_normal(shape), dtype)
    if dtype in (np.uint8, np.int8):
        return generator.integers(0, 256, shape, np.uint8).view(dtype)
    return np.ones(shape, dtype)  # Wider integers are indices, masks or lengths, and 1 suits them all.
