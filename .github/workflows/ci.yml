name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        steps:
          - lint tests manual
          - tidy address thread arm
          - windows free-threaded
          - heavy
          - transformers-5.0 transformers-4.57 other-software
    env:
      TIKTOKEN_CACHE_DIR: /tmp/tiktoken-cache
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
      - run: pip install . && tokmill fetch
      - run: .ci/run ${{ matrix.steps }}
        env:
          # Some of the open models' files are gated, so their tests may skip here.
          TOKMILL_TEST_REQUIRE: openai,hub,s3
          # PyPI's torch for Linux is a CUDA build of several GB.
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: pip install "cibuildwheel==4.*"
      - run: cibuildwheel --output-dir wheelhouse
      - uses: actions/upload-artifact@v7
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
