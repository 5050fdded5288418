"""annot beside its peers, as whole processes with their peak memory.

Inputs and the peers' environment are made in --work on first use. The suites that need real
photographs take them from $ANNOT_TEST_DATA/data.
"""

import argparse
import compileall
import os
from functools import cached_property
from pathlib import Path

from tests.benchmarks import alternatives, commands, converting, features, pages, peers

SUITES = {
    each.__name__.rstrip("_"): each
    for each in (
        *(converting.convert, converting.variety),
        *(commands.help_, commands.inspect, commands.eval_, commands.check, commands.predict),
        *(features.formats, features.operations, features.growth, alternatives.alternatives),
        pages.pages,
    )
}


class Bench:
    def __init__(self, arguments):
        self.work, self.sizes, self.rounds = arguments.work, arguments.sizes, arguments.rounds
        self._only = arguments.peers

    @cached_property
    def peers(self):
        return peers.install(self.work / "peers")

    def among(self, rivals):
        return [name for name in rivals if self._only is None or name in self._only]

    def enter(self, make, *arguments):
        os.chdir(self.work)
        return make(*arguments)


def main():
    listing = "\n".join(f"{name:<11}{each.__doc__}" for name, each in SUITES.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="Default: all.")
    parser.add_argument("--work", type=lambda p: Path(p).absolute(), default="build/bench")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 20_000, 118_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", nargs="*", help="Only these, in convert and variety.")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {min(unknown)}")
    for package in ("annot", "converters", "trainers"):  # as installing does, and did for the peers
        compileall.compile_dir(Path(__file__).parents[2] / package, quiet=2)
    arguments.work.mkdir(parents=True, exist_ok=True)
    for name in arguments.suites or SUITES:
        SUITES[name](Bench(arguments))


if __name__ == "__main__":
    main()
