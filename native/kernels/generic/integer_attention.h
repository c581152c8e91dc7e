// Self-attention with both products in int8, and an online softmax.
//
// Queries lie along the lanes, so the softmax needs no work across lanes. Keys are centred, which
// the softmax cannot see, and values are centred and get their mean back at the end. Each block of
// 64 weights has its own scale per query, so 7 bits serve sharp and flat attention alike.

// The product of the two norms, with what rounding adds to each, fits 16 bits.
constexpr float kWeightNorm = 125.0f, kValueNorm = 252.0f;
// As kRounder, for 0 <= x < 256. Only the top byte is set besides x's, so one shift clears it.
constexpr float kByteRounder = 8388608.0f;
constexpr int kTileQueries = kQueryVectors * kLanes;

// Byte i of each lane is the integer that a rounder left in rounded[i].
WAKEFUL_INLINE Ints interleave_bytes(const Vec (&rounded)[4], bool may_be_negative) {
  const Ints low = splat_int(0xFF);
  Ints b1 = bits(rounded[1]), b2 = bits(rounded[2]);
  if (may_be_negative) b1 = b1 & low, b2 = b2 & low;
  const Ints upper = shift_left<16>(b2) | shift_left<24>(bits(rounded[3]));
  return (bits(rounded[0]) & low) | shift_left<8>(b1) | upper;
}

void column_means(const IntegerHead& head, const float* x, float* means) {
  memset(means, 0, head.padded_size * sizeof(float));
  const Vec share = splat(1.0f / float(head.key_count));
  for (int key = 0; key < head.key_count; ++key) {
    for (int i = 0; i < head.head_size; i += kLanes) {
      const float* at = x + key * head.stride + i;
      WAKEFUL_PREFETCH(reinterpret_cast<uintptr_t>(at) + 16 * head.stride * sizeof(float));
      store(means + i, mul_add(load_some(at, head.head_size - i), share, load(means + i)));
    }
  }
}

WAKEFUL_INLINE void prepare_keys(const IntegerHead& head, const float* keys, const float* bias,
                                 int padded_count, float* workspace) {
  float* means = workspace + head.padded_size;
  float* centred = means + head.padded_size;
  column_means(head, keys, means);
  for (int key = 0; key < head.key_count; ++key) {
    for (int i = 0; i < head.head_size; i += kLanes) {
      store(centred + i,
            load_some(keys + key * head.stride + i, head.head_size - i) - load(means + i));
    }
    quantize_row(centred, head.head_size, head.padded_size, head.signs, kInt8Limit, workspace,
                 head.keys + key * head.key_bytes);
    head.key_bias[key] = bias ? bias[key] * kLog2E : 0.0f;
  }
  memset(head.keys + head.key_count * head.key_bytes, 0,
         (padded_count - head.key_count) * head.key_bytes);
  for (int key = head.key_count; key < padded_count; ++key) head.key_bias[key] = kMasked;
}

WAKEFUL_INLINE void prepare_values(const IntegerHead& head, const float* values, int padded_count) {
  column_means(head, values, head.value_means);
  for (int i = 0; i < head.padded_size; i += kLanes) {
    const Vec mean = load(head.value_means + i);
    const auto centred = [&](int key) {
      if (key >= head.key_count || i >= head.head_size) return splat(0.0f);
      return load_some(values + key * head.stride + i, head.head_size - i) - mean;
    };
    Vec peak = splat(1e-18f), energy = splat(0.0f);
    for (int start = 0; start < padded_count; start += kKeyBlock) {
      Vec halves[2] = {splat(0.0f), splat(0.0f)};
      for (int key = start; key < start + kKeyBlock; key += 4) {
        WAKEFUL_UNROLL
        for (int j = 0; j < 4; ++j) {
          const Vec value = centred(key + j);
          peak = max(peak, abs(value));
          halves[j / 2] = mul_add(value, value, halves[j / 2]);
        }
      }
      energy = max(energy, max(halves[0], halves[1]));
    }
    const Vec scale = max(peak / splat(127.0f), sqrt(energy) / splat(kValueNorm));
    const Vec inverse = splat(1.0f) / scale;
    store(head.value_scales + i, scale);
    for (int key = 0; key < padded_count; key += 4) {
      Vec rounded[4];
      WAKEFUL_UNROLL
      for (int j = 0; j < 4; ++j) rounded[j] = mul_add(centred(key + j), inverse, splat(kRounder));
      store_ints(head.values + size_t(key) * head.padded_size + 4 * i,
                 interleave_bytes(rounded, true));
    }
  }
}

