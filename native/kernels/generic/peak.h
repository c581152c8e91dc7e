// Loops that touch no memory, or only read it, to measure what the processor can do at best.

// Each returns the number of operations (or bytes) done, and leaves a result in `sink` so that
// the compiler must do them.
double peak_f32(int rounds, float* sink) {
  Vec sums[kAccumulators];
  for (int i = 0; i < kAccumulators; ++i) sums[i] = splat(*sink + float(i));
  const Vec half = splat(0.5f);
  for (int round = 0; round < rounds; ++round) {
    WAKEFUL_UNROLL
    for (Vec& sum : sums) sum = mul_add(sum, half, half);
  }
  for (const Vec& sum : sums) *sink += first(sum);
  return 2.0 * kLanes * kAccumulators * rounds;
}

struct Constants {
  const uint8_t* bytes;

  WAKEFUL_INLINE const uint8_t* at(int row, size_t step) const {
    return bytes + kGroup * row + 4 * step;
  }
  WAKEFUL_INLINE uint32_t correction(int row, int) const { return bytes[row]; }
  WAKEFUL_INLINE Ints load(size_t start, int step, int v) const {
    return load_ints(bytes + ((start + step) * kIntVectors + v) * sizeof(Ints));
  }
  WAKEFUL_INLINE void prefetch(int) const {}
};

// The bare integer tile, with both operands in the first-level cache.
double peak_i8(int rounds, float* sink) {
  constexpr int kGroups = 4;
  alignas(64) uint8_t bytes[kGroups * kGroupSteps * kIntVectors * sizeof(Ints)];
  memset(bytes, 1, sizeof bytes);
  for (int round = 0; round < rounds; ++round) {
    Ints totals[kIntRows][kIntVectors], all = splat_int(0);
    dot_tile(totals, Constants{bytes}, Constants{bytes}, kGroups);
    for_tile<kIntRows, kIntVectors>([&](int r, int v) { all = all + totals[r][v]; });
    store_ints(bytes + sizeof bytes - sizeof all, all);
  }
  *sink += float(bytes[sizeof bytes - 4]);
  return 2.0 * kGroups * kGroup * kIntRows * kIntVectors * kLanes * rounds;
}

// Reads four streams at once, as the matrix kernels read several panels.
double peak_read(const uint8_t* bytes, size_t count, float* sink) {
  const size_t quarter = count / 256 * 64;
  Ints sum = splat_int(0);
  for (const uint8_t* p = bytes; p < bytes + quarter; p += 64) {
    for (size_t stream = 0; stream < 4; ++stream) {
      WAKEFUL_PREFETCH(reinterpret_cast<uintptr_t>(p) + stream * quarter + 2048);
      sum = sum + load_ints(p + stream * quarter);
    }
  }
  *sink += first(to_float(sum));
  return 4.0 * double(quarter);
}
