// The vector interface in plain C++. It defines what the other headers in this folder must do.

constexpr int kLanes = 4;
// Tiles are rows by vectors.
constexpr int kFloatRows = 3, kFloatVectors = 2;
constexpr int kIntRows = 2, kIntVectors = 1;
constexpr int kKeyRows = 2, kQueryVectors = 1;
constexpr int kAccumulators = 6;
// Whether dot() sums in two 16-bit halves that widen() must add up after each group.
constexpr bool kShortSums = false;
// Whether remove_offset() makes weights signed. If not, the rows' corrections cancel the offset.
constexpr bool kSignedWeights = true;

struct Vec {
  float lane[kLanes];
};
struct Ints {
  uint32_t lane[kLanes];
};

template <class Out, class Function>
WAKEFUL_INLINE Out each(Function function) {
  return {{function(0), function(1), function(2), function(3)}};
}

template <class Out>
WAKEFUL_INLINE Out copy_of(const void* from) {
  Out out;
  memcpy(&out, from, sizeof out);
  return out;
}

WAKEFUL_INLINE Vec load(const float* p) { return copy_of<Vec>(p); }
WAKEFUL_INLINE Vec load(const int8_t* p) {
  return each<Vec>([&](int i) { return float(p[i]); });
}
WAKEFUL_INLINE Vec load(const int16_t* p) {
  return each<Vec>([&](int i) { return float(p[i]); });
}
WAKEFUL_INLINE void store(float* p, Vec x) { memcpy(p, &x, sizeof x); }
WAKEFUL_INLINE Vec splat(float x) { return {{x, x, x, x}}; }
WAKEFUL_INLINE Vec operator+(Vec a, Vec b) {
  return each<Vec>([&](int i) { return a.lane[i] + b.lane[i]; });
}
WAKEFUL_INLINE Vec operator-(Vec a, Vec b) {
  return each<Vec>([&](int i) { return a.lane[i] - b.lane[i]; });
}
WAKEFUL_INLINE Vec operator*(Vec a, Vec b) {
  return each<Vec>([&](int i) { return a.lane[i] * b.lane[i]; });
}
WAKEFUL_INLINE Vec operator/(Vec a, Vec b) {
  return each<Vec>([&](int i) { return a.lane[i] / b.lane[i]; });
}
WAKEFUL_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return a * b + c; }
WAKEFUL_INLINE Vec max(Vec a, Vec b) {
  return each<Vec>([&](int i) { return a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i]; });
}
WAKEFUL_INLINE Vec min(Vec a, Vec b) {
  return each<Vec>([&](int i) { return a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i]; });
}
WAKEFUL_INLINE Vec abs(Vec x) {
  return each<Vec>([&](int i) { return fabsf(x.lane[i]); });
}
WAKEFUL_INLINE Vec sqrt(Vec x) {
  return each<Vec>([&](int i) { return sqrtf(x.lane[i]); });
}
// x where a > b, and zero elsewhere.
WAKEFUL_INLINE Vec where_greater(Vec a, Vec b, Vec x) {
  return each<Vec>([&](int i) { return a.lane[i] > b.lane[i] ? x.lane[i] : 0.0f; });
}
// Lane i takes lane i ^ kDistance.
template <int kDistance>
WAKEFUL_INLINE Vec swap(Vec x) {
  return each<Vec>([&](int i) { return x.lane[i ^ kDistance]; });
}
WAKEFUL_INLINE float first(Vec x) { return x.lane[0]; }

WAKEFUL_INLINE Ints bits(Vec x) { return copy_of<Ints>(&x); }
WAKEFUL_INLINE Vec from_bits(Ints x) { return copy_of<Vec>(&x); }
WAKEFUL_INLINE Vec to_float(Ints x) {
  return each<Vec>([&](int i) { return float(int32_t(x.lane[i])); });
}
WAKEFUL_INLINE Ints load_ints(const void* p) { return copy_of<Ints>(p); }
WAKEFUL_INLINE void store_ints(void* p, Ints x) { memcpy(p, &x, sizeof x); }
WAKEFUL_INLINE void store_low_bytes(void* p, Ints x) {
  for (int i = 0; i < kLanes; ++i) static_cast<uint8_t*>(p)[i] = uint8_t(x.lane[i]);
}
WAKEFUL_INLINE void store_low_halves(void* p, Ints x) {
  for (int i = 0; i < kLanes; ++i) static_cast<uint16_t*>(p)[i] = uint16_t(x.lane[i]);
}
WAKEFUL_INLINE Ints splat_int(uint32_t x) { return {{x, x, x, x}}; }
WAKEFUL_INLINE Ints operator+(Ints a, Ints b) {
  return each<Ints>([&](int i) { return a.lane[i] + b.lane[i]; });
}
WAKEFUL_INLINE Ints operator&(Ints a, Ints b) {
  return each<Ints>([&](int i) { return a.lane[i] & b.lane[i]; });
}
WAKEFUL_INLINE Ints operator|(Ints a, Ints b) {
  return each<Ints>([&](int i) { return a.lane[i] | b.lane[i]; });
}
template <int kBits>
WAKEFUL_INLINE Ints shift_left(Ints x) {
  return each<Ints>([&](int i) { return x.lane[i] << kBits; });
}
template <int kBits>
WAKEFUL_INLINE Ints shift_right(Ints x) {
  return each<Ints>([&](int i) { return x.lane[i] >> kBits; });
}

// Replaces each byte, which is below 16, with that byte of `table`, which repeats every 16.
WAKEFUL_INLINE Ints look_up(Ints table, Ints x) {
  uint8_t bytes[sizeof x];
  memcpy(bytes, &x, sizeof bytes);
  for (uint8_t& byte : bytes) byte = reinterpret_cast<const uint8_t*>(&table)[byte];
  return copy_of<Ints>(bytes);
}

template <int kOffset>
WAKEFUL_INLINE Ints remove_offset(Ints weights) {
  uint8_t bytes[sizeof weights];
  memcpy(bytes, &weights, sizeof bytes);
  for (uint8_t& byte : bytes) byte = uint8_t(byte - kOffset);
  return copy_of<Ints>(bytes);
}

// Adds to each lane the dot product of its four bytes in `weights` and in `row`.
WAKEFUL_INLINE Ints dot(Ints sum, Ints weights, Ints row) {
  const auto product = [](uint32_t a, uint32_t b, int shift) {
    return uint32_t(int8_t(a >> shift) * int8_t(b >> shift));
  };
  return each<Ints>([&](int i) {
    const uint32_t a = weights.lane[i], b = row.lane[i];
    return sum.lane[i] + product(a, b, 0) + product(a, b, 8) + product(a, b, 16) +
           product(a, b, 24);
  });
}
WAKEFUL_INLINE Ints widen(Ints sum) { return sum; }
// The same for the two int16 of each lane.
WAKEFUL_INLINE Ints dot_pairs(Ints sum, Ints a, Ints b) {
  return each<Ints>([&](int i) {
    const uint32_t x = a.lane[i], y = b.lane[i];
    return sum.lane[i] + uint32_t(int16_t(x) * int16_t(y)) +
           uint32_t(int16_t(x >> 16) * int16_t(y >> 16));
  });
}
