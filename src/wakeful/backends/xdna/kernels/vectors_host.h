// The host's version, which the simulator runs.
#pragma once
#include <string.h>

template <typename T>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kTile * sizeof(T))));
};
template <typename T>
using Vector = typename VectorOf<T>::Type;

using Floats = Vector<float>;
using Ints = Vector<int32_t>;
struct Halves {  // bf16
  Floats values;
};

// Rounding to nearest even, and saturation.
inline void set_modes() {}

// The same bits.
inline Ints as_ints(Floats v) { return reinterpret_cast<Ints>(v); }
inline Floats as_floats(Ints v) { return reinterpret_cast<Floats>(v); }

template <typename T>
inline Vector<T> load(const T* at) {
  Vector<T> v;
  memcpy(&v, at, sizeof v);
  return v;
}

template <typename T>
inline void store(T* at, Vector<T> v) {
  memcpy(at, &v, sizeof v);
}

template <typename T>
inline Vector<T> splat(T value) {
  return value - Vector<T>{};
}

// The same kSide values in every row.
template <typename T>
inline Vector<T> per_channel(const T* at) {
  Vector<T> v{};
  for (int i = 0; i < kTile; ++i) v[i] = at[i % kSide];
  return v;
}

// Each of kLanes values all along its row.
template <typename T>
inline Vector<T> per_lane(const T* at, int stride = 1) {
  Vector<T> v{};
  for (int i = 0; i < kTile; ++i) v[i] = at[i / kSide * stride];
  return v;
}

inline Ints add(Ints a, Ints b) { return a + b; }
inline Ints sub(Ints a, Ints b) { return a - b; }

// A comparison of whole vectors would be compiled to scalar code for each element.
inline Ints if_less(Ints a, Ints b, Ints then, Ints otherwise) {
  for (int i = 0; i < kTile; ++i) then[i] = a[i] < b[i] ? then[i] : otherwise[i];
  return then;
}

inline Ints max(Ints a, Ints b) { return if_less(a, b, b, a); }
inline Ints min(Ints a, Ints b) { return if_less(a, b, a, b); }

inline Floats add(Floats a, Floats b) { return a + b; }
inline Floats sub(Floats a, Floats b) { return a - b; }

inline Halves narrow(Floats v) {
  const Ints bits = as_ints(v);
  return {as_floats((bits + 0x7FFF + (bits >> 16 & 1)) & ~0xFFFF)};
}

inline Floats widen(Halves v) { return v.values; }
inline Floats mul(Halves a, Halves b) { return a.values * b.values; }

// With saturation.
inline void store_levels(int8_t* at, Ints v) {
  for (int i = 0; i < kTile; ++i)
    at[i] = static_cast<int8_t>(v[i] < -128 ? -128 : v[i] > 127 ? 127 : v[i]);
}

// Tiles of levels times squares of weights [depth][output], over kGroup of the depth. A weight is
// (byte & mask) - offset, which can pick either half of a byte.
inline Ints group_product(const int8_t* levels, const int8_t* weights, int8_t mask, int8_t offset) {
  int32_t sums[kTile] = {};
  for (int depth = 0; depth < kGroup; ++depth) {
    int16_t row[kSide];
    for (int i = 0; i < kSide; ++i)
      row[i] = static_cast<int16_t>((weights[depth * kSide + i] & mask) - offset);
    for (int lane = 0; lane < kLanes; ++lane) {
      const int16_t level = levels[depth / kSide * kTile + lane * kSide + depth % kSide];
      for (int i = 0; i < kSide; ++i) sums[lane * kSide + i] += level * row[i];
    }
  }
  return load(sums);
}
