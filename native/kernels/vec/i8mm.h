// The integer tile on Arm's 2x8 by 8x2 matrix instruction. It reads the same layout as the other
// tiers and interleaves two steps on the fly, which every pair of rows then shares.

template <int kRows, int kVectors, class Rows, class Columns>
WAKEFUL_INLINE void dot_tile_by_pairs(Ints (&totals)[kRows][kVectors], const Rows& rows,
                                      Columns& columns, int groups) {
  constexpr int kPairs = (kRows + 1) / 2;
  // Each sum is 2 rows by 2 columns; a vector's four columns take two of them.
  int32x4_t sums[kPairs][kVectors][2] = {};
  const auto eight = [&](int row, size_t step) {
    uint32_t words[2];
    memcpy(&words[0], rows.at(row, step), 4);
    memcpy(&words[1], rows.at(row, step + 1), 4);
    return vreinterpret_s8_u32(vld1_u32(words));
  };
  for (size_t start = 0; start < size_t(groups) * kGroup / 4; start += 2) {
    int8x16_t pairs[kPairs];
    WAKEFUL_UNROLL
    for (int p = 0; p < kPairs; ++p) {
      const int second = 2 * p + 1 < kRows ? 2 * p + 1 : 2 * p;
      pairs[p] = vcombine_s8(eight(2 * p, start), eight(second, start));
    }
    columns.prefetch(0);
    columns.prefetch(1);
    WAKEFUL_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const uint32x4_t even = columns.load(start, 0, v).v, odd = columns.load(start, 1, v).v;
      const int8x16_t left = vreinterpretq_s8_u32(vzip1q_u32(even, odd));
      const int8x16_t right = vreinterpretq_s8_u32(vzip2q_u32(even, odd));
      WAKEFUL_UNROLL
      for (int p = 0; p < kPairs; ++p) {
        sums[p][v][0] = vmmlaq_s32(sums[p][v][0], pairs[p], left);
        sums[p][v][1] = vmmlaq_s32(sums[p][v][1], pairs[p], right);
      }
    }
  }
  WAKEFUL_UNROLL
  for (int r = 0; r < kRows; ++r) {
    WAKEFUL_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64x2_t left = vreinterpretq_s64_s32(sums[r / 2][v][0]);
      const int64x2_t right = vreinterpretq_s64_s32(sums[r / 2][v][1]);
      totals[r][v] = {
          vreinterpretq_u32_s64(r % 2 ? vzip2q_s64(left, right) : vzip1q_s64(left, right))};
    }
  }
}
