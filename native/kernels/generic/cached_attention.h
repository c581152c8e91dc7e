// Float attention over the key/value cache, with an online softmax. Each query sums its keys in
// the same order whatever its neighbours are, and a key past its count adds exactly zero.

template <class T>
struct Block {
  T* keys;
  T* values;
  float* key_scales;
  float* value_scales;
  float* key_bias;  // in powers of two, as the scores are

  WAKEFUL_INLINE Block(const CacheHead& head, int index) {
    keys = reinterpret_cast<T*>(head.blocks + index * head.block_bytes);
    values = keys + head.padded_size * kKeyBlock;
    key_scales = reinterpret_cast<float*>(values + head.padded_size * kKeyBlock);
    value_scales = key_scales + kKeyBlock;
    key_bias = value_scales + kKeyBlock;
  }
};

WAKEFUL_INLINE float store_entry(const float* x, int size, float* out, int stride) {
  for (int i = 0; i < size; ++i) out[i * stride] = x[i];
  return 1.0f;
}

WAKEFUL_INLINE float store_entry(const float* x, int size, int8_t* out, int stride) {
  Vec peak = splat(1e-30f);
  for (int i = 0; i < size; i += kLanes) peak = max(peak, abs(load_some(x + i, size - i)));
  const float scale = max_of(peak) / 127.0f;
  for (int i = 0; i < size; i += kLanes) {
    int8_t levels[kLanes];
    store_low_bytes(
        levels, bits(mul_add(load_some(x + i, size - i), splat(1.0f / scale), splat(kRounder))));
    if (stride == 1) {
      memcpy(out + i, levels, kLanes);  // the padding takes what lies past `size`
    } else {
      WAKEFUL_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) out[(i + lane) * stride] = levels[lane];
    }
  }
  return scale;
}

template <class T>
WAKEFUL_INLINE void write_key_as(const CacheHead& head, int position, const float* key,
                                 const float* value, float bias) {
  const Block<T> block(head, position / kKeyBlock);
  const int at = position % kKeyBlock;
  block.key_scales[at] = store_entry(key, head.head_size, block.keys + at, kKeyBlock);
  block.value_scales[at] =
      store_entry(value, head.head_size, block.values + at * head.padded_size, 1);
  block.key_bias[at] = bias * kLog2E;
}

void write_key(const CacheHead& head, int position, const float* key, const float* value,
               float bias) {
  head.quantized ? write_key_as<int8_t>(head, position, key, value, bias)
                 : write_key_as<float>(head, position, key, value, bias);
}

// out[r][0..64) += the sum over i < count of factors[r][i] * matrix[i][0..64).
template <int kRows, class T>
WAKEFUL_NOINLINE void accumulate_rows(const float* factors, size_t factor_stride, const T* matrix,
                                      size_t matrix_stride, int count, float* out,
                                      size_t out_stride, size_t ahead_bytes) {
  constexpr int kRoom = kAccumulators / kRows;
  constexpr int kWanted = kRoom >= 8 ? 8 : kRoom >= 4 ? 4 : kRoom >= 2 ? 2 : 1;
  constexpr int kVectors = kWanted * kLanes > 64 ? 64 / kLanes : kWanted;
  WAKEFUL_NO_UNROLL
  for (int column = 0; column < 64; column += kVectors * kLanes) {
    Vec sums[kRows][kVectors];
    for_tile<kRows, kVectors>(
        [&](int r, int v) { sums[r][v] = load(out + r * out_stride + column + v * kLanes); });
    for (int i = 0; i < count; ++i) {
      const T* line = matrix + i * matrix_stride + column;
      Vec entries[kVectors];
      WAKEFUL_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        if (v * kLanes * sizeof(T) % 64 == 0)
          WAKEFUL_PREFETCH(reinterpret_cast<uintptr_t>(line + v * kLanes) + ahead_bytes);
        entries[v] = load(line + v * kLanes);
      }
      for_tile<kRows, kVectors>([&](int r, int v) {
        sums[r][v] = mul_add(splat(factors[r * factor_stride + i]), entries[v], sums[r][v]);
      });
    }
    for_tile<kRows, kVectors>(
        [&](int r, int v) { store(out + r * out_stride + column + v * kLanes, sums[r][v]); });
  }
}

template <class... Arguments>
WAKEFUL_INLINE void accumulate(int rows, Arguments... arguments) {
  with_constant<kMaxQueries>(
      rows, [&](auto count) { accumulate_rows<decltype(count)::value>(arguments...); });
}

void scale_query(const CacheHead& head, const float* query, float* out) {
  const Vec factor = splat(kLog2E / sqrtf(float(head.head_size)));
  for (int i = 0; i < head.head_size; i += kLanes)
    store(out + i, load_some(query + i, head.head_size - i) * factor);
}

