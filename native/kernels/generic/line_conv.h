// Filters that slide along lines of values. Patches overlap, so each is read where it lies.

// Tall and narrow, since these filters have few outputs.
constexpr int kPatchVectors = 2;
constexpr int kPatchRows = kAccumulators / kPatchVectors < 10 ? kAccumulators / kPatchVectors : 10;

void interleave(const float* row, int runs, int run_width, size_t pitch, float* line) {
  const int whole = run_width / kLanes * kLanes;
  for (int run = 0; run < runs; ++run, row += run_width, line += pitch) {
    for (int i = 0; i < whole; i += kLanes) store(line + i, load(row + i));
    if (whole == run_width) continue;
    if (whole) {
      store(line + run_width - kLanes, load(row + run_width - kLanes));
    } else {
      for (int i = 0; i < run_width; ++i) line[i] = row[i];
    }
  }
}

float round_line(const float* line, int length, int16_t* levels) {
  Vec peaks[kGroup / kLanes];
  for (Vec& peak : peaks) peak = splat(1e-18f);
  for (int i = 0; i < length; i += kGroup) {
    WAKEFUL_UNROLL
    for (int v = 0; v < kGroup / kLanes; ++v)
      peaks[v] = max(peaks[v], abs(load(line + i + v * kLanes)));
  }
  for (Vec& peak : peaks) peaks[0] = max(peaks[0], peak);
  const float scale = max_of(peaks[0]) / kLineLimit, inverse = 1.0f / scale;
  for (int i = 0; i < length; ++i) {
    const float rounded = line[i] * inverse + kRounder;
    levels[i] = int16_t(read<uint32_t>(&rounded));
  }
  return scale;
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
