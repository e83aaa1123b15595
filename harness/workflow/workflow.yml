# Replays committed recordings. It needs no secrets, so it works for pull requests from forks.
name: <NAME>

on:
  pull_request:
  push:
    branches: [main, master]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      BASE: ${{ github.event.pull_request.base.sha || 'HEAD' }}<DEFAULTS>
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # --base needs the merge base
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "<PYTHON>"
      - name: Install
        run: |
          <INSTALL>
      - name: Replay and compare
        run: <RUN>harness check --base "$BASE"
      - name: Write the report # a change that was accepted is green, and still needs reading
        if: failure() || github.event_name == 'pull_request'
        run: <RUN>harness report --base "$BASE" --out harness-report.html
      - uses: actions/upload-artifact@v7
        if: failure() || github.event_name == 'pull_request'
        with:
          name: harness-report
          path: <REPORT>
