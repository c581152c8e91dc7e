// The best rates that this machine reaches, for `wakeful bench`.
#pragma once

#include "kernels/kernels.h"
#include "pool.h"

namespace wakeful {

// Per second, on all the pool's threads.
struct Peaks {
  double f32_operations, int8_operations, bytes_read;
};

// Memory is measured by reading `memory_bytes` over and over.
Peaks measure_peaks(const Kernels& kernels, Pool& pool, size_t memory_bytes);

}  // namespace wakeful
