// The integer tile: a few rows of signed bytes times a few vectors of columns.

constexpr int kGroupSteps = kGroup / 4;  // a step is four values along the depth
constexpr int kRunSteps = 4;             // unrolled together

// Rows made by quantize_row.
struct Records {
  const uint8_t* first;
  size_t row_bytes;
  int depth;

  WAKEFUL_INLINE const uint8_t* at(int row, size_t step) const {
    return first + row * row_bytes + 4 * step;
  }
  WAKEFUL_INLINE float scale(int row) const { return read<float>(first + row * row_bytes + depth); }
  WAKEFUL_INLINE uint32_t correction(int row, int group) const {
    return read<uint32_t>(first + row * row_bytes + depth + 4 + 4 * size_t(group));
  }
};

// One group of those rows, as if it were all of them.
struct RecordGroup {
  const Records& rows;
  int group;

  WAKEFUL_INLINE const uint8_t* at(int row, size_t step) const {
    return rows.at(row, size_t(group) * kGroupSteps + step);
  }
  WAKEFUL_INLINE uint32_t correction(int row, int) const {
    const bool is_running_total = !kShortSums && group > 0;
    return rows.correction(row, group) - (is_running_total ? rows.correction(row, group - 1) : 0);
  }
};

// `columns` gives load(even step, step within the run, vector) and prefetch(step within the run).
template <int kRows, int kVectors, class Rows, class Columns>
WAKEFUL_INLINE void dot_group(Ints (&sums)[kRows][kVectors], const Rows& rows, Columns& columns,
                              int group) {
  WAKEFUL_NO_UNROLL
  for (size_t start = size_t(group) * kGroupSteps; start < size_t(group + 1) * kGroupSteps;
       start += kRunSteps) {
    WAKEFUL_UNROLL
    for (int step = 0; step < kRunSteps; ++step) {
      Ints weights[kVectors];
      WAKEFUL_UNROLL
      for (int v = 0; v < kVectors; ++v) weights[v] = columns.load(start, step, v);
      columns.prefetch(step);
      WAKEFUL_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Ints row = splat_int(read<uint32_t>(rows.at(r, start + step)));
        WAKEFUL_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[r][v] = dot(sums[r][v], weights[v], row);
      }
    }
  }
}

template <int kRows, int kVectors, class Function>
WAKEFUL_INLINE void for_tile(Function function) {
  WAKEFUL_UNROLL
  for (int r = 0; r < kRows; ++r) {
    WAKEFUL_UNROLL
    for (int v = 0; v < kVectors; ++v) function(r, v);
  }
}

template <int kRows, int kVectors, class Rows, class Columns>
WAKEFUL_INLINE void dot_tile(Ints (&totals)[kRows][kVectors], const Rows& rows, Columns&& columns,
                             int groups) {
#if WAKEFUL_I8MM
  if constexpr (kRows > 1) return dot_tile_by_pairs(totals, rows, columns, groups);
#endif
  if constexpr (kShortSums) {
    for_tile<kRows, kVectors>([&](int r, int v) { totals[r][v] = splat_int(0); });
    for (int group = 0; group < groups; ++group) {
      Ints sums[kRows][kVectors];
      for_tile<kRows, kVectors>(
          [&](int r, int v) { sums[r][v] = splat_int(rows.correction(r, group)); });
      dot_group(sums, rows, columns, group);
      for_tile<kRows, kVectors>(
          [&](int r, int v) { totals[r][v] = totals[r][v] + widen(sums[r][v]); });
    }
  } else {
    for_tile<kRows, kVectors>(
        [&](int r, int v) { totals[r][v] = splat_int(rows.correction(r, groups - 1)); });
    for (int group = 0; group < groups; ++group) dot_group(totals, rows, columns, group);
  }
}
