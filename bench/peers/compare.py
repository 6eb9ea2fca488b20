"""Times qkiln beside oneDNN, FBGEMM and XNNPACK, in one process and at one instruction set.

Writes a Markdown report and an SVG chart. The first run installs the peers from conda-forge, with micromamba.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import chart
import tables
from results import read_rows

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
MEASURES = {
    "speed": tables.speed,
    "planning": tables.planning,
    "threads": tables.threads,
}
# Each environment's packages, and a file that shows it is complete.
ENVIRONMENTS = {
    "onednn": (["onednn=3.13=omp*"], "lib/libdnnl.so"),
    "pytorch": (["python=3.12", "pytorch=2.10=cpu*"], "lib/libtorch_cpu.so"),
}


class Refusal(Exception):
    """Something that the user must mend."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/compare-peers", description=__doc__)
    parser.add_argument(
        "lists",
        nargs="*",
        type=Path,
        metavar="LIST",
        help="default: all of bench/lists",
    )
    parser.add_argument(
        "--isa",
        choices=["sse41", "avx2", "avx512", "avx_vnni", "avx512_vnni"],
        help="default: qkiln's choice",
    )
    parser.add_argument(
        "--measure",
        action="append",
        choices=MEASURES,
        help="may be repeated; default: speed",
    )
    parser.add_argument(
        "--filter",
        default="",
        metavar="SUBSTRING",
        help="only rows whose name contains this",
    )
    parser.add_argument(
        "--rounds",
        type=int,
        default=5,
        help="turns that each rival gets on each row; default: 5",
    )
    parser.add_argument(
        "--build",
        type=Path,
        default=ROOT / "build/peers",
        metavar="DIR",
        help="default: build/peers",
    )
    parser.add_argument(
        "--output",
        type=Path,
        metavar="DIR",
        help="for the report and the chart; default: as --build",
    )
    parser.add_argument(
        "--peers",
        type=Path,
        default=CACHE / "qkiln-peers",
        metavar="DIR",
        help="default: %(default)s",
    )
    arguments = parser.parse_args()
    arguments.lists = arguments.lists or sorted((ROOT / "bench/lists").glob("*.csv"))
    for path in arguments.lists:
        if not path.is_file():
            parser.error(f"{path} is not a file")
    if len({path.stem for path in arguments.lists}) < len(arguments.lists):
        parser.error("two lists have the same name")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, errors="replace").stdout


def install_peers(folder: Path) -> None:
    for name, (packages, library) in ENVIRONMENTS.items():
        if (folder / name / library).exists():
            continue
        if not shutil.which("micromamba"):
            raise Refusal(f"{folder / name} lacks {' '.join(packages)}; to get it from conda-forge, install micromamba")
        print(
            f"Installing {' '.join(packages)} from conda-forge into {folder / name}",
            file=sys.stderr,
        )
        run(
            "micromamba",
            "create",
            "-y",
            "-p",
            folder / name,
            "--override-channels",
            "-c",
            "conda-forge",
            *packages,
        )


def build(folder: Path, peers: Path) -> None:
    options = [
        "-DCMAKE_BUILD_TYPE=Release",
        "-DQKILN_BENCHMARKS=ON",
        f"-DQKILN_PEERS_DIR={peers}",
    ]
    run(
        "cmake",
        "-S",
        ROOT,
        "-B",
        folder,
        "-G",
        "Ninja",
        "--log-level=WARNING",
        *options,
    )
    run("cmake", "--build", folder, "--target", "qkiln_tool", "qkiln_peers")


def installed_version(environment: Path, package: str) -> str:
    record = next((environment / "conda-meta").glob(f"{package}-[0-9]*.json"))
    return str(json.loads(record.read_text())["version"])


def compare(arguments: argparse.Namespace) -> None:
    folder, peers = arguments.build.resolve(), arguments.peers.resolve()
    install_peers(peers)
    build(folder, peers)
    if arguments.isa:
        os.environ["QKILN_ISA"] = arguments.isa
    info = json.loads(output_of(folder / "qkiln", "info", "--json"))
    if arguments.isa not in (None, info["isa"]):
        raise Refusal(f"{arguments.isa} cannot run here; this processor has {', '.join(info['available'])}")

    onednn, pytorch = (installed_version(peers / name, name) for name in ENVIRONMENTS)
    setting = f"{info['cpu']}, {info['isa']}. oneDNN {onednn}; FBGEMM and XNNPACK from PyTorch {pytorch}."
    command = shlex.join(["scripts/compare-peers", *sys.argv[1:]])
    report = f"# qkiln {info['version']} and its peers\n\n{setting}\n\n    {command}\n"
    output = arguments.output or folder
    output.mkdir(parents=True, exist_ok=True)
    for measure in dict.fromkeys(arguments.measure or ["speed"]):
        lists = {}
        for path in arguments.lists:
            print(f"Timing {measure} on {path.name}", file=sys.stderr)
            options = [
                "--measure",
                measure,
                "--rounds",
                str(arguments.rounds),
                "--filter",
                arguments.filter,
            ]
            if rows := read_rows(output_of(folder / "qkiln-peers", path, *options).splitlines()):
                lists[path.stem] = rows
        if not lists:
            raise Refusal(f'no name contains "{arguments.filter}"')
        section = MEASURES[measure](lists)
        print("\n" + section.partition("\n###")[0], flush=True)
        report += "\n" + section
        if measure == "speed":
            save(output / f"peers-{info['isa']}.svg", chart.draw(lists, setting))
    save(output / f"peers-{info['isa']}.md", report)


def save(path: Path, content: str) -> None:
    path.write_text(content, encoding="utf-8")
    print(f"Wrote {path}", file=sys.stderr)


def main() -> int:
    try:
        compare(parse_arguments())
    except (Refusal, OSError, subprocess.CalledProcessError) as error:
        print(f"compare-peers: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
