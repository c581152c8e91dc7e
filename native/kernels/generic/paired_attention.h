// Attention over a cache of int16, with both products in integers: one instruction multiplies
// twice as many of them as of floats. The 32 bits of a lane are a pair, of entries i and i + 32.
//
// A query is scaled by its norm and a block's weights by their sum, so that no sum leaves 32 bits.

constexpr int kPairs = 32;
constexpr float kQueryNorm = 8100.0f;  // times the norm of 64 entries, which is below 2^18
constexpr float kWeightSum = 32000.0f;

WAKEFUL_INLINE int paired_place(int i, int pair_stride) {
  return i % kPairs * pair_stride + i / kPairs;
}

// Rounds 64 floats, and stores them as pairs.
WAKEFUL_INLINE void store_pairs(const float* x, Vec factor, uint32_t* out) {
  WAKEFUL_UNROLL
  for (int i = 0; i < kPairs; i += kLanes) {
    const Ints low = bits(mul_add(load(x + i), factor, splat(kRounder)));
    const Ints high = bits(mul_add(load(x + kPairs + i), factor, splat(kRounder)));
    store_ints(out + i, (low & splat_int(0xFFFF)) | shift_left<16>(high));
  }
}

// Calls function(first channel, the pairs of its 64), and returns the scale.
template <class Function>
WAKEFUL_INLINE float round_to_pairs(const float* x, int size, float scale, Function function) {
  for (int first = 0; first < size; first += 64) {
    alignas(64) float padded[64];
    alignas(64) uint32_t pairs[kPairs];
    for (int i = 0; i < 64; i += kLanes)
      store(padded + i, load_some(x + first + i, size - first - i));
    store_pairs(padded, splat(1.0f / scale), pairs);
    function(first, pairs);
  }
  return scale;
}

void write_paired(const CacheHead& head, int position, const float* key, const float* value,
                  float bias) {
  const Block<int16_t> block(head, position / kKeyBlock);
  const int at = position % kKeyBlock, size = head.head_size;
  block.key_bias[at] = bias * kLog2E;
  block.key_scales[at] = round_to_pairs(
      key, size, peak_of(key, size) / 32767.0f, [&](int first, const uint32_t* pairs) {
        for (int i = 0; i < kPairs; ++i)
          memcpy(block.keys + (first + 2 * i) * kKeyBlock + 2 * at, pairs + i, 4);
      });
  // Another thread may be writing the other half of these pairs.
  int16_t* values = block.values + paired_place(at, 2 * head.padded_size);
  block.value_scales[at] = round_to_pairs(
      value, size, peak_of(value, size) / 32767.0f, [&](int first, const uint32_t* pairs) {
        for (int i = 0; i < kPairs; ++i) {
          values[2 * (first + i)] = int16_t(pairs[i]);
          values[2 * (first + kPairs + i)] = int16_t(pairs[i] >> 16);
        }
      });
}

// Rows of pairs, what one of their levels is worth, and the floats that their products are added
// to.
struct PairedRows {
  const uint32_t* pairs;  // [row][kPairs]
  const float* worths;
  float* out;
  size_t out_stride;
};

// out[r][0..64) += worths[r] * the sum over i < count of pairs[r][i] . matrix[i][0..64).
template <int kRows>
WAKEFUL_NOINLINE void accumulate_pair_rows(const PairedRows& given, const int16_t* matrix,
                                           size_t matrix_stride, int count, size_t ahead_bytes) {
  constexpr int kVectors = vectors_for<kRows>(), kRun = 4;  // pairs past the count are zero
  const PairedRows rows = given;
  WAKEFUL_NO_UNROLL
  for (int column = 0; column < 64; column += kVectors * kLanes) {
    Ints sums[kRows][kVectors];
    for_tile<kRows, kVectors>([&](int r, int v) { sums[r][v] = splat_int(0); });
    const int16_t* line = matrix + 2 * column;
    WAKEFUL_NO_UNROLL
    for (const uint32_t* run = rows.pairs; run < rows.pairs + count; run += kRun) {
      WAKEFUL_UNROLL
      for (int i = 0; i < kRun; ++i, line += matrix_stride) {
        Ints entries[kVectors];
        WAKEFUL_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          if (v * kLanes * 4 % 64 == 0)
            WAKEFUL_PREFETCH(reinterpret_cast<uintptr_t>(line + 2 * v * kLanes) + ahead_bytes);
          entries[v] = load_ints(line + 2 * v * kLanes);
        }
        WAKEFUL_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const Ints pair = splat_int(read<uint32_t>(run + r * kPairs + i));
          WAKEFUL_UNROLL
          for (int v = 0; v < kVectors; ++v) sums[r][v] = dot_pairs(sums[r][v], entries[v], pair);
        }
      }
    }
    for_tile<kRows, kVectors>([&](int r, int v) {
      float* out = rows.out + r * rows.out_stride + column + v * kLanes;
      store(out, mul_add(to_float(sums[r][v]), splat(rows.worths[r]), load(out)));
    });
  }
}

