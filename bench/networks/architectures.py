"""The networks that torchvision lacks, or that need a wrapper."""

from functools import partial

import torch
import torchvision
from torch import Tensor, nn


def conv_bn(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, act: type[nn.Module] = nn.SiLU) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), act())


class C2f(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int = 1, *, residual: bool = False) -> None:
        super().__init__()
        self.hidden, self.residual = outputs // 2, residual
        self.first, self.last = conv_bn(inputs, outputs), conv_bn((2 + depth) * self.hidden, outputs)
        conv = partial(conv_bn, self.hidden, self.hidden, 3)
        self.blocks = nn.ModuleList(nn.Sequential(conv(), conv()) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).split(self.hidden, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.residual else block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Sppf(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.last = conv_bn(channels, channels // 2), conv_bn(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(nn.functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.last(torch.cat(parts, 1))


class YoloV8n(nn.Module):
    """YOLOv8n's layers up to the raw boxes and classes. Deployments keep the decoding after them in f32."""

    def __init__(self) -> None:
        super().__init__()

        def stage(inputs: int, depth: int) -> nn.Module:
            return nn.Sequential(conv_bn(inputs, 2 * inputs, 3, 2), C2f(2 * inputs, 2 * inputs, depth, residual=True))

        def head(inputs: int, width: int) -> nn.Module:
            return nn.Sequential(conv_bn(inputs, width, 3), conv_bn(width, width, 3), nn.Conv2d(width, width, 1))

        self.p3 = nn.Sequential(conv_bn(3, 16, 3, 2), stage(16, 1), stage(32, 2))
        self.p4, self.p5 = stage(64, 2), nn.Sequential(stage(128, 1), Sppf(256))
        self.up = nn.Upsample(scale_factor=2)
        self.top4, self.out3, self.out4, self.out5 = C2f(384, 128), C2f(192, 64), C2f(192, 128), C2f(384, 256)
        self.down3, self.down4 = conv_bn(64, 64, 3, 2), conv_bn(128, 128, 3, 2)
        self.boxes = nn.ModuleList(head(inputs, 64) for inputs in (64, 128, 256))
        self.classes = nn.ModuleList(head(inputs, 80) for inputs in (64, 128, 256))

    def forward(self, x: Tensor) -> Tensor:
        p3 = self.p3(x)
        p4 = self.p4(p3)
        p5 = self.p5(p4)
        top4 = self.top4(torch.cat([self.up(p5), p4], 1))
        out3 = self.out3(torch.cat([self.up(top4), p3], 1))
        out4 = self.out4(torch.cat([self.down3(out3), top4], 1))
        out5 = self.out5(torch.cat([self.down4(out4), p5], 1))
        levels = zip((out3, out4, out5), self.boxes, self.classes, strict=True)
        return torch.cat([torch.cat([boxes(y), classes(y)], 1).view(1, 144, -1) for y, boxes, classes in levels], 2)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def double(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(conv_bn(inputs, outputs, 3, act=nn.ReLU), conv_bn(outputs, outputs, 3, act=nn.ReLU))

        widths = (32, 64, 128, 256)
        self.first, self.last = double(3, 32), nn.Conv2d(32, 2, 1)
        self.down = nn.ModuleList(nn.Sequential(nn.MaxPool2d(2), double(w, 2 * w)) for w in widths)
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in reversed(widths))
        self.merge = nn.ModuleList(double(2 * w, w) for w in reversed(widths))

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.first(x)]
        for down in self.down:
            skips.append(down(skips[-1]))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        return self.last(x)


class SrVgg(nn.Module):
    """The layers of Real-ESRGAN's compact network, which enlarges four times."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for inputs in [3] + [64] * 16:
            conv, act = nn.Conv2d(inputs, 64, 3, padding=1), nn.PReLU(64)
            nn.init.kaiming_normal_(conv.weight, a=0.25)
            nn.init.uniform_(act.weight, 0.05, 0.4)
            self.body.extend([conv, act])
        self.body.extend([nn.Conv2d(64, 48, 3, padding=1), nn.PixelShuffle(4)])

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + nn.functional.interpolate(x, scale_factor=4.0)


class Field(nn.Module):
    """One entry of a network's dictionary of results."""

    def __init__(self, network: nn.Module, key: str) -> None:
        super().__init__()
        self.network, self.key = network, key

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)[self.key]


def deeplab() -> nn.Module:
    return Field(torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None), "out")


def timm_model(name: str) -> nn.Module:
    import timm

    return timm.create_model(name, pretrained=True)


def whisper_encoder() -> nn.Module:
    from transformers import WhisperModel

    return Field(WhisperModel.from_pretrained("openai/whisper-tiny").encoder, "last_hidden_state")


def vit_base() -> nn.Module:
    from transformers import ViTForImageClassification

    return Field(ViTForImageClassification.from_pretrained("google/vit-base-patch16-224"), "logits")
