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

// The butterflies at `distance` and at twice that, in one pass.
WAKEFUL_INLINE void mix_fours(float* x, int depth, int distance) {
  for (float* base = x; base < x + depth; base += 4 * distance) {
    for (float* p = base; p < base + distance; p += kLanes) {
      const Vec a = load(p), b = load(p + distance);
      const Vec c = load(p + 2 * distance), d = load(p + 3 * distance);
      store(p, (a + b) + (c + d));
      store(p + distance, (a - b) + (c - d));
      store(p + 2 * distance, (a + b) - (c + d));
      store(p + 3 * distance, (a - b) - (c - d));
    }
  }
}

// The butterflies at `distance`, twice that, and so on, within spans of `span`.
WAKEFUL_INLINE void mix_vectors(float* x, int depth, int distance, int span) {
  for (; 4 * distance <= span; distance *= 4) mix_fours(x, depth, distance);
  if (distance >= span) return;
  for (float* base = x; base < x + depth; base += span) {
    for (float* p = base; p < base + distance; p += kLanes) {
      const Vec a = load(p), b = load(p + distance);
      store(p, a + b);
      store(p + distance, a - b);
    }
  }
}

// With depth = 2^p * odd * 16, this is the Kronecker product H(2^p) x I(odd) x H(16), unscaled.
WAKEFUL_INLINE void rotate(const float* x, int width, int depth, const float* scales, float* out) {
  int i = 0;
  for (; i + 4 * kLanes <= width; i += 4 * kLanes) {
    WAKEFUL_UNROLL
    for (int j = 0; j < 4 * kLanes; j += kLanes)
      store(out + i + j, mix_lanes<1>(load(x + i + j) * load(scales + i + j)));
  }
  WAKEFUL_NO_UNROLL
  for (; i < depth; i += kLanes) {
    const Vec value = i < width ? load_some(x + i, width - i) : splat(0.0f);
    store(out + i, mix_lanes<1>(value * load(scales + i)));
  }
  mix_vectors(out, depth, kLanes, 16);
  int odd = depth / 16;
  while (odd % 2 == 0) odd /= 2;
  mix_vectors(out, depth, 16 * odd, depth);
}

// Leaves the sum of a group's first half in lane 0, and of its second half in lane 2.
WAKEFUL_INLINE Vec sum_halves(Vec x) { return fold<4>(x + swap<1>(x), add); }

WAKEFUL_INLINE float bounded_scale(const float* x, int depth) {
  Vec peak = splat(0.0f), energy = splat(0.0f);
  for (const float* group = x; group < x + depth; group += kGroup) {
    Vec squares = splat(0.0f);
    WAKEFUL_UNROLL
    for (int i = 0; i < kGroup; i += kLanes) {
      const Vec square = load(group + i) * load(group + i);
      peak = max(peak, square);
      squares = squares + square;
    }
    energy = max(energy, sum_halves(squares));
  }
  const Vec by_peak = peak * splat(1.0f / (kInt8Limit * kInt8Limit));
  const Vec by_norm = energy * splat(1.0f / (kNormTarget * kNormTarget));
  return sqrtf(larger(max_of(max(by_peak, by_norm)), 1e-36f));
}

WAKEFUL_INLINE void round_row(const float* rotated, int depth, float scale, int offset,
                              uint8_t* record) {
  memcpy(record + depth, &scale, sizeof scale);
  const Vec inverse = splat(1.0f / scale);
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

void quantize_row(const float* x, int width, int depth, const float* input_scales, int offset,
                  float* workspace, uint8_t* record) {
  rotate(x, width, depth, input_scales, workspace);
  round_row(workspace, depth, bounded_scale(workspace, depth), offset, record);
}

// quantize_row on up to kQueryTile rows, which it overwrites. Short rows would each wait for
// their own scale, so every pass goes over all of them. kDepth is `depth`, or 0 for any.
template <int kDepth>
void quantize_rows(float* rows, int count, int depth, const float* input_scales, int offset,
                   uint8_t* records, size_t record_bytes) {
  if constexpr (kDepth != 0) depth = kDepth;
  float scales[kQueryTile];
  for (int r = 0; r < count; ++r)
    rotate(rows + r * depth, depth, depth, input_scales, rows + r * depth);
  for (int r = 0; r < count; ++r) scales[r] = bounded_scale(rows + r * depth, depth);
  for (int r = 0; r < count; ++r)
    round_row(rows + r * depth, depth, scales[r], offset, records + r * record_bytes);
}
