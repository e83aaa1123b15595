# Tests the ends of the version ranges, and other systems. CONTRIBUTING.md says what each target covers.
name: ranges

on:
  pull_request:
  push:
    branches: [main, master]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: lowest, python: "3.11" }
          - { target: between, python: "3.11" }
          - { target: guests, python: "3.11" }
          - { target: python-3.14, python: "3.14" }
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: ${{ matrix.python }}
      - run: make ${{ matrix.target }}

  other-systems:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    defaults:
      run:
        shell: bash # PowerShell gives `@` a meaning, and some tests need the `sh` and `env` that come with git
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.12"
      - name: Install # in an environment, where the tests find `harness` beside `python`
        run: |
          python -m venv .venv
          if [ "$RUNNER_OS" = Windows ]; then bin=.venv/Scripts; else bin=.venv/bin; fi
          echo "BIN=$bin" >> "$GITHUB_ENV"
          "$bin/python" -m pip install -c constraints.txt -e . aiohttp anthropic hypothesis json-repair openai pytest-asyncio pytest-recording pytest-vcr requests
      - name: Test the core
        run: '"$BIN/pytest" @tests/core.txt -n auto --dist worksteal'
