// Int7 products with half the multiplications (Winograd, 1968), for AVX-512 VNNI.
//
//   x0 w0 + x1 w1 = (w0 + x1)(w1 + x0) - x0 x1 - w0 w1
//
// The last two terms belong to a row alone and to a column alone, so each is summed just once.
// Two steps then take one dot product and two additions of bytes. That is a third quicker on
// AMD's cores, which add on four pipes and multiply on two, and slower on Intel's. The result is
// the same integer.
//
// The first factor must be unsigned, so it has 128 added, and both terms take that off again.

WAKEFUL_INLINE Ints add_bytes(Ints a, Ints b) { return {_mm512_add_epi8(a.v, b.v)}; }
constexpr uint32_t in_each_byte(int value) { return 0x01010101u * uint8_t(value); }

// The record's steps x0 and x1 become x0 - kInt8Limit and x1 + 128 - kInt8Limit, which cancels the
// stored weights' offset, and its last correction becomes the row's term.
void quantize_row_for_winograd(const float* x, int width, int depth, const float* input_scales, int,
                               float* workspace, uint8_t* record) {
  quantize_row<kInt7InputLimit>(x, width, depth, input_scales, 0, workspace, record);
  uint32_t evens[kLanes], shifts[kLanes];
  for (int i = 0; i < kLanes; ++i) {
    evens[i] = i % 2 ? 0 : ~0u;
    shifts[i] = in_each_byte(i % 2 * 128 - kInt8Limit);
  }
  Ints sum = splat_int(0);
  for (int i = 0; i < depth; i += sizeof(Ints)) {
    const Ints steps = load_ints(record + i), partners = bits(swap<1>(from_bits(steps)));
    sum = dot(sum, add_bytes(partners, splat_int(in_each_byte(128))), steps & load_ints(evens));
    store_ints(record + i, add_bytes(steps, load_ints(shifts)));
  }
  const uint32_t term = -sum_of(sum);
  memcpy(record + depth + depth / kGroup * 4, &term, sizeof term);
}

template <bool kIsOneOfMany>
struct WinogradTile : Int8Tile<kIsOneOfMany> {
  static constexpr int kMostRows = 5;  // two steps' weights and their factors need registers too

  template <int kRows, int kVectors>
  WAKEFUL_NOINLINE static void run(const Product& p, int row, const Panels<kVectors>& panels,
                                   TileSums& out) {
    Int8Panels<kVectors, kIsOneOfMany> columns{panels};
    const Records rows{static_cast<const uint8_t*>(p.rows) + row * p.row_bytes, p.row_bytes,
                       p.depth};
    Ints totals[kRows][kVectors];
    for_tile<kRows, kVectors>([&](int r, int v) {
      totals[r][v] = splat_int(rows.correction(r, p.depth / kGroup - 1)) +
                     load_ints(p.column_terms + columns.column + v * kLanes);
    });
    WAKEFUL_NO_UNROLL
    for (size_t start = 0; start < size_t(p.depth) / 4; start += kRunSteps) {
      WAKEFUL_UNROLL
      for (int step = 0; step < kRunSteps; step += 2) {
        Ints weights[2][kVectors];
        for_tile<2, kVectors>(
            [&](int i, int v) { weights[i][v] = columns.load(start, step + i, v); });
        columns.prefetch(step);
        columns.prefetch(step + 1);
        WAKEFUL_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const Ints x0 = splat_int(read<uint32_t>(rows.at(r, start + step)));
          const Ints x1 = splat_int(read<uint32_t>(rows.at(r, start + step + 1)));
          WAKEFUL_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            totals[r][v] =
                dot(totals[r][v], add_bytes(weights[0][v], x1), add_bytes(weights[1][v], x0));
          }
        }
      }
    }
    for_tile<kRows, kVectors>([&](int r, int v) {
      store(&out[r][v * kLanes], to_float(totals[r][v]) * splat(rows.scale(r)));
    });
  }
};
