# NEVER RUN. It was written from MLIR-AIE's README, on a machine that could not install the toolchain.
# It needs no NPU. A core's program that is too large, or whose stack is too small, fails it.
name: Compile the XDNA designs (never run)

on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  compile:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install xclbinutil
        run: |
          sudo add-apt-repository --yes ppa:amd-team/xrt
          sudo apt-get install --yes libxrt-utils
      - name: Install Wakeful and the pinned toolchain
        run: |
          python -m pip install .
          python -m pip install mlir_aie==1.4.1 -f https://github.com/Xilinx/mlir-aie/releases/expanded_assets/v1.4.1
          python -m pip install llvm-aie==21.0.0.2026080301+c9c5ecb7 -f https://github.com/Xilinx/llvm-aie/releases/expanded_assets/nightly
      - run: wakeful devices --compile
