# Replays committed recordings. It needs no secrets, so it works for pull requests from forks.
name: harness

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
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # --base needs the merge base
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: |
          pip install -c constraints.txt -e ".[examples]"
      - name: Replay and compare
        env:
          BASE: ${{ github.event.pull_request.base.sha || 'HEAD' }}
        run: harness check --base "$BASE"
      - name: Write the report
        if: failure()
        run: harness report --out harness-report.html
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: harness-report
          path: harness-report.html
