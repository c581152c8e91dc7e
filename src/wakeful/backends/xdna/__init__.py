"""AMD's Ryzen AI NPUs, on the open toolchain: MLIR-AIE, Peano and XRT."""
