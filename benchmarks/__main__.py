"""`make bench`: every speed target as a ratio, measured side by side. Name measures to run only those."""

import sys
import tempfile
from functools import partial

from benchmarks import calls, commands, items, other_commands, realistic
from benchmarks.measuring import new_project
from tests.support.provider import Provider

MEASURES = (
    realistic.realistic,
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
    other_commands.run_program,
    other_commands.replay_block,
    other_commands.stale_audit,
    other_commands.imports,
    other_commands.report,
    other_commands.against_base,
)


def main():
    measures, provider = {measure.__name__: measure for measure in MEASURES}, Provider()
    print("| Measure | Target | Ratio | Measured |\n|---|---|---|---|")
    for name in sys.argv[1:] or measures:
        with tempfile.TemporaryDirectory() as scratch:
            for line in measures[name](partial(new_project, scratch, provider)):
                print(line, flush=True)
    provider.close()


if __name__ == "__main__":
    main()
