"""The two main sources, `replay` and `record`, and the parts of recording.

A session stacks its sources once, from the innermost out:

    replay                    `Replay`
    `record`, `rebuild`       `Record`
    beside traces             `Record`, or with `--offline` `Replay` and `NothingToSend`; then `FromTraces`
    the proof                 `Replay`, then `FirstRun`
    `--plan`, `faults`        `Replay`, then a `Rehearsal` or `Faults` for each case
    a block, `harness run`    `Replay` and `ReplaySuiteCalls`, or `Record` and `CopySuiteCalls`
"""