void prepare_head(const IntegerHead& head, const float* keys, const float* values,
                  const float* bias, float* workspace) {
  const int padded_count = (head.key_count + kKeyBlock - 1) / kKeyBlock * kKeyBlock;
  prepare_keys(head, keys, bias, padded_count, workspace);
  prepare_values(head, values, padded_count);
}

// A tile's queries, or their weights: [step][query][4].
template <int kOffset>
struct QueryColumns {
  const uint8_t* first;

  WAKEFUL_INLINE Ints load(size_t start, int step, int v) const {
    const Ints bytes = load_ints(first + ((start + step) * kTileQueries + v * kLanes) * 4);
    if constexpr (kOffset != 0) return remove_offset<kOffset>(bytes);
    return bytes;
  }
  WAKEFUL_INLINE void prefetch(int) const {}
};

// Value channels as the rows of a tile. The weights have no offset to cancel.
struct ValueRows {
  const int8_t* first;
  size_t step_bytes;

  WAKEFUL_INLINE const int8_t* at(int row, size_t step) const {
    return first + step * step_bytes + 4 * row;
  }
  WAKEFUL_INLINE uint32_t correction(int, int) const { return 0; }
};

// kSize is the padded head size, or 0 when it is known only at run time.
template <int kSize>
struct QueryTile {
  const IntegerHead& head;
  float* mixed;     // [padded_size][query]
  uint8_t* levels;  // QueryColumns
  Vec scales[kQueryVectors], peaks[kQueryVectors], totals[kQueryVectors];
  alignas(64) float scores[kKeyBlock][kTileQueries];
  alignas(64) uint8_t weights[kKeyBlock * kTileQueries];

  WAKEFUL_INLINE int size() const { return kSize ? kSize : head.padded_size; }

  QueryTile(const IntegerHead& of, const float* queries, int count, float* workspace)
      : head(of), mixed(workspace) {
    levels = reinterpret_cast<uint8_t*>(mixed + size() * kTileQueries);
    uint8_t* record = reinterpret_cast<uint8_t*>(mixed + size());
    // Both sides are rotated without normalising, which multiplies their product by the gain.
    const int vectors = size() / 16;
    const float factor = kLog2E / sqrtf(float(head.head_size)) / float(16 * (vectors & -vectors));
    float query_scales[kTileQueries];
    for (int q = 0; q < kTileQueries; ++q) {
      if (q < count)
        quantize_row(queries + q * head.stride, head.head_size, size(), head.signs, 0, mixed,
                     record);
      query_scales[q] = read<float>(record + size()) * factor;
      for (int i = 0; i < size(); ++i)
        record[i] = uint8_t(record[i] + (q < count ? kInt8Limit : 0));
      for (int i = 0; i < size(); i += 4) memcpy(levels + i * kTileQueries + 4 * q, record + i, 4);
    }
    memset(mixed, 0, size() * kTileQueries * sizeof(float));
    for (int v = 0; v < kQueryVectors; ++v) {
      scales[v] = load(query_scales + v * kLanes);
      peaks[v] = splat(kMasked);
      totals[v] = splat(0.0f);
    }
  }

  WAKEFUL_INLINE void score(int start, Vec (&block_peaks)[kQueryVectors]) {
    const size_t key_bytes = kSize ? kSize + 8 : head.key_bytes;
    WAKEFUL_NO_UNROLL
    for (int key = 0; key < kKeyBlock; key += kKeyRows) {
      const Records keys{head.keys + (start + key) * key_bytes, key_bytes, size()};
      const float* bias = head.key_bias + start + key;
      Ints products[kKeyRows][kQueryVectors];
      dot_tile(products, keys, QueryColumns<kInt8Limit>{levels}, size() / kGroup);
      for_tile<kKeyRows, kQueryVectors>([&](int r, int v) {
        const Vec value =
            mul_add(to_float(products[r][v]) * splat(keys.scale(r)), scales[v], splat(bias[r]));
        store(&scores[key + r][v * kLanes], value);
        block_peaks[v] = max(block_peaks[v], value);
      });
    }
  }

