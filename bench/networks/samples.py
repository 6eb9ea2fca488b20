"""Seeded inputs, for calibrating and for timing."""

from collections.abc import Callable, Sequence

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageDraw, ImageFont

SENTENCE = "The quarterly report shows that revenue grew by 12 percent, while the cost of serving each request fell."

Feed = dict[str, npt.NDArray[np.generic]]
Sampler = Callable[[np.random.Generator, Sequence[Image.Image]], Feed]


def noise_pictures() -> list[Image.Image]:
    """Stand-ins for photos: smooth random colours at several sizes of detail."""
    rng = np.random.default_rng(0)
    noise = (rng.integers(0, 256, (side, side, 3), np.uint8) for side in (8, 24, 64))
    return [Image.fromarray(each).resize((640, 640), Image.Resampling.BICUBIC) for each in noise]


def crop(rng: np.random.Generator, photos: Sequence[Image.Image], height: int, width: int) -> Image.Image:
    photo = photos[int(rng.integers(len(photos)))]
    part = rng.uniform(0.6, 1.0)
    left, top = rng.uniform(0, 1 - part, 2) * photo.size
    box = (left, top, left + part * photo.width, top + part * photo.height)
    return photo.resize((width, height), Image.Resampling.BILINEAR, box)


def planes(picture: Image.Image) -> npt.NDArray[np.float32]:
    """Channels first, from 0 to 1."""
    return np.ascontiguousarray(np.asarray(picture, np.float32).transpose(2, 0, 1) / 255, np.float32)


def standardize(x: npt.NDArray[np.float32]) -> npt.NDArray[np.float32]:
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[..., None, None]
    return np.asarray((x - mean) / deviation, np.float32)


def image(size: int, *, standardized: bool = True) -> Sampler:
    def sample(rng: np.random.Generator, photos: Sequence[Image.Image]) -> Feed:
        x = planes(crop(rng, photos, size, size))
        return {"x": (standardize(x) if standardized else x)[None]}

    return sample


def video(frames: int, size: int) -> Sampler:
    def sample(rng: np.random.Generator, photos: Sequence[Image.Image]) -> Feed:
        wide = standardize(planes(crop(rng, photos, size, size + 2 * frames)))
        return {"x": np.stack([wide[..., 2 * i : 2 * i + size] for i in range(frames)], axis=1)[None]}

    return sample


def printed_text(height: int, width: int) -> Sampler:
    def sample(rng: np.random.Generator, photos: Sequence[Image.Image]) -> Feed:
        page = Image.blend(crop(rng, photos, height, width), Image.new("RGB", (width, height), "white"), 0.7)
        for top in range(6, height, 96):
            line = " ".join(rng.choice(SENTENCE.split(), width // 100))
            ImageDraw.Draw(page).text((6, top), line, "black", ImageFont.load_default(28))
        return {"x": (planes(page) * 2 - 1)[None]}

    return sample


def log_mel(rng: np.random.Generator, _photos: Sequence[Image.Image]) -> Feed:
    """30 seconds of a gliding, pulsing tone with harmonics, in noise."""
    from transformers import WhisperFeatureExtractor

    t = np.arange(30 * 16000) / 16000
    phase = 2 * np.pi * np.cumsum(140 + 40 * np.sin(rng.uniform(2, 4) * t)) / 16000
    sound = sum(np.sin(k * phase) / k for k in range(1, 20)) * np.sin(9 * t) ** 2 + rng.normal(0, 0.02, t.size)
    return {"x": WhisperFeatureExtractor()(0.1 * sound, sampling_rate=16000, return_tensors="np").input_features}


def tokens(_rng: np.random.Generator, _photos: Sequence[Image.Image]) -> Feed:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    ids = np.array([tokenizer.encode(" ".join([SENTENCE] * 8)).ids[:128]], np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
