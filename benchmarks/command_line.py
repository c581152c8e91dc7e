"""The options and the error handling that the speed and accuracy commands share."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.engines import (
    DEFAULT_ENGINES,
    DEFAULT_PARAKEET_ENGINES,
    ENGINES,
    PARAKEET_ENGINES,
    Engine,
    is_parakeet,
    parse_engines,
)
from benchmarks.workspace import BenchmarkError


def at_least(minimum: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}")
        return int(text)

    return integer


def comparison_parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"python -m benchmarks.{command}",
        description=description,
        epilog="WAKEFUL_CORPUS names the recordings. Peers and converted models are kept in "
        "WAKEFUL_BENCHMARK_DIR, by default wakeful-benchmarks in the user's cache folder.",
    )
    parser.add_argument(
        "--model", default="base", help="a Whisper size, parakeet, a hub id or a folder"
    )
    parser.add_argument(
        "--engines",
        nargs="+",
        metavar="ENGINE",
        help=f"all, or any of: {' '.join(ENGINES)}; for Parakeet, any of: "
        f"{' '.join(PARAKEET_ENGINES)}. A name may carry settings, as in "
        "wakeful:precision=f32,batch_size=1",
    )
    parser.add_argument("--threads", type=at_least(1), default=2)
    parser.add_argument("--beam-size", type=at_least(1), help="the default is greedy decoding")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    return parser


def chosen_engines(options: argparse.Namespace) -> list[Engine]:
    """Those that the options name, of the engines that can run the model."""
    if not is_parakeet(options.model):
        return parse_engines(options.engines or list(DEFAULT_ENGINES))
    if options.beam_size:
        raise BenchmarkError("Parakeet is compared with greedy decoding: leave out --beam-size")
    return parse_engines(options.engines or list(DEFAULT_PARAKEET_ENGINES), PARAKEET_ENGINES)


def run(main: Callable[[], None]) -> None:
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
