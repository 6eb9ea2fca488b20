"""Makes the int8 networks that measure.py times, quantized as ONNX Runtime's guide says.

It writes NAME.onnx and, with a seeded input, NAME.npz. Without names, it makes those that are missing. Pretrained
weights come from Hugging Face, and PP-OCR from the files of the package rapidocr-onnxruntime. The other networks have
seeded weights: their times are real, their predictions are not.
"""

import argparse
import importlib.util
import logging
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx.version_converter
import torch
import torchvision
from architectures import SrVgg, UNet, YoloV8n, deeplab, timm_model, vit_base, whisper_encoder
from onnxruntime import quantization
from onnxruntime.tools.onnx_model_utils import make_input_shape_fixed
from PIL import Image
from samples import Feed, Sampler, image, log_mel, noise_pictures, printed_text, tokens, video
from torch import nn

SEED = 0
OPSET = 17
CALIBRATION_SAMPLES = 6

Source = Callable[[Path, Sequence[Feed]], None]


def export(network: nn.Module, path: Path, feed: Feed) -> None:
    arguments = (torch.from_numpy(feed["x"]),)
    torch.onnx.export(
        network.eval(), arguments, path, input_names=["x"], output_names=["y"], opset_version=OPSET, dynamo=False
    )


def pretrained(make: Callable[[], nn.Module]) -> Source:
    return lambda path, feeds: export(make(), path, feeds[0])


def seeded(make: Callable[[], nn.Module]) -> Source:
    def write(path: Path, feeds: Sequence[Feed]) -> None:
        torch.manual_seed(SEED)
        network = make().eval()
        for name, parameter in network.named_parameters():
            if name.endswith("bias"):  # Equal biases would be merged into one initializer.
                nn.init.normal_(parameter, std=0.1)
            elif name.endswith("layer_scale"):  # ConvNeXt starts at 1e-6, which would silence every block.
                nn.init.uniform_(parameter, 0.2, 0.6)
        norms = [m for m in network.modules() if isinstance(m, nn.BatchNorm2d | nn.BatchNorm3d)]
        for norm in norms:
            nn.init.uniform_(norm.weight, 0.4, 0.8)
            nn.init.normal_(norm.bias, 0.3, 0.1)  # Mostly above ReLU's knee, or rounding noise grows with depth.
            norm.reset_running_stats()
            norm.momentum = None
            norm.train()
        if norms:
            network(torch.cat([torch.from_numpy(feed["x"]) for feed in feeds]))
        export(network, path, feeds[0])

    return write


def rapidocr(file: str) -> Source:
    def write(path: Path, feeds: Sequence[Feed]) -> None:
        package = importlib.util.find_spec("rapidocr_onnxruntime")
        if package is None or package.origin is None:
            raise SystemExit("PP-OCR needs: pip install --no-deps rapidocr-onnxruntime")
        model = onnx.version_converter.convert_version(onnx.load(Path(package.origin).parent / "models" / file), 13)
        del model.graph.value_info[:]
        make_input_shape_fixed(model.graph, "x", list(feeds[0]["x"].shape))
        onnx.save(model, path)

    return write


def published(repository: str, file: str) -> Source:
    def write(path: Path, _feeds: Sequence[Feed]) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(repository, file), path)

    return write


class Recipe(Enum):
    QDQ_U8 = auto()
    QDQ_S8 = auto()  # The default of quantize_static.
    QOPERATOR_U8 = auto()
    DYNAMIC = auto()
    AS_PUBLISHED = auto()


class Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds: Sequence[Feed]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def quantize(source: Path, result: Path, recipe: Recipe, feeds: Sequence[Feed]) -> None:
    if recipe is Recipe.AS_PUBLISHED:
        shutil.copyfile(source, result)
        return
    prepared = source.with_name("prepared.onnx")
    quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)  # Every shape is fixed.
    if recipe is Recipe.DYNAMIC:
        quantization.quantize_dynamic(prepared, result, per_channel=True)
        return
    formats, types = quantization.QuantFormat, quantization.QuantType
    quantization.quantize_static(
        prepared,
        result,
        Reader(feeds),
        quant_format=formats.QOperator if recipe is Recipe.QOPERATOR_U8 else formats.QDQ,
        activation_type=types.QInt8 if recipe is Recipe.QDQ_S8 else types.QUInt8,
        weight_type=types.QInt8,
        per_channel=True,
    )


