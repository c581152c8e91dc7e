// Self-attention in which a score also has a term for the distance from the key to the query.
//
// In int8, the rows of the distance table are multiplied by a tile's queries just as keys are.
// That gives a band [distance][query], which is then sheared so that it lines up as [key][query].

// One head's distance table, whose records are described in kernels.h.
struct DistanceRecords : Records {
  WAKEFUL_INLINE uint32_t correction(int row, int group) const {
    if constexpr (kSignedWeights) return 0;
    return Records::correction(row, kShortSums ? group : depth / kGroup + group);
  }
  WAKEFUL_INLINE float bias(int row) const {
    return read<float>(first + (row + 1) * row_bytes - sizeof(float));
  }
};

// Makes lane i of each of the `count` rows that of the row `i & mask` before it, where the mask is
// the two bits from kDistance on. It works backwards, so that it can work in place.
template <int kDistance>
WAKEFUL_INLINE void shear(float* rows, int count) {
  if constexpr (kDistance < kLanes) {
    constexpr int kTaps = 4 * kDistance <= kLanes ? 4 : 2;
    uint32_t masks[kTaps][kLanes];
    for (int tap = 0; tap < kTaps; ++tap) {
      for (int i = 0; i < kLanes; ++i) masks[tap][i] = i / kDistance % kTaps == tap ? ~0u : 0;
    }
    for (int row = count - 1; row >= kDistance * kTaps - 1; --row) {
      float* at = rows + row * kLanes;
      Ints picked = bits(load(at)) & load_ints(masks[0]);
      WAKEFUL_UNROLL
      for (int tap = 1; tap < kTaps; ++tap)
        picked = picked | (bits(load(at - tap * kDistance * kLanes)) & load_ints(masks[tap]));
      store(at, from_bits(picked));
    }
    shear<kDistance * kTaps>(rows, count);
  }
}

// Fills `band` for the tile whose first query is the window's row `first_query`, and points the
// tile at it. Row n of the band is for the key at n - (kTileQueries - 1), seen from that query.
template <int kSize>
WAKEFUL_NOINLINE void fill_band(QueryTile<kSize>& tile, const DistanceTable& table, int first_query,
                                float* band) {
  const int size = tile.size(), key_count = tile.head.key_count;
  const int rows = (key_count + kTileQueries - 1 + kKeyRows - 1) / kKeyRows * kKeyRows;
  const size_t row_bytes = size + 8 + size / kGroup * 8;
  const uint8_t* first =
      table.centre + (-ptrdiff_t(first_query) - (kTileQueries - 1)) * ptrdiff_t(row_bytes);
  const size_t plane = size_t(rows + kKeyBlock) * kLanes;
  WAKEFUL_NO_UNROLL
  for (int row = 0; row < rows; row += kKeyRows) {
    const DistanceRecords records{{first + row * row_bytes, row_bytes, size}};
    if (first_query == 0) {  // the later tiles find most of theirs in the cache
      for (size_t at = 0; at < kKeyRows * row_bytes; at += 64)
        WAKEFUL_PREFETCH(reinterpret_cast<uintptr_t>(first) + (row + 48) * row_bytes + at);
    }
    Ints products[kKeyRows][kQueryVectors];
    dot_tile(products, records, QueryColumns<kInt8Limit>{tile.levels}, size / kGroup);
    for_tile<kKeyRows, kQueryVectors>([&](int r, int v) {
      const Vec product = to_float(products[r][v]) * splat(records.scale(r));
      store(band + v * plane + (row + r) * kLanes,
            mul_add(product, tile.scales[v], splat(records.bias(r))));
    });
  }
  for (int v = 0; v < kQueryVectors; ++v) {
    float* own = band + v * plane;
    shear<1>(own, rows);
    memset(own + rows * kLanes, 0, kKeyBlock * kLanes * sizeof(float));  // for the masked keys
    tile.distance_scores[v] = own + (kTileQueries - 1 - v * kLanes) * kLanes;
  }
}

template <int kSize>
WAKEFUL_INLINE void attend_tile(const IntegerHead& head, const DistanceTable& table,
                                const float* queries, int first_query, int count, float* workspace,
                                float* out) {
  QueryTile<kSize> tile(head, queries, count, workspace);
  fill_band(tile, table, first_query, workspace + 2 * kQueryTile * head.padded_size);
  tile.template run<true>(queries, count, out);
}

void attend_relative(const IntegerHead& head, const DistanceTable& table, const float* queries,
                     float* workspace, float* out) {
  for (int q = 0; q < head.key_count; q += kTileQueries) {
    const size_t at = q * head.stride;
    const auto attend = head.padded_size == 128 ? attend_tile<128> : attend_tile<0>;
    attend(head, table, queries + at, q, smaller(kTileQueries, head.key_count - q), workspace,
           out + at);
  }
}

void attend_relative_f32(const FloatHead& head, int query, float* weights, float* out) {
  const int size = head.head_size;
  const float* q = head.queries + query * head.stride;
  const float factor = kLog2E / sqrtf(float(size));
  float peak = kMasked;
  for (int key = 0; key < head.key_count; ++key) {
    const float* k = head.keys + key * head.stride;
    const float* p = head.centre + ptrdiff_t(key - query) * (size + 1);
    Vec sum = splat(0.0f);
    for (int i = 0; i < size; i += kLanes) {
      const int left = size - i;
      sum = mul_add(load_some(q + i, left), load_some(k + i, left) + load_some(p + i, left), sum);
    }
    peak = larger(peak, weights[key] = (sum_of(sum) + p[size]) * factor);
  }
  Vec total = splat(0.0f);
  for (int key = 0; key < head.key_count; key += kLanes) {
    const int left = head.key_count - key;
    const Vec weight = exp2(load_some(weights + key, left, kMasked) - splat(peak));
    store_some(weights + key, left, weight);
    total = total + weight;
  }
  const Vec inverse = splat(1.0f / sum_of(total));
  constexpr int kVectors = 4;
  for (int i = 0; i < size; i += kVectors * kLanes) {
    Vec sums[kVectors];
    for (Vec& sum : sums) sum = splat(0.0f);
    for (int key = 0; key < head.key_count; ++key) {
      const float* value = head.values + key * head.stride;
      WAKEFUL_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const int at = i + v * kLanes;
        if (at < size)
          sums[v] = mul_add(load_some(value + at, size - at), splat(weights[key]), sums[v]);
      }
    }
    for (int v = 0, at = i; v < kVectors && at < size; ++v, at += kLanes)
      store_some(out + at, size - at, sums[v] * inverse);
  }
}
