"""Checks the plug-in on pretrained ImageNet classifiers, and times it against ONNX Runtime's own kernels.

No convolution may be left to ONNX Runtime, and the logits must equal the exact reference's, byte for byte, under
every QKILN_ISA and thread count. Exits with 1 if a check fails. For other models, run `python -m onnxruntime_ep_qkiln`.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnx

import reference
import sessions
from imagenet import read_photo, top_classes

ISAS = ("portable", "sse41", "avx2", "avx512", "avx_vnni", "avx512_vnni")
THREADS = (1, 2, 5)


class Photo(NamedTuple):
    path: Path
    expected: str  # A part of the top class's name.

    @classmethod
    def parse(cls, argument: str) -> "Photo":
        path, _, expected = argument.partition("=")
        return cls(Path(path), expected)


Check = tuple[bool, str]


def check_placement_and_classes(model: Path, photos: list[Photo], labels: Path | None) -> Iterator[Check]:
    session = sessions.qkiln_session(model, sessions.session_options())
    feeds = [read_photo(photo.path, session) for photo in photos]
    placement = sessions.find_placement(model, feeds[0], threads=1, settings={})
    others = sum((Counter(group.operators) for group in placement.left), Counter[str]())
    left = ", ".join(f"{count} {name}" for name, count in others.items()) or "nothing"
    has_all = placement.partitions > 0 and not any("Conv" in name for name in others)
    yield has_all, f"partitions on qkiln: {placement.partitions}; left to ONNX Runtime: {left}"
    for photo, each in zip(photos, feeds, strict=True):
        [(name, _)] = top_classes(session.run(None, each)[0], labels, 1)
        yield photo.expected in name, f"{photo.path.name}: {name}"


def check_logits(path: Path, photos: list[Photo]) -> Iterator[Check]:
    model = reference.up_to_logits(onnx.load(path))
    exact = sessions.cpu_session(reference.unsigned(model).SerializeToString(), sessions.session_options())
    feeds = [read_photo(photo.path, exact) for photo in photos]
    expected = [exact.run(None, each)[0].tobytes() for each in feeds]
    for isa in ISAS:
        differing = []
        for threads in THREADS:
            session = sessions.qkiln_session(model.SerializeToString(), sessions.session_options(threads), max_isa=isa)
            if [session.run(None, each)[0].tobytes() for each in feeds] != expected:
                differing.append(threads)
        verdict = "differ from" if differing else "equal"
        yield not differing, f"QKILN_ISA={isa}, threads {differing or list(THREADS)}: logits {verdict} the reference's"


def compare_times(model: Path, photo: Photo, threads: int, rounds: int) -> str:
    pair = [open_(model, sessions.timing_options(threads)) for open_ in (sessions.qkiln_session, sessions.cpu_session)]
    ours, theirs = sessions.median_milliseconds(pair, read_photo(photo.path, pair[0]), rounds)
    return f"threads {threads}: qkiln {ours:.3f} ms, CPU provider {theirs:.3f} ms, ratio {theirs / ours:.2f}"


def check_all(arguments: argparse.Namespace) -> bool:
    sessions.register(arguments.plugin)
    failures = 0
    for model in arguments.models:
        print(model.name)
        checks = [*check_placement_and_classes(model, arguments.photos, arguments.labels)]
        for passed, text in (*checks, *check_logits(model, arguments.photos)):
            print(f"  {'ok  ' if passed else 'FAIL'}  {text}", flush=True)
            failures += not passed
        if arguments.rounds > 0:
            print(f"  time  {compare_times(model, arguments.photos[0], arguments.threads, arguments.rounds)}")
    print("A QKILN_ISA that this processor lacks ran on the best backend below it; `qkiln info` lists those it has.")
    return failures == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL")
    parser.add_argument(
        "--photos",
        type=Photo.parse,
        nargs="+",
        required=True,
        metavar="PHOTO[=WORD]",
        help="with WORD, the name of the top class must contain it",
    )
    parser.add_argument("--labels", type=Path, help="the names of the classes, one a line")
    parser.add_argument("--threads", type=int, default=1, help="for the timing; default: %(default)s")
    parser.add_argument("--rounds", type=int, default=40, help="turns of two timed runs; default: %(default)s")
    parser.add_argument("--plugin", type=Path, default=sessions.INSTALLED_PLUGIN, help="default: %(default)s")
    try:
        passed = check_all(parser.parse_args())
    except Exception as error:  # ONNX Runtime's errors have no narrower base.
        print(f"{parser.prog}: {error}", file=sys.stderr)
        sys.exit(2)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
