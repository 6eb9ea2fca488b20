"""Writes lists of random layers and reorders, to show how the kernels do beyond the shapes of known networks."""

import argparse
import csv
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

Row = dict[str, int | str]

WIDTHS = (8, 12, 16, 20, 24, 32, 40, 48, 58, 64, 72, 96, 116, 128, 160, 192, 256, 320, 384, 512, 672, 960, 1024, 2048)
SIDES = (4, 7, 10, 13, 14, 19, 20, 28, 32, 38, 40, 56, 64, 75, 80, 112, 128, 160)
# Smaller rows would time little but the call, and larger ones take long.
PRODUCTS = range(100_000, 500_000_000)
ELEMENTS = range(4_096, 4_000_000)


def sizes(*axes: int) -> str:
    return "x".join(map(str, axes))


@dataclass(frozen=True)
class Layer:
    """A convolution that is padded to keep the size of its input, but for the stride."""

    inputs: int
    outputs: int
    groups: int
    image: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: int
    dilation: int = 1
    batch: int = 1

    def row(self) -> Row | None:
        pixels = self.batch * math.prod(math.ceil(side / self.stride) for side in self.image)
        products = pixels * self.outputs * self.inputs // self.groups * math.prod(self.kernel)
        if products not in PRODUCTS or self.batch * math.prod(self.image) * self.inputs not in ELEMENTS:
            return None
        padding = sizes(*(taps // 2 * self.dilation for taps in self.kernel))
        return {
            "repeat": 1,
            "batch": self.batch,
            "in_channels": self.inputs,
            "out_channels": self.outputs,
            "groups": self.groups,
            "input": sizes(*self.image),
            "kernel": sizes(*self.kernel),
            "stride": sizes(*[self.stride] * len(self.image)),
            "dilation": sizes(*[self.dilation] * len(self.image)),
            "pad_begin": padding,
            "pad_end": padding,
        }


def on_any_image(random: Random, inputs: int, outputs: int, groups: int, taps: int) -> Row | None:
    side = random.choice(SIDES)
    image, kernel = random.choices(
        [
            ((side, side), (taps, taps)),
            ((side, random.choice(SIDES)), (taps, taps)),
            ((side, side), (1, taps)),
            ((side, side), (taps, 1)),
            ((1, side * side), (1, taps)),
            ((random.choice((4, 8, 16)), side, side), (min(taps, 3),) * 3),
        ],
        weights=[12, 3, 1, 1, 2, 1],
    )[0]
    stride = random.choice((1, 1, 1, 2))
    dilation = random.choice((1, 1, 1, 1, 1, 2, 4)) if stride == 1 and taps > 1 else 1
    return Layer(inputs, outputs, groups, image, kernel, stride, dilation, random.choice((1, 1, 1, 1, 2, 4))).row()


def any_layer(random: Random) -> Row | None:
    width, other_width = random.choices(WIDTHS, k=2)
    groups, group_width = random.choice((2, 3, 4, 8, 16, 32)), random.choice((2, 4, 8, 12, 16, 24, 32, 64))
    inputs, outputs, groups, taps = random.choices(
        [
            (width, other_width, 1, 1),
            (width, other_width, 1, random.choice((3, 3, 3, 5, 7))),
            (random.choice((1, 3, 4)), min(width, 96), 1, random.choice((3, 5, 7))),
            (width, width, width, random.choice((3, 3, 5, 7, 9))),
            (
                groups * group_width,
                groups * group_width * random.choice((1, 1, 2)),
                groups,
                random.choice((1, 3, 3, 5)),
            ),
        ],
        weights=[5, 6, 1, 4, 4],
    )[0]
    return on_any_image(random, inputs, outputs, groups, taps)


def few_outputs(random: Random) -> Row | None:
    inputs = random.choice([width for width in WIDTHS if width >= 32])
    return on_any_image(random, inputs, random.randint(1, 12), 1, random.choice((1, 3, 3, 5, 7)))


def regnet_groups(random: Random) -> Row | None:
    groups = random.randint(2, 48)
    channels = groups * random.choice((8, 8, 16, 16, 24, 40, 48, 56))
    side = random.choice((7, 14, 28, 56, 112))
    return Layer(channels, channels, groups, (side, side), (3, 3), random.choice((1, 2))).row()


def reorder(random: Random, dims: tuple[int, ...], layouts: tuple[str, ...], types: tuple[str, str], axis: int) -> Row:
    return {
        "dims": sizes(*dims),
        "src_type": types[0],
        "src_layout": random.choice(layouts),
        "dst_type": types[1],
        "dst_layout": random.choice(layouts),
        "scale_axes": random.choice(("", str(axis))) if types[0] != types[1] else "",
    }


def activations(random: Random) -> Row | None:
    dims = (random.choice((1, 1, 2, 8)), random.choice((3, *WIDTHS)), random.choice(SIDES), random.choice(SIDES))
    types = random.choice([("f32", "u8"), ("u8", "f32"), ("u8", "u8"), ("u8", "s8"), ("s32", "u8"), ("f32", "f32")])
    layouts = ("nchw", "nhwc", "nChw4c", "nChw8c", "nChw16c")
    return reorder(random, dims, layouts, types, axis=1) if math.prod(dims) in ELEMENTS else None


def weights(random: Random) -> Row | None:
    taps = random.choice((1, 3, 3, 5, 7))
    dims = (random.choice(WIDTHS), random.choice(WIDTHS), taps, taps)
    types = random.choice([("f32", "s8"), ("s8", "s8"), ("f32", "f32")])
    layouts = ("oihw", "ohwi", "hwio", "Ohwi8o", "OIhw4o4i", "OIhw16i16o", "OhwI16o4i", "OIhw4i16o4i")
    return reorder(random, dims, layouts, types, axis=0) if math.prod(dims) in ELEMENTS else None


# Each list's length, and what draws a row of it. A draw that is out of range gives None.
LISTS: dict[str, tuple[int, Callable[[Random], Row | None]]] = {
    "layers": (400, any_layer),
    "few_outputs": (120, few_outputs),
    "regnet_groups": (80, regnet_groups),
    "activations": (300, activations),
    "weights": (300, weights),
}


def write_list(path: Path, length: int, draw: Callable[[Random], Row | None], random: Random) -> None:
    rows: list[Row] = []
    while len(rows) < length:
        if (row := draw(random)) and row not in rows:
            rows.append(row)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["name", *rows[0]], lineterminator="\n")
        writer.writeheader()
        writer.writerows({"name": f"{path.stem}.{number}", **row} for number, row in enumerate(rows, start=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"gets {', '.join(f'{name}.csv' for name in LISTS)}")
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    arguments = parser.parse_args()
    try:
        arguments.folder.mkdir(parents=True, exist_ok=True)
        for name, (length, draw) in LISTS.items():
            write_list(arguments.folder / f"{name}.csv", length, draw, Random(arguments.seed))
    except OSError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
