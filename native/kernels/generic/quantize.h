// Rotation and rounding of a row to bounded int8.

// Hadamard butterflies between lanes that are kDistance, 2 * kDistance, ... apart.
template <int kDistance>
WAKEFUL_INLINE Vec mix_lanes(Vec x) {
  if constexpr (kDistance < kLanes) {
    float signs[kLanes];
    WAKEFUL_UNROLL
    for (int i = 0; i < kLanes; ++i) signs[i] = i & kDistance ? -1.0f : 1.0f;
    return mix_lanes<2 * kDistance>(mul_add(x, load(signs), swap<kDistance>(x)));
  } else {
    return x;
  }
}

// A line is 16 values. A pass over a row mixes as many lines as the registers hold.
constexpr int kLineVectors = 16 / kLanes;
constexpr int kMostMixedVectors = kAccumulators >= 16 ? 16 : 8;

// Hadamard butterflies between vectors that are 1, 2, 4, ... apart.
template <int kCount>
WAKEFUL_INLINE void mix_vectors(Vec (&x)[kCount]) {
  WAKEFUL_UNROLL
  for (int stage = 0; 1 << stage < kCount; ++stage) {
    WAKEFUL_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const int other = i ^ 1 << stage;
      if (other < i) continue;
      const Vec a = x[i], b = x[other];
      x[i] = a + b, x[other] = a - b;
    }
  }
}

// Scales a row, mixes each line within itself, and then kLines lines that are `distance` apart.
template <int kLines>
WAKEFUL_INLINE void first_pass(const float* x, const float* scales, int depth, int distance,
                               float* out) {
  for (int base = 0; base < depth; base += kLines * distance) {
    for (int line = base; line < base + distance; line += 16) {
      const auto at = [&](int i) {
        return size_t(line) + i / kLineVectors * size_t(distance) + i % kLineVectors * kLanes;
      };
      Vec values[kLines * kLineVectors];
      WAKEFUL_UNROLL
      for (int i = 0; i < kLines * kLineVectors; ++i)
        values[i] = mix_lanes<1>(load(x + at(i)) * load(scales + at(i)));
      mix_vectors(values);
      WAKEFUL_UNROLL
      for (int i = 0; i < kLines * kLineVectors; ++i) store(out + at(i), values[i]);
    }
  }
}

template <int kLines>
WAKEFUL_INLINE void later_pass(float* x, int depth, size_t distance) {
  for (float* base = x; base < x + depth; base += kLines * distance) {
    for (float* p = base; p < base + distance; p += kLanes) {
      Vec values[kLines];
      WAKEFUL_UNROLL
      for (int i = 0; i < kLines; ++i) values[i] = load(p + i * distance);
      mix_vectors(values);
      WAKEFUL_UNROLL
      for (int i = 0; i < kLines; ++i) store(p + i * distance, values[i]);
    }
  }
}

// Calls function(Constant<count>) for a power of two from 2 up, but at most kMost. Returns it.
template <int kMost, class Function>
WAKEFUL_INLINE int with_power_of_two(int count, Function function) {
  if constexpr (kMost > 2) {
    if (count < kMost) return with_power_of_two<kMost / 2>(count, function);
  }
  function(Constant<kMost>{});
  return kMost;
}

// With depth = 2^p * odd * 16, this is the Kronecker product H(2^p) x I(odd) x H(16), unscaled.
// `out` may be `x`.
WAKEFUL_INLINE void rotate(const float* x, int depth, const float* scales, float* out) {
  const int lines = depth / 16 & -(depth / 16), apart = depth / lines;
  int mixed = with_power_of_two<kMostMixedVectors / kLineVectors>(
      lines, [&](auto count) { first_pass<decltype(count)::value>(x, scales, depth, apart, out); });
  while (mixed < lines) {
    mixed *= with_power_of_two<kMostMixedVectors>(lines / mixed, [&](auto count) {
      later_pass<decltype(count)::value>(out, depth, size_t(apart) * mixed);
    });
  }
}

// Leaves the sum of a group's first half in lane 0, and of its second half in lane 2.
WAKEFUL_INLINE Vec sum_halves(Vec x) { return fold<4>(x + swap<1>(x), add); }

