"""`make bench`: every speed target as a ratio, measured side by side. Name measures to run only those."""

import sys
import tempfile
from functools import partial

from benchmarks import calls, commands, items
from benchmarks.measuring import new_project
from tests.support.provider import Provider

_MEASURES = (
    calls.replayed,
    calls.recorded,
    commands.daily_loop,
    items.one_more,
    items.misses,
    items.unmarked,
    commands.faults,
    commands.retries,
    commands.workers,
    calls.store_size,
    commands.unused,
    commands.beside_vcrpy,
    calls.peers,
)


def main():
    measures, provider = {measure.__name__: measure for measure in _MEASURES}, Provider()
    print("| Measure | Target | Ratio | Measured |\n|---|---|---|---|")
    for name in sys.argv[1:] or measures:
        with tempfile.TemporaryDirectory() as scratch:
            for line in measures[name](partial(new_project, scratch, provider)):
                print(line, flush=True)
    provider.close()


main()
