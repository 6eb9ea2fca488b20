"""Classifies a photo on qkiln and on ONNX Runtime's own kernels, and prints the top five and the time of each."""

import argparse
import sys
from pathlib import Path

import sessions
from imagenet import read_photo, top_classes


def classify(arguments: argparse.Namespace) -> None:
    sessions.register(arguments.plugin)
    providers = {
        sessions.PROVIDER: sessions.qkiln_session(arguments.model, sessions.timing_options(arguments.threads)),
        "CPUExecutionProvider": sessions.cpu_session(arguments.model, sessions.timing_options(arguments.threads)),
    }
    feeds = read_photo(arguments.photo, providers[sessions.PROVIDER])
    times = sessions.median_milliseconds(list(providers.values()), feeds, rounds=10)
    for (name, session), milliseconds in zip(providers.items(), times, strict=True):
        top_five = top_classes(session.run(None, feeds)[0], arguments.labels, 5)
        print(f"{name}: {milliseconds:.2f} ms")
        for label, score in top_five:
            print(f"  {score:9.4f}  {label}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a quantized ImageNet classifier in ONNX form")
    parser.add_argument("photo", type=Path)
    parser.add_argument("--labels", type=Path, help="the names of the classes, one a line")
    parser.add_argument("--threads", type=int, default=1, help="default: %(default)s")
    parser.add_argument("--plugin", type=Path, default=sessions.INSTALLED_PLUGIN, help="default: %(default)s")
    try:
        classify(parser.parse_args())
    except Exception as error:  # ONNX Runtime's errors have no narrower base.
        print(f"{parser.prog}: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
