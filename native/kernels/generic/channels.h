// Kernels that treat each channel by itself.

// Calls function(channel) for vectors that cover a row. The last may overlap the one before it.
template <class Function>
WAKEFUL_INLINE void for_vectors(int width, Function function) {
  for (int i = 0; i + kLanes < width; i += kLanes) function(i, kLanes);
  width < kLanes ? function(0, width) : function(width - kLanes, kLanes);
}

void rectify(const float* x, int rows, int width, const float* scale, const float* shift,
             float slope, size_t out_stride, float* out) {
  for (int r = 0; r < rows; ++r, x += width, out += out_stride) {
    for_vectors(width, [&](int i, int count) {
      const Vec value = mul_add(load_some(x + i, count), load_some(scale + i, count),
                                load_some(shift + i, count));
      store_some(out + i, count, max(value * splat(slope), value));
    });
  }
}

void largest(const float* x, int rows, int width, bool of_magnitudes, float* out) {
  for_vectors(width, [&](int i, int count) {
    Vec best = splat(-INFINITY);
    for (size_t r = 0; r < size_t(rows); ++r) {
      const Vec value = load_some(x + r * width + i, count);
      best = max(best, of_magnitudes ? abs(value) : value);
    }
    store_some(out + i, count, best);
  });
}

// The sum of term(x) down a column of vectors, with four totals as in sum_over.
template <class Term>
WAKEFUL_INLINE Vec sum_down(const float* x, size_t rows, size_t width, int count, Term term) {
  Vec sums[4] = {splat(0.0f), splat(0.0f), splat(0.0f), splat(0.0f)};
  size_t r = 0;
  for (; r + 4 <= rows; r += 4) {
    WAKEFUL_UNROLL
    for (int v = 0; v < 4; ++v) sums[v] = sums[v] + term(load_some(x + (r + v) * width, count));
  }
  for (; r < rows; ++r) sums[0] = sums[0] + term(load_some(x + r * width, count));
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void moments(const float* x, int rows, int width, float* means, float* squares) {
  for_vectors(width, [&](int i, int count) {
    const Vec mean =
        sum_down(x + i, rows, width, count, [](Vec value) { return value; }) / splat(float(rows));
    store_some(means + i, count, mean);
    if (!squares) return;
    store_some(squares + i, count, sum_down(x + i, rows, width, count, [&](Vec value) {
                 return (value - mean) * (value - mean);
               }));
  });
}
