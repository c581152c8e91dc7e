// Filters that slide along lines of values. Patches overlap, so each is read where it lies.

// Tall and narrow, since these filters have few outputs.
constexpr int kPatchVectors = 2;
constexpr int kPatchRows = kAccumulators / kPatchVectors < 10 ? kAccumulators / kPatchVectors : 10;

// `one` converts a float to a Value, and `all` converts and stores a vector.
template <class Value, class One, class All>
WAKEFUL_INLINE void lay_line(const LineRows from, Value* line, One one, All all) {
  const size_t width = from.run_width, pitch = width * from.count;
  for (int r = 0; r < from.count; ++r) {
    const float* run = from.rows[r];
    const float* end = run + width * from.runs;
    if (width >= kLanes) {
      for (Value* to = line + r * width; run < end; run += width, to += pitch)
        for_vectors(int(width), [&](int i, int) { all(to + i, load(run + i)); });
      continue;
    }
    for (size_t i = 0; i < width; ++i) {
      for (size_t at = 0; at < size_t(from.runs); ++at)
        line[at * pitch + r * width + i] = one(run[at * width + i]);
    }
  }
}

float lay_line_f32(const LineRows& from, uint8_t* line) {
  lay_line(
      from, reinterpret_cast<float*>(line), [](float x) { return x; },
      [](float* to, Vec x) { store(to, x); });
  return 1.0f;
}

float lay_line_i16(const LineRows& from, uint8_t* line) {
  const int width = from.runs * from.run_width;
  Vec peaks[4] = {splat(1e-18f), splat(0.0f), splat(0.0f), splat(0.0f)};
  for (int r = 0; r < from.count; ++r) {
    const float* row = from.rows[r];
    int i = 0;
    for (; i + 4 * kLanes <= width; i += 4 * kLanes) {
      WAKEFUL_UNROLL
      for (int v = 0; v < 4; ++v) peaks[v] = max(peaks[v], abs(load(row + i + v * kLanes)));
    }
    for (; i + kLanes < width; i += kLanes) peaks[0] = max(peaks[0], abs(load(row + i)));
    const Vec last = width < kLanes ? load_some(row, width) : load(row + width - kLanes);
    peaks[1] = max(peaks[1], abs(last));
  }
  const float peak = max_of(max(max(peaks[0], peaks[1]), max(peaks[2], peaks[3])));
  const float inverse = kLineLimit / peak;
  lay_line(
      from, reinterpret_cast<uint16_t*>(line),
      [=](float x) {
        const float rounded = x * inverse + kRounder;
        return uint16_t(read<uint32_t>(&rounded));
      },
      [=](uint16_t* to, Vec x) {
        store_low_halves(to, bits(mul_add(x, splat(inverse), splat(kRounder))));
      });
  return peak * (1.0f / kLineLimit);
}

struct FloatSteps {
  using Sums = Vec;
  WAKEFUL_INLINE static Vec all(const uint8_t* p) { return from_bits(load_ints(p)); }
  WAKEFUL_INLINE static Vec zero() { return splat(0.0f); }
  WAKEFUL_INLINE static Vec one(const uint8_t* p) { return splat(read<float>(p)); }
  WAKEFUL_INLINE static Vec add(Vec sum, Vec a, Vec b) { return mul_add(a, b, sum); }
  WAKEFUL_INLINE static Vec value(Vec sum) { return sum; }
};

struct PairSteps {
  using Sums = Ints;
  WAKEFUL_INLINE static Ints all(const uint8_t* p) { return load_ints(p); }
  WAKEFUL_INLINE static Ints zero() { return splat_int(0); }
  WAKEFUL_INLINE static Ints one(const uint8_t* p) { return splat_int(read<uint32_t>(p)); }
  WAKEFUL_INLINE static Ints add(Ints sum, Ints a, Ints b) { return dot_pairs(sum, a, b); }
  WAKEFUL_INLINE static Vec value(Ints sum) { return to_float(sum); }
};

using PatchSums = Vec[kPatchRows][kPatchVectors];

template <class Steps, int kRows, int kVectors>
WAKEFUL_NOINLINE void sum_patches(const PatchProduct& p, int first_patch, int column,
                                  PatchSums& out) {
  const size_t bytes = size_t(p.steps) * 4, panel_bytes = bytes * kPanel;
  const uint8_t* weights = p.matrix + column / kPanel * panel_bytes + column % kPanel * 4;
  const uint8_t* patches[kRows];
  WAKEFUL_UNROLL
  for (int r = 0; r < kRows; ++r) patches[r] = p.patches[first_patch + r].values;
  typename Steps::Sums sums[kRows][kVectors];
  for_tile<kRows, kVectors>([&](int r, int v) { sums[r][v] = Steps::zero(); });
  WAKEFUL_NO_UNROLL
  for (size_t at = 0; at < bytes; at += 4, weights += 64) {
    typename Steps::Sums columns[kVectors];
    WAKEFUL_UNROLL
    for (int v = 0; v < kVectors; ++v)
      columns[v] = Steps::all(weights + vector_offset(v, panel_bytes));
    WAKEFUL_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const auto value = Steps::one(patches[r] + at);
      WAKEFUL_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Steps::add(sums[r][v], columns[v], value);
    }
  }
  for_tile<kRows, kVectors>([&](int r, int v) { out[r][v] = Steps::value(sums[r][v]); });
}

WAKEFUL_INLINE void finish_patches(const PatchProduct p, int first_patch, int rows, int column,
                                   int vector, const PatchSums& sums) {
  const Vec scales = load(p.scales + column), bias = load(p.bias + column);
  const int left = p.columns - column;
  for (int r = 0; r < rows; ++r) {
    const size_t at = size_t(first_patch + r) * p.columns + column;
    Vec value = mul_add(sums[r][vector] * splat(p.patches[first_patch + r].scale), scales, bias);
    if (p.other) {
      const Vec other = load_some(p.other + at, left);
      value = p.ending == Ending::kGate ? value * sigmoid(other) : value + other;
    }
    store_some(p.out + at, left, p.ending == Ending::kRelu ? max(splat(0.0f), value) : value);
  }
}

template <class Steps>
void multiply_patches(const PatchProduct& p) {
  const int tiles = divide_up(p.count, kPatchRows);
  for (int column = 0; column < p.columns; column += kPatchVectors * kLanes) {
    const int vectors = smaller(kPatchVectors, divide_up(p.columns - column, kLanes));
    for (int tile = 0, patch = 0; tile < tiles; ++tile) {
      const int rows = p.count / tiles + (tile < p.count % tiles);
      for (size_t r = patch; r < size_t(patch + rows); ++r) {
        for (int i = 0; i < vectors * kLanes; i += 16)
          WAKEFUL_CLAIM(reinterpret_cast<uintptr_t>(p.out) + (r * p.columns + column + i) * 4);
        if (p.other) fetch_floats(p.other, r * p.columns + column, vectors * kLanes);
      }
      PatchSums sums;
      with_constant<kPatchRows>(rows, [&](auto height) {
        with_constant<kPatchVectors>(vectors, [&](auto width) {
          sum_patches<Steps, decltype(height)::value, decltype(width)::value>(p, patch, column,
                                                                              sums);
        });
      });
      for (int v = 0; v < vectors; ++v)
        finish_patches(p, patch, rows, column + v * kLanes, v, sums);
      patch += rows;
    }
  }
}
