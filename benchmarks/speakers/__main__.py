"""Speaker labels: their accuracy, time and memory.

meetings     diarization error on the recordings with marked turns; `senko` gives that peer's
joined       speakers found and words right, in conversations joined from readers
names        known speakers who are named, and names that go to the wrong voice
no-dialogue  silence, noise, music and single speakers
rules        what each rule and threshold is worth
speed        beside senko, and beside Parakeet alone. senko borrows this environment's PyTorch
lengths      time and memory for one hour and for ten

The joined conversations are cut at Parakeet's word times, so their words are model-labelled.
"""

import argparse

from benchmarks import command_line, report
from benchmarks.speakers import accuracy, channels, cost, rules
from benchmarks.speakers.labelling import RememberingNetworks, load_networks
from wakeful.loading import Placement


def main() -> None:
    tables = {
        "meetings": lambda: accuracy.meetings(networks()),
        "senko": lambda: cost.senko_error(options.threads),
        "joined": lambda: accuracy.joined(
            networks(), options.readers, minutes(10)[0], options.seed, options.channel
        ),
        "names": lambda: accuracy.names(networks(), options.channel),
        "no-dialogue": lambda: accuracy.no_dialogue(networks()),
        "rules": lambda: rules.worth(networks()),
        "speed": lambda: cost.speed(options.threads, minutes(5)[0], options.runs),
        "lengths": lambda: cost.lengths(options.threads, minutes(60, 600)),
    }
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.speakers",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    count = command_line.at_least(1)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--minutes", type=count, nargs="+", help="only `lengths` takes several")
    parser.add_argument(
        "--readers", type=int, nargs="+", choices=range(1, 11), default=range(1, 11)
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--channel", choices=channels.CHANNELS, default="clean")
    parser.add_argument("--precision", help="of the speaker networks, for the tables of accuracy")
    parser.add_argument("--threads", type=count, default=2)
    parser.add_argument("--runs", type=count, default=3)
    options = parser.parse_args()

    def networks() -> RememberingNetworks:
        placement = Placement(threads=options.threads, precision=options.precision)
        return RememberingNetworks(load_networks(placement))

    def minutes(*default: int) -> list[int]:
        return options.minutes or list(default)

    print(f"{tables[options.table]()}\n\n{report.machine()}, threads: {options.threads}")


if __name__ == "__main__":
    command_line.run(main)
