"""The command line of bench/store."""

import argparse
import re
import sys

from runner.model import BenchError
from store import LOADS

from . import density, hits, scale


def store_size(text: str) -> int:
    """In megabytes."""
    match = re.fullmatch(r"(\d+)(MB|GB)", text)
    megabytes = int(match[1]) * (1024 if match[2] == "GB" else 1) if match else 0
    if not 4 <= megabytes <= 16 * 1024:
        raise argparse.ArgumentTypeError(f'"{text}" is not a size from 4MB to 16GB')
    return megabytes


def entry_count(text: str) -> int:
    if not text.isdecimal() or not 100 <= int(text) <= 1_000_000:
        raise argparse.ArgumentTypeError(f'"{text}" is not a number from 100 to 1000000')
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/store", description="Measure hotcache's store.")
    commands = parser.add_subparsers(dest="command", required=True)

    add = commands.add_parser("hits", help="hit ratios beside LRU and S3-FIFO").add_argument
    add(
        "traces",
        nargs="*",
        default=list(LOADS),
        metavar="LOAD | TRACE",
        help=f"a generated load ({', '.join(LOADS)}; default: all), or a file of big-endian"
        " 32-bit keys; in NAME.txt the keys are words, and NAME.xz is decompressed first",
    )
    add(
        "-e",
        "--entries",
        type=entry_count,
        action="append",
        help="about how many entries the store holds; may be repeated; default: 4000",
    )
    add("-d", "--doubled", action="store_true", help="also run with twice the memory")

    add = commands.add_parser("density", help="bytes for each row, and live share").add_argument
    add("sizes", nargs="*", type=store_size, default=[4, 16, 128], metavar="SIZE")

    add = commands.add_parser("scale", help="times in a small and a large store").add_argument
    add("sizes", nargs="*", type=store_size, default=[128, 5 * 1024], metavar="SIZE")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    if options.command == "hits":
        hits.report(options.traces, options.entries or [4000], options.doubled)
    elif options.command == "density":
        density.report(options.sizes)
    else:
        scale.report(options.sizes)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"bench/store: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
