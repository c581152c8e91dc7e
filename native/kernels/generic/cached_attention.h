// Float attention over the key/value cache, with an online softmax. Each query sums its keys in
// the same order whatever its neighbours are, and a key past its count adds exactly zero.

constexpr int kQueryRows = 6;  // of a tile

// Calls `function` with a zero of the type of the head's entries.
template <class Function>
WAKEFUL_INLINE void with_entry_type(const CacheHead& head, Function function) {
  if (head.entry_bytes == 1) return function(int8_t{});
  head.entry_bytes == 2 ? function(int16_t{}) : function(float{});
}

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

WAKEFUL_INLINE float peak_of(const float* x, int size) {
  Vec peak = splat(1e-30f);
  for (int i = 0; i < size; i += kLanes) peak = max(peak, abs(load_some(x + i, size - i)));
  return max_of(peak);
}

WAKEFUL_INLINE float store_entry(const float* x, int size, int16_t* out, int stride) {
  const float scale = peak_of(x, size) / 32767.0f;
  for (int i = 0; i < size; i += kLanes) {
    uint32_t levels[kLanes];
    store_ints(levels,
               bits(mul_add(load_some(x + i, size - i), splat(1.0f / scale), splat(kRounder))));
    WAKEFUL_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) out[(i + lane) * stride] = int16_t(levels[lane]);
  }
  return scale;
}

WAKEFUL_INLINE float store_entry(const float* x, int size, int8_t* out, int stride) {
  const float scale = peak_of(x, size) / 127.0f;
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
  with_entry_type(
      head, [&](auto zero) { write_key_as<decltype(zero)>(head, position, key, value, bias); });
}

// The widest tile of this many rows that the registers hold and that divides 64 columns.
template <int kRows>
constexpr int vectors_for() {
  constexpr int kRoom = kAccumulators / kRows;
  constexpr int kWanted = kRoom >= 8 ? 8 : kRoom >= 4 ? 4 : kRoom >= 2 ? 2 : 1;
  return kWanted * kLanes > 64 ? 64 / kLanes : kWanted;
}

