name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: All tests, and the linters
        if: runner.os == 'Linux'
        run: make test lint
      - name: The portable tests
        if: runner.os != 'Linux'
        shell: bash
        run: |
          python -m pip install --editable '.[dev]'
          python -m pytest -ra @tests/platforms/portable.txt