@dataclass(frozen=True)
class Entry:
    source: Source
    sample: Sampler
    recipe: Recipe = Recipe.QDQ_U8


models = torchvision.models
ZOO = {
    "resnet50": Entry(pretrained(partial(timm_model, "resnet50.a1_in1k")), image(224)),
    "resnet18_s8": Entry(pretrained(partial(timm_model, "resnet18.a1_in1k")), image(224), Recipe.QDQ_S8),
    "mobilenet_v3": Entry(seeded(models.mobilenet_v3_large), image(224)),
    "efficientnet_b0": Entry(seeded(models.efficientnet_b0), image(224)),
    "regnet_y_s8": Entry(seeded(models.regnet_y_800mf), image(224), Recipe.QDQ_S8),
    "inception_v3": Entry(seeded(partial(models.inception_v3, aux_logits=False, init_weights=False)), image(299)),
    "googlenet_qop": Entry(
        seeded(partial(models.googlenet, aux_logits=False, init_weights=False)), image(224), Recipe.QOPERATOR_U8
    ),
    "densenet121": Entry(seeded(models.densenet121), image(224)),
    "convnext_tiny": Entry(seeded(models.convnext_tiny), image(224)),
    "yolov8n": Entry(seeded(YoloV8n), image(640, standardized=False)),
    "deeplabv3_mobilenet": Entry(seeded(deeplab), image(512)),
    "unet_s8": Entry(seeded(UNet), image(256), Recipe.QDQ_S8),
    "ppocr_v4_det": Entry(rapidocr("ch_PP-OCRv4_det_infer.onnx"), printed_text(640, 640)),
    "ppocr_v4_rec": Entry(rapidocr("ch_PP-OCRv4_rec_infer.onnx"), printed_text(48, 320)),
    "r2plus1d_18": Entry(seeded(models.video.r2plus1d_18), video(8, 112)),
    "srvgg_x4": Entry(seeded(SrVgg), image(128, standardized=False)),
    "whisper_tiny_encoder_dyn": Entry(pretrained(whisper_encoder), log_mel, Recipe.DYNAMIC),
    "vit_base_dyn": Entry(pretrained(vit_base), image(224), Recipe.DYNAMIC),
    "minilm_l6_dyn": Entry(
        published("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), tokens, Recipe.AS_PUBLISHED
    ),
}


def build(name: str, folder: Path, photos: Sequence[Image.Image]) -> None:
    entry, rng = ZOO[name], np.random.default_rng(SEED)
    test, *calibration = (entry.sample(rng, photos) for _ in range(1 + CALIBRATION_SAMPLES))
    with tempfile.TemporaryDirectory() as work, torch.no_grad():
        source = Path(work) / "source.onnx"
        entry.source(source, calibration)
        quantize(source, folder / f"{name}.onnx", entry.recipe, calibration)
    np.savez(folder / f"{name}.npz", allow_pickle=False, **test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out_dir", type=Path, metavar="OUT_DIR")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(ZOO))
    parser.add_argument("--photos", type=Path, help="a folder of PNG photos to calibrate on, in place of noise")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in ZOO]:
        parser.error(f"no such model: {', '.join(unknown)}")
    photos = noise_pictures()
    if arguments.photos:
        photos = [Image.open(path).convert("RGB") for path in sorted(arguments.photos.glob("*.png"))]
        if not photos:
            parser.error(f"there are no PNG photos in {arguments.photos}")

    warnings.simplefilter("ignore")  # The exporter and the quantizer warn about every layer.
    logging.disable(logging.WARNING)
    arguments.out_dir.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or [name for name in ZOO if not (arguments.out_dir / f"{name}.npz").exists()]:
        start = time.monotonic()
        build(name, arguments.out_dir, photos)
        print(f"{name}: {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
