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

// Copies a head's rows next to each other, padded with zeros. Where they were, a power of two
// apart, they would share a few of the cache's sets.
void gather(const IntegerHead& head, const float* x, int count, float* out) {
  for (int row = 0; row < count; ++row, out += head.padded_size) {
    fetch_floats(x, (row + 12) * head.stride, head.head_size);
    for (int i = 0; i < head.padded_size; i += kLanes) {
      store(out + i, i < head.head_size ? load_some(x + row * head.stride + i, head.head_size - i)
                                        : splat(0.0f));
    }
  }
}

// Takes each column's mean out of gathered rows.
void centre(const IntegerHead& head, float* rows, float* means) {
  constexpr int kVectors = 4;
  const Vec share = splat(1.0f / float(head.key_count));
  const size_t size = head.padded_size, end = head.key_count * size;
  for (size_t i = 0; i < size; i += kVectors * kLanes) {
    Vec sums[kVectors];
    for (Vec& sum : sums) sum = splat(0.0f);
    for (size_t at = i; at < end; at += size) {
      WAKEFUL_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[v] = mul_add(load(rows + at + v * kLanes), share, sums[v]);
    }
    for (size_t at = i; at < end; at += size) {
      WAKEFUL_UNROLL
      for (int v = 0; v < kVectors; ++v)
        store(rows + at + v * kLanes, load(rows + at + v * kLanes) - sums[v]);
    }
    for (int v = 0; v < kVectors; ++v) store(means + i + v * kLanes, sums[v]);
  }
}

void quantize_head_rows(const IntegerHead& head, float* rows, int count, int offset,
                        uint8_t* records) {
  const auto quantize = head.padded_size == 64    ? quantize_rows<64>
                        : head.padded_size == 128 ? quantize_rows<128>
                                                  : quantize_rows<0>;
  quantize(rows, count, head.padded_size, head.signs, offset, records, head.key_bytes);
}

WAKEFUL_INLINE void prepare_keys(const IntegerHead& head, float* keys, const float* bias,
                                 int padded_count) {
  for (int key = 0; key < head.key_count; key += kQueryTile) {
    quantize_head_rows(head, keys + size_t(key) * head.padded_size,
                       smaller(kQueryTile, head.key_count - key), kInt8Limit,
                       head.keys + key * head.key_bytes);
  }
  for (int key = 0; key < head.key_count; ++key)
    head.key_bias[key] = bias ? bias[key] * kLog2E : 0.0f;
  memset(head.keys + head.key_count * head.key_bytes, 0,
         (padded_count - head.key_count) * head.key_bytes);
  for (int key = head.key_count; key < padded_count; ++key) head.key_bias[key] = kMasked;
}