WAKEFUL_INLINE float bounded_scale(const float* x, int depth, int limit) {
  Vec peak = splat(0.0f), energy = splat(0.0f);
  for (const float* group = x; group < x + depth; group += kGroup) {
    Vec squares = load(group) * load(group), own_peak = squares;
    WAKEFUL_UNROLL
    for (int i = kLanes; i < kGroup; i += kLanes) {
      const Vec square = load(group + i) * load(group + i);
      own_peak = max(own_peak, square);
      squares = squares + square;
    }
    peak = max(peak, own_peak);
    energy = max(energy, sum_halves(squares));
  }
  const Vec by_peak = peak * splat(1.0f / float(limit * limit));
  const Vec by_norm = energy * splat(1.0f / (kNormTarget * kNormTarget));
  return sqrtf(larger(max_of(max(by_peak, by_norm)), 1e-36f));
}

// Where long sums run over the whole depth, they need only the last group's running total.
WAKEFUL_INLINE void round_with_one_sum(const float* rotated, int depth, Vec inverse, int offset,
                                       uint8_t* record) {
  Ints sum = splat_int(-uint32_t(depth / kLanes) * read<uint32_t>(&kRounder));
  for (int group = 0; group < depth; group += kGroup) {
    WAKEFUL_UNROLL
    for (int i = 0; i < kGroup; i += kLanes) {
      const Ints rounded = bits(mul_add(load(rotated + group + i), inverse, splat(kRounder)));
      store_low_bytes(record + group + i, rounded);
      sum = sum + rounded;
    }
  }
  const uint32_t correction = kSignedWeights ? 0 : -sum_of(sum) * uint32_t(offset);
  memcpy(record + depth + depth / kGroup * 4, &correction, sizeof correction);
}

WAKEFUL_INLINE void round_row(const float* rotated, int depth, float scale, int offset,
                              uint8_t* record) {
  memcpy(record + depth, &scale, sizeof scale);
  const Vec inverse = splat(1.0f / scale);
  if (!kShortSums && offset != kInt4Limit)
    return round_with_one_sum(rotated, depth, inverse, offset, record);
  uint32_t correction = 0;
  for (int group = 0; group < depth; group += kGroup) {
    Vec sum = splat(0.0f);
    WAKEFUL_UNROLL
    for (int i = group; i < group + kGroup; i += kLanes) {
      const Vec rounded = mul_add(load(rotated + i), inverse, splat(kRounder));
      store_low_bytes(record + i, bits(rounded));
      sum = sum + (rounded - splat(kRounder));
    }
    if constexpr (!kSignedWeights) {
      uint32_t halves[kLanes];
      store_ints(halves, bits(mul_add(sum_halves(sum), splat(float(-offset)), splat(kRounder))));
      // Short sums start each group from its own pair, and may wrap on the way to a result that
      // fits. Long sums start once, from the running total in the last group.
      if constexpr (kShortSums) {
        correction = (halves[0] & 0xFFFF) | halves[2] << 16;
      } else {
        correction += halves[0] + halves[2] - 2 * read<uint32_t>(&kRounder);
      }
    }
    memcpy(record + depth + 4 + group / kGroup * 4, &correction, sizeof correction);
  }
}

template <int kLimit>
void quantize_row(const float* x, int width, int depth, const float* input_scales, int offset,
                  float* workspace, uint8_t* record) {
  for (int i = 0; i <= depth; i += 64) WAKEFUL_CLAIM(record + i);
  if (width < depth) {
    memcpy(workspace, x, width * sizeof(float));
    memset(workspace + width, 0, (depth - width) * sizeof(float));
  }
  rotate(width < depth ? workspace : x, depth, input_scales, workspace);
  round_row(workspace, depth, bounded_scale(workspace, depth, kLimit), offset, record);
}

// quantize_row on up to kQueryTile rows, which it overwrites. Short rows would each wait for
// their own scale, so every pass goes over all of them. kDepth is `depth`, or 0 for any.
template <int kDepth>
void quantize_rows(float* rows, int count, int depth, const float* input_scales, int offset,
                   uint8_t* records, size_t record_bytes) {
  if constexpr (kDepth != 0) depth = kDepth;
  float scales[kQueryTile];
  for (int r = 0; r < count; ++r) rotate(rows + r * depth, depth, input_scales, rows + r * depth);
  for (int r = 0; r < count; ++r) scales[r] = bounded_scale(rows + r * depth, depth, kInt8Limit);
  for (int r = 0; r < count; ++r)
    round_row(rows + r * depth, depth, scales[r], offset, records + r * record_bytes);
}
