// Attention over the key/value cache, with an online softmax. Each query sums its keys in the same
// order whatever its neighbours are, and a key past its count adds exactly zero.

template <class T>
struct QueriesOf {
  using Type = FloatQueries<T>;
};
template <>
struct QueriesOf<int16_t> {
  using Type = PairedQueries;
};

// Calls `function` with a zero of the type of the head's entries.
template <class Function>
WAKEFUL_INLINE void with_entry_type(const CacheHead& head, Function function) {
  if (head.entry_bytes == 1) return function(int8_t{});
  head.entry_bytes == 2 ? function(int16_t{}) : function(float{});
}

void write_key(const CacheHead& head, int position, const float* key, const float* value,
               float bias) {
  const auto write = head.entry_bytes == 1   ? write_key_as<int8_t>
                     : head.entry_bytes == 2 ? write_paired
                                             : write_key_as<float>;
  write(head, position, key, value, bias);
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
  const typename QueriesOf<T>::Type run(head, queries, rows, workspace);
  float* mixed = workspace + rows * size;
  memset(mixed, 0, rows * size * sizeof(float));
  Softmax softmaxes[kMaxQueries];
  int longest = 0;
  for (int r = 0; r < rows; ++r) {
    softmaxes[r] = {splat(0.0f), kMasked / 2};
    if (queries[r].key_count > longest) longest = queries[r].key_count;
  }
  for (int start = 0, first = 0; start < longest; start += kKeyBlock) {
    while (queries[first].key_count <= start) ++first;
    const Block<T> block(head, start / kKeyBlock);
    alignas(64) float scores[kMaxQueries][kKeyBlock];
    run.score(block, first, rows, scores);
    for (int r = first; r < rows; ++r) {
      const int seen = queries[r].key_count - start;
      for (int i = seen < 0 ? 0 : seen; i < kKeyBlock; ++i) scores[r][i] = kMasked;
      softmaxes[r].weigh(scores[r], block.value_scales, mixed + r * size, size);
    }
    run.mix(block, rows - first, longest - start, scores + first, mixed + first * size);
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
  FloatQueries<int8_t>(head, &query, 1, scaled).score(Block<int8_t>(head, 0), 0, 1, scores);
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

template <class T>
void write_scores(const CacheHead& head, const Query* queries, int rows, float* workspace) {
  const typename QueriesOf<T>::Type run(head, queries, rows, workspace);
  int longest = 0;
  for (int r = 0; r < rows; ++r) {
    if (queries[r].key_count > longest) longest = queries[r].key_count;
  }
  for (int start = 0; start < longest; start += kKeyBlock) {
    alignas(64) float scores[kMaxQueries][kKeyBlock];
    run.score(Block<T>(head, start / kKeyBlock), 0, rows, scores);
    for (int r = 0; r < rows; ++r) {
      const int left = queries[r].key_count - start;
      for (int i = 0; i < smaller(kKeyBlock, left); i += kLanes)
        store_some(queries[r].out + start + i, left - i, load(scores[r] + i));
    }
  }
}

void attention_weights(const CacheHead& head, const Query* queries, int rows, float* workspace) {
  with_entry_type(head,
                  [&](auto zero) { write_scores<decltype(zero)>(head, queries, rows, workspace); });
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