template <class T>
void score_block(const CacheHead& head, const Block<T>& block, const float* queries, int rows,
                 float (*scores)[kKeyBlock]) {
  for (int r = 0; r < rows; ++r) {
    for (int i = 0; i < kKeyBlock; i += kLanes) store(scores[r] + i, splat(0.0f));
  }
  for (size_t line = 0; line < 3 * kKeyBlock * sizeof(float); line += 64) {
    WAKEFUL_PREFETCH(reinterpret_cast<uintptr_t>(block.key_scales) + head.block_bytes + line);
  }
  accumulate(rows, queries, head.padded_size, block.keys, kKeyBlock, head.head_size, scores[0],
             kKeyBlock, head.block_bytes);
  for (int r = 0; r < rows; ++r) {
    for (int i = 0; i < kKeyBlock; i += kLanes) {
      store(scores[r] + i,
            mul_add(load(scores[r] + i), load(block.key_scales + i), load(block.key_bias + i)));
    }
  }
}

template <class T>
void attend_as(const CacheHead& head, const Queries& queries) {
  const int size = head.padded_size, rows = queries.count;
  float* scaled = queries.workspace;
  float* mixed = scaled + rows * size;
  memset(mixed, 0, rows * size * sizeof(float));
  float peaks[kMaxQueries];
  Vec totals[kMaxQueries];
  int longest = 0;
  for (int r = 0; r < rows; ++r) {
    scale_query(head, queries.rows + r * queries.stride, scaled + r * size);
    peaks[r] = kMasked / 2;
    totals[r] = splat(0.0f);
    if (queries.key_counts[r] > longest) longest = queries.key_counts[r];
  }
  for (int start = 0; start < longest; start += kKeyBlock) {
    const Block<T> block(head, start / kKeyBlock);
    alignas(64) float scores[kMaxQueries][kKeyBlock];
    score_block(head, block, scaled, rows, scores);
    for (int r = 0; r < rows; ++r) {
      const int seen = queries.key_counts[r] - start;
      for (int i = seen < 0 ? 0 : seen; i < kKeyBlock; ++i) scores[r][i] = kMasked;
      Vec best = splat(peaks[r]);
      for (int i = 0; i < kKeyBlock; i += kLanes) best = max(best, load(scores[r] + i));
      const float peak = max_of(best);
      if (peak > peaks[r]) {
        const Vec fade = exp2(splat(peaks[r] - peak));
        for (float* p = mixed + r * size; p < mixed + (r + 1) * size; p += kLanes)
          store(p, load(p) * fade);
        totals[r] = totals[r] * fade;
        peaks[r] = peak;
      }
      for (int i = 0; i < kKeyBlock; i += kLanes) {
        const Vec weight = exp2(load(scores[r] + i) - splat(peak));
        totals[r] = totals[r] + weight;
        store(scores[r] + i, weight * load(block.value_scales + i));
      }
    }
    for (int column = 0; column < size; column += 64) {
      accumulate(rows, scores[0], kKeyBlock, block.values + column, size,
                 smaller(kKeyBlock, longest - start), mixed + column, size, head.block_bytes);
    }
  }
  for (int r = 0; r < rows; ++r) {
    const Vec inverse = splat(1.0f / sum_of(totals[r]));
    for (int i = 0; i < head.head_size; i += kLanes) {
      store_some(queries.out + r * queries.stride + i, head.head_size - i,
                 load(mixed + r * size + i) * inverse);
    }
  }
}

void attend(const CacheHead& head, const Queries& queries) {
  head.quantized ? attend_as<int8_t>(head, queries) : attend_as<float>(head, queries);
}

void attention_weights(const CacheHead& head, const float* query, int key_count, float* workspace,
                       float* out) {
  scale_query(head, query, workspace);
  float peak = kMasked;
  for (int start = 0; start < key_count; start += kKeyBlock) {
    alignas(64) float scores[1][kKeyBlock];
    head.quantized ? score_block(head, Block<int8_t>(head, start / kKeyBlock), workspace, 1, scores)
                   : score_block(head, Block<float>(head, start / kKeyBlock), workspace, 1, scores);
    for (int i = 0; i < smaller(kKeyBlock, key_count - start); ++i) {
      out[start + i] = scores[0][i];
      peak = larger(peak, scores[0][i]);
    }
  }
  const Vec inverse = splat(1.0f / sum_exp(out, key_count, peak, 1.0f / kLog2E));
  for (int i = 0; i < key_count; i += kLanes) {
    store_some(out + i, key_count - i,
               exp2(load_some(out + i, key_count - i, peak) - splat(peak)) * inverse);
  }
}
