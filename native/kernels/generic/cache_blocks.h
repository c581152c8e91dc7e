// The key/value cache's blocks, and float arithmetic on those of int8 and f32.

constexpr int kQueryRows = 6;  // of a tile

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

// Scores from the products that add(channel) gives for each 64 channels.
template <class T, class Add>
WAKEFUL_INLINE void score_with(const CacheHead& head, const Block<T>& block, int rows,
                               float (*scores)[kKeyBlock], Add add) {
  for (int r = 0; r < rows; ++r) {
    for (int i = 0; i < kKeyBlock; i += kLanes) store(scores[r] + i, splat(0.0f));
  }
  for (size_t line = 0; line < 3 * kKeyBlock * sizeof(float); line += 64) {
    WAKEFUL_PREFETCH(reinterpret_cast<uintptr_t>(block.key_scales) + head.block_bytes + line);
  }
  for (int channel = 0; channel < head.head_size; channel += 64) add(channel);
  for (int r = 0; r < rows; ++r) {
    for (int i = 0; i < kKeyBlock; i += kLanes) {
      store(scores[r] + i,
            mul_add(load(scores[r] + i), load(block.key_scales + i), load(block.key_bias + i)));
    }
  }
}

// A run of queries, scaled. `workspace` takes a padded head for each.
template <class T>
struct FloatQueries {
  const CacheHead& head;
  float* scaled;

  FloatQueries(const CacheHead& of, const Query* queries, int rows, float* workspace)
      : head(of), scaled(workspace) {
    for (int r = 0; r < rows; ++r) scale_query(head, queries[r].row, scaled + r * head.padded_size);
  }

  void score(const Block<T>& block, int first, int end, float (*scores)[kKeyBlock]) const {
    score_with(head, block, end - first, scores + first, [&](int channel) {
      accumulate(end - first, scaled + first * head.padded_size + channel, head.padded_size,
                 block.keys + channel * kKeyBlock, kKeyBlock, smaller(64, head.head_size - channel),
                 scores[first], kKeyBlock, head.block_bytes);
    });
  }

  // Adds the block's values to `mixed`, by their factors.
  void mix(const Block<T>& block, int rows, int keys, const float (*factors)[kKeyBlock],
           float* mixed) const {
    const int size = head.padded_size;
    for (int column = 0; column < size; column += 64) {
      accumulate(rows, factors[0], kKeyBlock, block.values + column, size, smaller(kKeyBlock, keys),
                 mixed + column, size, head.block_bytes);
    }
  }
};
