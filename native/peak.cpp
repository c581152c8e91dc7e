#include "peak.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <vector>

namespace wakeful {
namespace {

// The best of several tries: whatever else the machine does can only slow one down.
template <class Work>
double best_rate(Pool& pool, const Work& work) {
  constexpr int kTries = 12;
  double best = 0;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    std::vector<double> done(pool.threads());
    const auto start = std::chrono::steady_clock::now();
    pool.run(pool.threads(), [&](int task, int) {
      float sink = 0;
      done[task] = work(task, &sink);
    });
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, std::accumulate(done.begin(), done.end(), 0.0) / seconds.count());
  }
  return best;
}

}  // namespace

Peaks measure_peaks(const Kernels& kernels, Pool& pool, size_t memory_bytes) {
  const std::vector<uint8_t> memory(memory_bytes, 1);
  const size_t share = memory_bytes / pool.threads();
  return {
      best_rate(pool, [&](int, float* sink) { return kernels.peak_f32(2'000'000, sink); }),
      best_rate(pool, [&](int, float* sink) { return kernels.peak_i8(30'000, sink); }),
      best_rate(pool,
                [&](int task, float* sink) {
                  return kernels.peak_read(memory.data() + task * share, share, sink);
                }),
  };
}

}  // namespace wakeful
