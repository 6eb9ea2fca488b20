"""Runs a model on qkiln and on ONNX Runtime's CPU provider, and says what it gains, what is left, and why."""

import argparse
import contextlib
import dataclasses
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path

from . import _check_onnxruntime


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _axis_size(text: str) -> tuple[str, int]:
    axis, _, size = text.rpartition("=")
    if not axis:
        raise argparse.ArgumentTypeError(f"{text!r} is not AXIS=SIZE")
    return axis, _positive(size)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    inputs = parser.add_mutually_exclusive_group()
    inputs.add_argument("--inputs", type=Path, metavar="FILE.npz", help="an array for each input; default: generated")
    inputs.add_argument(
        "--size",
        type=_axis_size,
        action="append",
        default=[],
        metavar="AXIS=SIZE",
        help="of a symbolic axis, by its name or else as INPUT:POSITION; default: 1 for a batch, and 64",
    )
    parser.add_argument("--threads", type=_positive, default=1, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=2, help="to spend on timing; default: %(default)s")
    parser.add_argument("--max-isa", metavar="ISA", help="the highest backend that qkiln may use, such as avx2")
    parser.add_argument("--leave", default="", metavar="OPERATOR,...", help="operators to leave to ONNX Runtime")
    parser.add_argument("--json", action="store_true", help="print JSON, with every layer and every node that is left")
    arguments = parser.parse_args()
    if not 0 <= arguments.seconds < math.inf:
        parser.error("--seconds must be finite and not negative")
    return arguments


def _announce(step: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{step}{'...' if step else ''}", end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def _failing_as(subject: object, advice: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors have no narrower base.
        _announce("")
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error).strip()
        print(f"{__package__}: {subject}: {cause or type(error).__name__}{advice}", file=sys.stderr)
        sys.exit(2)


def main() -> None:
    arguments = _parse_arguments()
    with _failing_as("cannot start"):
        _check_onnxruntime()
    from . import _inputs, _report, _text, _timing  # They import ONNX Runtime.

    model = arguments.model
    _announce("opening")
    with _failing_as(model):
        model.open("rb").close()  # Names the cause better than ONNX Runtime does.
        cpu = _report.cpu_session(model, _timing.timing_options(arguments.threads))
    with _failing_as(arguments.inputs or model):
        if arguments.inputs:
            feeds = _inputs.read_inputs(arguments.inputs, cpu)
        else:
            feeds = _inputs.generate_inputs(cpu, dict(arguments.size))
    shapes = {name: array.shape for name, array in feeds.items()}
    advice = f"\nThe inputs were generated, with the shapes {shapes}. Give others with --size or --inputs."
    with _failing_as(f"{arguments.inputs or model}: the CPU provider fails", "" if arguments.inputs else advice):
        cpu.run(None, feeds)
    with _failing_as(model):
        settings = {"max_isa": arguments.max_isa, "leave": arguments.leave}
        report = _report.examine(model, cpu, feeds, seconds=arguments.seconds, settings=settings, announce=_announce)
    _announce("")
    print(json.dumps(dataclasses.asdict(report), indent=2) if arguments.json else "\n".join(_text.lines(report)))


if __name__ == "__main__":
    main()