  // Rounds one vector of queries' weights. Returns what one level is worth, with the block's peak
  // as 1, and sets `sum` to the sum of the levels.
  WAKEFUL_NOINLINE Vec weigh(int v, Vec block_peak, Vec& sum) {
    Vec squares[4] = {splat(0.0f), splat(0.0f), splat(0.0f), splat(0.0f)};
    WAKEFUL_NO_UNROLL
    for (int key = 0; key < kKeyBlock; key += 4) {
      WAKEFUL_UNROLL
      for (int j = 0; j < 4; ++j) {
        float* at = &scores[key + j][v * kLanes];
        const Vec weight = rough_exp2(load(at) - block_peak);
        store(at, weight);
        squares[j] = mul_add(weight, weight, squares[j]);
      }
    }
    const Vec level =
        sqrt(max(squares[0] + squares[1], squares[2] + squares[3])) * splat(1.0f / kWeightNorm);
    const Vec inverse = splat(1.0f) / level;
    Ints count = splat_int(0);
    WAKEFUL_NO_UNROLL
    for (int key = 0; key < kKeyBlock; key += 4) {
      Vec rounded[4];
      WAKEFUL_UNROLL
      for (int j = 0; j < 4; ++j)
        rounded[j] = mul_add(load(&scores[key + j][v * kLanes]), inverse, splat(kByteRounder));
      const Ints bytes = interleave_bytes(rounded, false);
      store_ints(weights + key * kTileQueries + v * kLanes * 4, bytes);
      count = dot(count, bytes, splat_int(0x01010101));
    }
    sum = to_float(widen(count));
    return level;
  }

  WAKEFUL_INLINE void add_block(int start) {
    Vec block_peaks[kQueryVectors], fades[kQueryVectors], worths[kQueryVectors];
    for (int v = 0; v < kQueryVectors; ++v) block_peaks[v] = splat(kMasked);
    score(start, block_peaks);
    for (int v = 0; v < kQueryVectors; ++v) {
      const Vec peak = max(peaks[v], block_peaks[v]);
      Vec sum;
      fades[v] = exp2(peaks[v] - peak);
      worths[v] = weigh(v, block_peaks[v], sum) * exp2(block_peaks[v] - peak);
      totals[v] = mul_add(sum, worths[v], totals[v] * fades[v]);
      peaks[v] = peak;
    }
    for (int channel = 0; channel < head.head_size; channel += kKeyRows) {
      const ValueRows values{head.values + size_t(start) * size() + 4 * channel,
                             size_t(4) * size()};
      float* corner = mixed + channel * kTileQueries;
      Ints products[kKeyRows][kQueryVectors];
      dot_tile(products, values, QueryColumns<0>{weights}, 1);
      for_tile<kKeyRows, kQueryVectors>([&](int r, int v) {
        float* at = corner + r * kTileQueries + v * kLanes;
        store(at, mul_add(to_float(products[r][v]), worths[v], load(at) * fades[v]));
      });
    }
  }

  void run(int count, float* out) {
    for (int start = 0; start < head.key_count; start += kKeyBlock) add_block(start);
    for (int v = 0; v < kQueryVectors; ++v) {
      const Vec inverse = splat(1.0f) / totals[v];
      for (int channel = 0; channel < head.head_size; ++channel) {
        float* at = mixed + channel * kTileQueries + v * kLanes;
        store(at, mul_add(load(at) * inverse, splat(head.value_scales[channel]),
                          splat(head.value_means[channel])));
      }
    }
    for (int q = 0; q < count; ++q) {
      for (int channel = 0; channel < head.head_size; ++channel)
        out[q * head.stride + channel] = mixed[channel * kTileQueries + q];
    }
  }
};

void attend_integer(const IntegerHead& head, const float* queries, int count, float* workspace,
                    float* out) {
  for (int q = 0; q < count; q += kTileQueries) {
    const int some = smaller(kTileQueries, count - q);
    const size_t at = q * head.stride;
    if (head.padded_size == 64) {
      QueryTile<64>(head, queries + at, some, workspace).run(some, out + at);
    } else {
      QueryTile<0>(head, queries + at, some, workspace).run(some, out + at);
    }
  }
}