WAKEFUL_INLINE void accumulate_pairs(PairedRows rows, int row_count, const int16_t* matrix,
                                     size_t matrix_stride, int count, size_t ahead_bytes) {
  for (; row_count > 0; row_count -= kQueryRows) {
    with_constant<kQueryRows>(row_count, [&](auto height) {
      accumulate_pair_rows<decltype(height)::value>(rows, matrix, matrix_stride, count,
                                                    ahead_bytes);
    });
    rows.pairs += kQueryRows * kPairs;
    rows.worths += kQueryRows;
    rows.out += kQueryRows * rows.out_stride;
  }
}

// A run of queries, rounded. `workspace` takes half a padded head of words for each.
struct PairedQueries {
  const CacheHead& head;
  uint32_t* pairs;  // [64 channels][query][kPairs]
  float worths[kMaxQueries];

  PairedQueries(const CacheHead& of, const Query* queries, int rows, float* workspace)
      : head(of), pairs(reinterpret_cast<uint32_t*>(workspace)) {
    for (int r = 0; r < rows; ++r) {
      Vec squares = splat(1e-30f);
      for (int i = 0; i < head.head_size; i += kLanes) {
        const Vec x = load_some(queries[r].row + i, head.head_size - i);
        squares = mul_add(x, x, squares);
      }
      const float scale =
          round_to_pairs(queries[r].row, head.head_size, sqrtf(sum_of(squares)) / kQueryNorm,
                         [&](int first, const uint32_t* own) {
                           memcpy(pairs + (first / 64 * rows + r) * kPairs, own, 4 * kPairs);
                         });
      worths[r] = scale * kLog2E / sqrtf(float(head.head_size));
    }
  }

  // `end` is the number of queries.
  void score(const Block<int16_t>& block, int first, int end, float (*scores)[kKeyBlock]) const {
    score_with(head, block, end - first, scores + first, [&](int channel) {
      accumulate_pairs(
          {pairs + (channel / 64 * end + first) * kPairs, worths + first, scores[first], kKeyBlock},
          end - first, block.keys + channel * kKeyBlock, 2 * kKeyBlock,
          smaller(kPairs, head.head_size - channel), head.block_bytes);
    });
  }

  // Adds the block's values to `mixed`, by their factors.
  void mix(const Block<int16_t>& block, int rows, int keys, const float (*factors)[kKeyBlock],
           float* mixed) const {
    alignas(64) uint32_t weights[kMaxQueries][kPairs];
    float levels[kMaxQueries];
    for (int r = 0; r < rows; ++r) {
      Vec sums[2] = {splat(1e-30f), splat(0.0f)};
      WAKEFUL_UNROLL
      for (int i = 0; i < kKeyBlock / kLanes; ++i)
        sums[i % 2] = sums[i % 2] + load(factors[r] + i * kLanes);
      levels[r] = sum_of(sums[0] + sums[1]) * (1 / kWeightSum);
    }
    for (int r = 0; r < rows; ++r) store_pairs(factors[r], splat(1.0f / levels[r]), weights[r]);
    const size_t size = head.padded_size;
    for (size_t column = 0; column < size; column += 64) {
      accumulate_pairs({weights[0], levels, mixed + column, size}, rows, block.values + 2 * column,
                       2 * size, smaller(kPairs, keys), head.block_bytes);
    }
  }
};
