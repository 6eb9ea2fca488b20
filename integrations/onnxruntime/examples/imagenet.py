"""The inputs and outputs of ImageNet classifiers."""

from pathlib import Path

import numpy as np
import onnxruntime as ort
from PIL import Image, ImageOps

from sessions import Array, Feeds

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def read_photo(path: Path, session: ort.InferenceSession) -> Feeds:
    """The middle of a photo as the model's input: RGB bytes, or floats that are normalized as for torchvision."""
    inputs = session.get_inputs()
    shape = inputs[0].shape
    if len(inputs) != 1 or len(shape) != 4 or 3 not in (shape[1], shape[3]):
        raise ValueError(f"the model's input is not one RGB image: {[each.shape for each in inputs]}")
    if inputs[0].type not in ("tensor(uint8)", "tensor(float)"):
        raise ValueError(f"the model takes {inputs[0].type}, not bytes or floats")
    channels_first = shape[1] == 3
    height, width = (size if isinstance(size, int) else 224 for size in (shape[2:] if channels_first else shape[1:3]))

    with Image.open(path) as photo:
        upright = ImageOps.exif_transpose(photo).convert("RGB")
    pixels = np.asarray(ImageOps.fit(upright, (width, height), Image.Resampling.BILINEAR, bleed=1 / 16))
    if inputs[0].type == "tensor(float)":
        pixels = (pixels.astype(np.float32) / 255 - MEAN) / DEVIATION
    return {inputs[0].name: np.ascontiguousarray(pixels.transpose(2, 0, 1) if channels_first else pixels)[np.newaxis]}


def top_classes(scores: Array, labels: Path | None, count: int) -> list[tuple[str, float]]:
    """A model with one score more than there are labels has a background class in front."""
    scores = scores.ravel()
    names = labels.read_text().splitlines() if labels else [f"class {index}" for index in range(scores.size)]
    if scores.size == len(names) + 1:
        names.insert(0, "background")
    if scores.size != len(names):
        raise ValueError(f"{labels} has {len(names)} lines, but the model gives {scores.size} scores")
    return [(names[index], float(scores[index])) for index in np.argsort(-scores.astype(float), kind="stable")[:count]]
