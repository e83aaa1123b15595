# Tests the ends of the version ranges. docs/install.md says what each target covers.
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
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: make ${{ matrix.target }}