// out[r][0..64) += the sum over i < count of factors[r][i] * matrix[i][0..64).
template <int kRows, class T>
WAKEFUL_NOINLINE void accumulate_rows(const float* factors, size_t factor_stride, const T* matrix,
                                      size_t matrix_stride, int count, float* out,
                                      size_t out_stride, size_t ahead_bytes) {
  constexpr int kVectors = vectors_for<kRows>();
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
        if (sizeof(T) < 4 && v * kLanes * sizeof(T) % 64 == 0)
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

// accumulate_rows for any number of rows, and a count of at most 64. Where several tiles read
// integers, these are made floats once.
template <class T>
void accumulate(int rows, const float* factors, size_t factor_stride, const T* matrix,
                size_t matrix_stride, int count, float* out, size_t out_stride,
                size_t ahead_bytes) {
  if constexpr (sizeof(T) < 4) {
    if (rows > 2 * kQueryRows) {
      alignas(64) float floats[64][64];
      for (int i = 0; i < count; ++i) {
        const T* line = matrix + i * matrix_stride;
        for (size_t at = 0; at < 64 * sizeof(T); at += 64)
          WAKEFUL_PREFETCH(reinterpret_cast<uintptr_t>(line) + at + ahead_bytes);
        for (int j = 0; j < 64; j += kLanes) store(&floats[i][j], load(line + j));
      }
      return accumulate(rows, factors, factor_stride, &floats[0][0], 64, count, out, out_stride, 0);
    }
  }
  for (int r = 0; r < rows; r += kQueryRows) {
    with_constant<kQueryRows>(rows - r, [&](auto height) {
      accumulate_rows<decltype(height)::value>(factors + r * factor_stride, factor_stride, matrix,
                                               matrix_stride, count, out + r * out_stride,
                                               out_stride, ahead_bytes);
    });
  }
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
  for (int channel = 0; channel < head.head_size; channel += 64) {
    accumulate(rows, queries + channel, head.padded_size, block.keys + channel * kKeyBlock,
               kKeyBlock, smaller(64, head.head_size - channel), scores[0], kKeyBlock,
               head.block_bytes);
  }
  for (int r = 0; r < rows; ++r) {
    for (int i = 0; i < kKeyBlock; i += kLanes) {
      store(scores[r] + i,
            mul_add(load(scores[r] + i), load(block.key_scales + i), load(block.key_bias + i)));
    }
  }
}

// One query's softmax so far. `mixed` is the sum of its weighted values.
struct Softmax {
  Vec total;
  float peak;

  // Turns a block's scores into the factors of its values.
  WAKEFUL_INLINE void weigh(float* scores, const float* value_scales, float* mixed, int size) {
    Vec best = splat(peak);
    for (int i = 0; i < kKeyBlock; i += kLanes) best = max(best, load(scores + i));
    if (const float higher = max_of(best); higher > peak) {
      const Vec fade = exp2(splat(peak - higher));
      for (float* p = mixed; p < mixed + size; p += kLanes) store(p, load(p) * fade);
      total = total * fade;
      peak = higher;
    }
    const Vec shift = splat(peak);
    Vec sum = total;
    for (int i = 0; i < kKeyBlock; i += kLanes) {
      const Vec weight = exp2(load(scores + i) - shift);
      sum = sum + weight;
      store(scores + i, weight * load(value_scales + i));
    }
    total = sum;
  }
};

template <class T>
void attend_as(const CacheHead& head, const Query* queries, int rows, float* workspace) {
  const int size = head.padded_size;
  float* scaled = workspace;
  float* mixed = scaled + rows * size;
  memset(mixed, 0, rows * size * sizeof(float));
  Softmax softmaxes[kMaxQueries];
  int longest = 0;
  for (int r = 0; r < rows; ++r) {
    scale_query(head, queries[r].row, scaled + r * size);
    softmaxes[r] = {splat(0.0f), kMasked / 2};
    if (queries[r].key_count > longest) longest = queries[r].key_count;
  }
  for (int start = 0, first = 0; start < longest; start += kKeyBlock) {
    while (queries[first].key_count <= start) ++first;
    const Block<T> block(head, start / kKeyBlock);
    alignas(64) float scores[kMaxQueries][kKeyBlock];
    score_block(head, block, scaled + first * size, rows - first, scores + first);
    for (int r = first; r < rows; ++r) {
      const int seen = queries[r].key_count - start;
      for (int i = seen < 0 ? 0 : seen; i < kKeyBlock; ++i) scores[r][i] = kMasked;
      softmaxes[r].weigh(scores[r], block.value_scales, mixed + r * size, size);
    }
    for (int column = 0; column < size; column += 64) {
      accumulate(rows - first, scores[first], kKeyBlock, block.values + column, size,
                 smaller(kKeyBlock, longest - start), mixed + first * size + column, size,
                 head.block_bytes);
    }
  }
  for (int r = 0; r < rows; ++r) {
    const Vec inverse = splat(1.0f / sum_of(softmaxes[r].total));
    for (int i = 0; i < head.head_size; i += kLanes)
      store_some(queries[r].out + i, head.head_size - i, load(mixed + r * size + i) * inverse);
  }
}

// Adds a block's values to `mixed` while it scores the next block's keys, for heads of 64. Two
// streams keep more lines on their way from memory than one.
WAKEFUL_INLINE void mix_and_score(const CacheHead& head, int index, const float* query,
                                  const float* factors, float* mixed, float* scores) {
  constexpr int kVectors = vectors_for<2>();
  const Block<int8_t> block(head, index), next(head, index + 1);
  const auto fetch = [ahead = head.block_bytes](const void* place) {
    WAKEFUL_PREFETCH(reinterpret_cast<uintptr_t>(place) + ahead);
  };
  WAKEFUL_NO_UNROLL
  for (int column = 0; column < 64; column += kVectors * kLanes) {
    Vec sums[kVectors], products[kVectors];
    for_tile<1, kVectors>([&](int, int v) {
      sums[v] = load(mixed + column + v * kLanes);
      products[v] = splat(0.0f);
    });
    WAKEFUL_NO_UNROLL
    for (int i = 0; i < 64; ++i) {
      const int8_t *keys = next.keys + 64 * i + column, *values = block.values + 64 * i + column;
      fetch(keys), fetch(values), fetch(next.key_scales + 3 * i);
      for_tile<1, kVectors>([&](int, int v) {
        sums[v] = mul_add(splat(factors[i]), load(values + v * kLanes), sums[v]);
        products[v] = mul_add(splat(query[i]), load(keys + v * kLanes), products[v]);
      });
    }
    for_tile<1, kVectors>([&](int, int v) {
      const int at = column + v * kLanes;
      store(mixed + at, sums[v]);
      store(scores + at,
            mul_add(products[v], load(next.key_scales + at), load(next.key_bias + at)));
    });
  }
}

// attend_as, with the same bits, for a row of Whisper's that is decoded by itself.
void attend_alone(const CacheHead& head, const Query& query) {
  alignas(64) float scaled[64], mixed[64] = {}, scores[2][kKeyBlock];
  scale_query(head, query.row, scaled);
  score_block(head, Block<int8_t>(head, 0), scaled, 1, scores);
  Softmax softmax{splat(0.0f), kMasked / 2};
  for (int index = 0, left = query.key_count; left > 0; ++index, left -= kKeyBlock) {
    const Block<int8_t> block(head, index);
    float* factors = scores[index % 2];
    for (int i = left; i < kKeyBlock; ++i) factors[i] = kMasked;
    softmax.weigh(factors, block.value_scales, mixed, 64);
    if (left > kKeyBlock) {
      mix_and_score(head, index, scaled, factors, mixed, scores[1 - index % 2]);
    } else {
      accumulate(1, factors, 0, block.values, 64, left, mixed, 0, 0);
    }
  }
  const Vec inverse = splat(1.0f / sum_of(softmax.total));
  for (int i = 0; i < 64; i += kLanes) store(query.out + i, load(mixed + i) * inverse);
}

void attend(const CacheHead& head, const Query* queries, int count, float* workspace) {
  if (count == 1 && head.head_size == 64 && head.entry_bytes == 1)
    return attend_alone(head, queries[0]);
  with_entry_type(head,
                  [&](auto zero) { attend_as<decltype(zero)>(head, queries, count, workspace); });
}

void attention_weights(const CacheHead& head, const Query* queries, int rows, float* workspace) {
  int longest = 0;
  for (int r = 0; r < rows; ++r) {
    scale_query(head, queries[r].row, workspace + r * head.padded_size);
    if (queries[r].key_count > longest) longest = queries[r].key_count;
  }
  for (int start = 0; start < longest; start += kKeyBlock) {
    alignas(64) float scores[kMaxQueries][kKeyBlock];
    with_entry_type(head, [&](auto zero) {
      score_block(head, Block<decltype(zero)>(head, start / kKeyBlock), workspace, rows, scores);
    });
    for (int r = 0; r < rows; ++r) {
      const int left = queries[r].key_count - start;
      for (int i = 0; i < smaller(kKeyBlock, left); i += kLanes)
        store_some(queries[r].out + start + i, left - i, load(scores[r] + i));
    }
  }
  for (int r = 0; r < rows; ++r) {
    float* out = queries[r].out;
    const int count = queries[r].key_count;
    Vec best = splat(kMasked), total = splat(0.0f);
    for (int i = 0; i < count; i += kLanes)
      best = max(best, load_some(out + i, count - i, kMasked));
    const Vec peak = splat(max_of(best));
    for (int i = 0; i < count; i += kLanes) {
      const Vec weight = exp2(load_some(out + i, count - i, -INFINITY) - peak);
      total = total + weight;
      store_some(out + i, count - i, weight);
    }
    const Vec inverse = splat(1.0f / sum_of(total));
    for (int i = 0; i < count; i += kLanes)
      store_some(out + i, count - i, load_some(out + i, count - i) * inverse);
  }
}
