// Float helpers over the vector interface.

constexpr float kLog2E = 1.44269504f;
// Stands for minus infinity where it must survive a subtraction from itself.
constexpr float kMasked = -1e30f;
// Adding this to |x| < 2^22 rounds it, and leaves the integer in the sum's low bits.
constexpr float kRounder = 12582912.0f;

template <int kValue>
struct Constant {
  static constexpr int value = kValue;
};

// Calls function(Constant<count>) for a count from 1 to kMost that is known only at run time.
template <int kMost, class Function>
WAKEFUL_INLINE void with_constant(int count, Function function) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_constant<kMost - 1>(count, function);
  }
  function(Constant<kMost>{});
}

WAKEFUL_INLINE int smaller(int a, int b) { return a < b ? a : b; }
WAKEFUL_INLINE int divide_up(int a, int b) { return (a + b - 1) / b; }
WAKEFUL_INLINE float larger(float a, float b) { return a > b ? a : b; }

template <class T>
WAKEFUL_INLINE T read(const void* p) {
  T value;
  memcpy(&value, p, sizeof value);
  return value;
}

// Kept out of line: the ends of rows are rare, and would multiply the size of every loop.
WAKEFUL_NOINLINE void copy_floats(const float* from, int count, float* to) {
  for (int i = 0; i < count; ++i) to[i] = from[i];
}

// `count` is the number of floats that exist at p. It may be more than a vector, or none.
WAKEFUL_INLINE Vec load_some(const float* p, int count, float fill = 0.0f) {
  if (count >= kLanes) return load(p);
  float lanes[kLanes];
  store(lanes, splat(fill));
  copy_floats(p, count, lanes);
  return load(lanes);
}

WAKEFUL_INLINE void store_some(float* p, int count, Vec x) {
  if (count >= kLanes) return store(p, x);
  float lanes[kLanes];
  store(lanes, x);
  copy_floats(lanes, count, p);
}

// Combines lanes that are kDistance, 2 * kDistance, ... apart.
template <int kDistance, class Combine>
WAKEFUL_INLINE Vec fold(Vec x, Combine combine) {
  if constexpr (kDistance < kLanes) {
    return fold<2 * kDistance>(combine(x, swap<kDistance>(x)), combine);
  } else {
    return x;
  }
}

WAKEFUL_INLINE Vec add(Vec a, Vec b) { return a + b; }
WAKEFUL_INLINE float sum_of(Vec x) { return first(fold<1>(x, add)); }
WAKEFUL_INLINE uint32_t sum_of(Ints x) {
  uint32_t lanes[kLanes], sum = 0;
  store_ints(lanes, x);
  for (uint32_t lane : lanes) sum += lane;
  return sum;
}
WAKEFUL_INLINE float max_of(Vec x) { return first(fold<1>(x, max)); }

// Exchanges the blocks off the diagonal, at kDistance and then at each larger distance.
template <int kDistance = 1>
WAKEFUL_INLINE void transpose(Vec (&rows)[kLanes]) {
  if constexpr (kDistance < kLanes) {
    uint32_t lower[kLanes], upper[kLanes];
    WAKEFUL_UNROLL
    for (int i = 0; i < kLanes; ++i) upper[i] = ~(lower[i] = i & kDistance ? 0 : ~0u);
    const auto join = [&](Vec low, Vec high) {
      return from_bits((bits(low) & load_ints(lower)) | (bits(high) & load_ints(upper)));
    };
    WAKEFUL_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (i & kDistance) continue;
      const Vec a = rows[i], b = rows[i + kDistance];
      rows[i] = join(a, swap<kDistance>(b));
      rows[i + kDistance] = join(swap<kDistance>(a), b);
    }
    transpose<2 * kDistance>(rows);
  }
}

// Asks for `count` floats, which may lie past the end of their array.
WAKEFUL_INLINE void fetch_floats(const float* base, size_t at, int count) {
  for (int i = 0; i < count; i += 16)
    WAKEFUL_PREFETCH(reinterpret_cast<uintptr_t>(base) + (at + i) * sizeof(float));
}

WAKEFUL_INLINE Vec times_power_of_two(Vec x, Vec rounded_exponent) {
  return from_bits(bits(x) + shift_left<23>(bits(rounded_exponent)));
}

constexpr float kLowestPower = -80.0f;

// 2^x for x from kLowestPower to 127, to a relative 2e-7. It is exactly 1 at 0.
WAKEFUL_INLINE Vec exp2_in_range(Vec x) {
  const Vec rounded = x + splat(kRounder);
  const Vec f = x - (rounded - splat(kRounder));
  Vec p = mul_add(splat(0.00132647352f), f, splat(0.00967151754f));
  p = mul_add(p, f, splat(0.0555073377f));
  p = mul_add(p, f, splat(0.24022242f));
  p = mul_add(p, f, splat(0.693146978f));
  p = mul_add(p, f, splat(1.0f));
  return times_power_of_two(p, rounded);
}

// The same, and exactly 0 from kLowestPower down.
WAKEFUL_INLINE Vec exp2(Vec x) {
  return where_greater(x, splat(kLowestPower), exp2_in_range(max(x, splat(kLowestPower))));
}

// 2^x for x <= 0, to a relative 2e-3: enough for a value that is about to become 7 bits.
// The floor keeps its square from being subnormal, which is slow.
WAKEFUL_INLINE Vec rough_exp2(Vec x) {
  const Vec clamped = max(x, splat(-40.0f));
  const Vec rounded = clamped + splat(kRounder);
  const Vec f = clamped - (rounded - splat(kRounder));
  const Vec p = mul_add(mul_add(splat(0.23986155f), f, splat(0.702941154f)), f, splat(1.0f));
  return times_power_of_two(p, rounded);
}

// x * Phi(x) = max(x, 0) - |x| * Phi(-|x|). The polynomial fits log2 Phi(-t) on [0, 6], which
// leaves an absolute error of 2e-7.
WAKEFUL_INLINE Vec gelu(Vec x) {
  const Vec t = min(abs(x), splat(6.0f));
  Vec p = mul_add(splat(2.92943237e-05f), t, splat(-0.000734469204f));
  p = mul_add(p, t, splat(0.00796032542f));
  p = mul_add(p, t, splat(-0.0532133861f));
  p = mul_add(p, t, splat(-0.458931811f));
  p = mul_add(p, t, splat(-1.1511434f));
  p = mul_add(p, t, splat(-1.0f));
  return max(splat(0.0f), x) - t * exp2_in_range(p);
}

WAKEFUL_INLINE Vec sigmoid(Vec x) {
  const Vec power = max(min(x * splat(-kLog2E), splat(-kLowestPower)), splat(kLowestPower));
  return splat(1.0f) / (splat(1.0f) + exp2_in_range(power));
}

WAKEFUL_INLINE Vec silu(Vec x) { return x * sigmoid(x); }

WAKEFUL_INLINE Vec activated(Vec x, Activation activation) {
  if (activation == Activation::kGelu) return gelu(x);
  if (activation == Activation::kSilu) return silu(x);
  return activation == Activation::kRelu ? max(splat(0.0f), x) : x;
}

WAKEFUL_INLINE Vec join(Vec x, Vec residual, Activation activation) {
  if (activation == Activation::kSiluGate) return x * silu(residual);
  return activation == Activation::kSigmoidGate ? x * sigmoid(residual) : x + residual;
}

WAKEFUL_INLINE Vec tanh(Vec x) { return mul_add(sigmoid(x + x), splat(2.0f), splat(-1.0f)); }