WAKEFUL_INLINE void prepare_values(const IntegerHead& head, const float* values, int padded_count) {
  for (int i = 0; i < head.padded_size; i += kLanes) {
    const auto centred = [&](int key) { return load(values + size_t(key) * head.padded_size + i); };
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
  const size_t size = head.padded_size;
  gather(head, keys, head.key_count, workspace);
  centre(head, workspace, head.value_means);  // the keys' means are not needed again
  prepare_keys(head, workspace, bias, padded_count);
  gather(head, values, head.key_count, workspace);
  centre(head, workspace, head.value_means);
  memset(workspace + head.key_count * size, 0,
         (padded_count - head.key_count) * size * sizeof(float));
  prepare_values(head, workspace, padded_count);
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
  const float* distance_scores[kQueryVectors];  // in relative attention: [key][lane]
  alignas(64) float scores[kKeyBlock][kTileQueries];
  alignas(64) uint8_t weights[kKeyBlock * kTileQueries];

  WAKEFUL_INLINE int size() const { return kSize ? kSize : head.padded_size; }

  QueryTile(const IntegerHead& of, const float* queries, int count, float* workspace)
      : head(of), mixed(workspace) {
    levels = reinterpret_cast<uint8_t*>(mixed + size() * kTileQueries);
    uint8_t* records = levels + size() * kTileQueries;
    gather(head, queries, count, mixed);
    quantize_head_rows(head, mixed, count, 0, records);
    // Both sides are rotated without normalising, which multiplies their product by the gain.
    const int vectors = size() / 16;
    const float factor = kLog2E / sqrtf(float(head.head_size)) / float(16 * (vectors & -vectors));
    float query_scales[kTileQueries];
    for (int q = 0; q < kTileQueries; ++q) {
      uint8_t* record = records + smaller(q, count - 1) * head.key_bytes;
      query_scales[q] = read<float>(record + size()) * factor;
      if (q < count) {
        for (int i = 0; i < size(); ++i) record[i] = uint8_t(record[i] + kInt8Limit);
      }
      for (int i = 0; i < size(); i += 4) memcpy(levels + i * kTileQueries + 4 * q, record + i, 4);
    }
    memset(mixed, 0, size() * kTileQueries * sizeof(float));
    for (int v = 0; v < kQueryVectors; ++v) {
      scales[v] = load(query_scales + v * kLanes);
      peaks[v] = splat(kMasked);
      totals[v] = splat(0.0f);
    }
  }

  template <bool kRelative>
  WAKEFUL_INLINE void score(int start, Vec (&block_peaks)[kQueryVectors]) {
    const size_t key_bytes = kSize ? kSize + 4 + kSize / kGroup * 4 : head.key_bytes;
    WAKEFUL_NO_UNROLL
    for (int key = 0; key < kKeyBlock; key += kKeyRows) {
      const Records keys{head.keys + (start + key) * key_bytes, key_bytes, size()};
      const float* bias = head.key_bias + start + key;
      Ints products[kKeyRows][kQueryVectors];
      dot_tile(products, keys, QueryColumns<kInt8Limit>{levels}, size() / kGroup);
      for_tile<kKeyRows, kQueryVectors>([&](int r, int v) {
        Vec added = splat(bias[r]);
        if constexpr (kRelative)
          added = added + load(distance_scores[v] + (start + key + r) * kLanes);
        const Vec value =
            mul_add(to_float(products[r][v]) * splat(keys.scale(r)), scales[v], added);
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

  template <bool kRelative>
  WAKEFUL_INLINE void add_block(int start) {
    Vec block_peaks[kQueryVectors], fades[kQueryVectors], worths[kQueryVectors];
    for (int v = 0; v < kQueryVectors; ++v) block_peaks[v] = splat(kMasked);
    score<kRelative>(start, block_peaks);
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

  // The next tile's queries and this one's place in the output are fetched along the way.
  template <bool kRelative = false>
  void run(const float* queries, int count, float* out) {
    const int blocks = (head.key_count + kKeyBlock - 1) / kKeyBlock;
    for (int block = 0, q = 0; block < blocks; ++block) {
      for (; q < kTileQueries * (block + 1) / blocks; ++q) {
        fetch_floats(queries, (kTileQueries + q) * head.stride, head.head_size);
        fetch_floats(out, q * head.stride, head.head_size);
      }
      add_block<kRelative>(block * kKeyBlock);
    }
    for (int q = 0; q < count; q += kLanes) {
      const Vec inverse = splat(1.0f) / totals[q / kLanes];
      for (int channel = 0; channel < head.head_size; channel += kLanes) {
        Vec square[kLanes];
        WAKEFUL_UNROLL
        for (int i = 0; i < kLanes; ++i) {
          square[i] =
              mul_add(load(mixed + (channel + i) * kTileQueries + q) * inverse,
                      splat(head.value_scales[channel + i]), splat(head.value_means[channel + i]));
        }
        transpose(square);
        for (int i = 0; i < smaller(kLanes, count - q); ++i)
          store_some(out + (q + i) * head.stride + channel, head.head_size - channel, square[i]);
      }
    }
  }
};

void attend_integer(const IntegerHead& head, const float* queries, int count, float* workspace,
                    float* out) {
  for (int q = 0; q < count; q += kTileQueries) {
    const int some = smaller(kTileQueries, count - q);
    const size_t at = q * head.stride;
    if (head.padded_size == 64) {
      QueryTile<64>(head, queries + at, some, workspace).run(queries + at, some, out + at);
    } else {
      QueryTile<0>(head, queries + at, some, workspace).run(queries + at, some, out + at);
    }
  }
}
