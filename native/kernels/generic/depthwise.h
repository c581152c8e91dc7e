// Convolutions per channel, whose taps read any rows.

void depthwise(const float* const* sources, const float* const* weights, int taps, int width,
               const float* bias, Activation activation, float* out) {
  constexpr int kVectors = 4;
  int i = 0;
  for (; i + kVectors * kLanes <= width; i += kVectors * kLanes) {
    Vec sums[kVectors];
    for (int v = 0; v < kVectors; ++v) sums[v] = load(bias + i + v * kLanes);
    for (int tap = 0; tap < taps; ++tap) {
      const float *x = sources[tap] + i, *weight = weights[tap] + i;
      WAKEFUL_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[v] = mul_add(load(x + v * kLanes), load(weight + v * kLanes), sums[v]);
    }
    WAKEFUL_UNROLL
    for (int v = 0; v < kVectors; ++v) store(out + i + v * kLanes, activated(sums[v], activation));
  }
  WAKEFUL_NO_UNROLL
  for (; i < width; i += kLanes) {
    const int left = width - i;
    Vec sum = load_some(bias + i, left);
    for (int tap = 0; tap < taps; ++tap)
      sum = mul_add(load_some(sources[tap] + i, left), load_some(weights[tap] + i, left), sum);
    store_some(out + i, left, activated(sum, activation));
  }
}

// Adds kTaps taps, each of which first makes its source: relu(patch x matrix + bias).
template <int kTaps>
WAKEFUL_INLINE void add_expanded(const Expansion& expansion, const float* const* patches,
                                 const float* const* weights, int column,
                                 Vec (&sums)[kFloatVectors]) {
  Vec sources[kTaps][kFloatVectors];
  for_tile<kTaps, kFloatVectors>(
      [&](int tap, int v) { sources[tap][v] = load(expansion.bias + column + v * kLanes); });
  const size_t panel = size_t(expansion.depth) * kPanel;
  WAKEFUL_NO_UNROLL
  for (size_t k = 0; k < size_t(expansion.depth); ++k) {
    for_tile<kTaps, kFloatVectors>([&](int tap, int v) {
      const size_t at = size_t(column) + v * kLanes;
      const Vec weight = load(expansion.matrix + at / kPanel * panel + k * kPanel + at % kPanel);
      sources[tap][v] = mul_add(splat(patches[tap][k]), weight, sources[tap][v]);
    });
  }
  for_tile<kTaps, kFloatVectors>([&](int tap, int v) {
    const Vec weight = load(weights[tap] + column + v * kLanes);
    sums[v] = mul_add(max(splat(0.0f), sources[tap][v]), weight, sums[v]);
  });
}

void expanded_depthwise(const Expansion& expansion, const float* const* patches,
                        const float* const* weights, int taps, int width, const float* bias,
                        float* out) {
  constexpr int kTaps = kFloatRows - 1;
  for (int column = 0; column < width; column += kFloatVectors * kLanes) {
    Vec sums[kFloatVectors];
    for (int v = 0; v < kFloatVectors; ++v) sums[v] = load(bias + column + v * kLanes);
    for (int tap = 0; tap < taps; tap += kTaps) {
      with_constant<kTaps>(taps - tap, [&](auto count) {
        add_expanded<decltype(count)::value>(expansion, patches + tap, weights + tap, column, sums);
      });
    }
    for (int v = 0; v < kFloatVectors; ++v) store(out + column + v * kLanes, sums[v]);
  }
}
