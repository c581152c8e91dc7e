// The host's version, which the simulator runs.
#pragma once
#include <math.h>

#define TILE_FUNCTION static

template <typename T>
struct Vector {
  T at[kTile];
};
using Floats = Vector<float>;
using Ints = Vector<int32_t>;

template <typename T = float, typename Element>
inline Vector<T> each(Element element) {
  Vector<T> v;
  for (int i = 0; i < kTile; ++i) v.at[i] = element(i);
  return v;
}

// Rounding to nearest even, and saturation.
inline void set_modes() {}

template <typename T>
inline Vector<T> load(const T* at) {
  return each<T>([&](int i) { return at[i]; });
}

template <typename T>
inline void store(T* at, Vector<T> v) {
  for (int i = 0; i < kTile; ++i) at[i] = v.at[i];
}

inline Floats splat(float value) {
  return each([&](int) { return value; });
}

// The same kSide values in every row.
inline Floats per_channel(const float* at) {
  return each([&](int i) { return at[i % kSide]; });
}

// Each of kLanes values all along its row.
inline Floats per_lane(const float* at) {
  return each([&](int i) { return at[i / kSide]; });
}

inline void store_lanes(float* at, Floats v) {
  for (int lane = 0; lane < kLanes; ++lane) at[lane] = v.at[lane * kSide];
}

template <typename Combine>
inline Floats along_lanes(Floats v, Combine combine) {
  float rows[kLanes];
  for (int i = 0; i < kTile; ++i)
    rows[i / kSide] = i % kSide ? combine(rows[i / kSide], v.at[i]) : v.at[i];
  return per_lane(rows);
}

inline Floats lane_max(Floats v) {
  return along_lanes(v, [](float a, float b) { return a > b ? a : b; });
}

inline Floats lane_sum(Floats v) {
  return along_lanes(v, [](float a, float b) { return a + b; });
}

// Of a vector whose rows are each one value.
inline Floats lane_inverse(Floats v) {
  return each([&](int i) { return 1 / v.at[i / kSide * kSide]; });
}

inline Floats add(Floats a, Floats b) {
  return each([&](int i) { return a.at[i] + b.at[i]; });
}

inline Floats sub(Floats a, Floats b) {
  return each([&](int i) { return a.at[i] - b.at[i]; });
}

inline Floats mul(Floats a, Floats b) {
  return each([&](int i) { return a.at[i] * b.at[i]; });
}

inline Floats max(Floats a, Floats b) {
  return each([&](int i) { return a.at[i] > b.at[i] ? a.at[i] : b.at[i]; });
}

inline Floats min(Floats a, Floats b) {
  return each([&](int i) { return a.at[i] < b.at[i] ? a.at[i] : b.at[i]; });
}

inline Ints to_ints(Floats v) {
  v = min(max(v, splat(-2e9f)), splat(2e9f));
  return each<int32_t>([&](int i) { return static_cast<int32_t>(lrintf(v.at[i])); });
}

inline Floats to_floats(Ints v) {
  return each([&](int i) { return static_cast<float>(v.at[i]); });
}

inline Floats gather(const float* table, Ints places) {
  return each([&](int i) { return table[places.at[i]]; });
}

// With saturation.
inline void store_levels(int8_t* at, Ints v) {
  for (int i = 0; i < kTile; ++i)
    at[i] = static_cast<int8_t>(v.at[i] < -128 ? -128 : v.at[i] > 127 ? 127 : v.at[i]);
}

// Tiles of levels times squares of weights [depth][output], over kGroup of the depth. A weight is
// (byte & mask) - offset, which can pick either half of a byte.
inline Ints group_product(const int8_t* levels, const int8_t* weights, int8_t mask, int8_t offset) {
  Ints sums{};
  for (int depth = 0; depth < kGroup; ++depth) {
    int16_t row[kSide];
    for (int i = 0; i < kSide; ++i)
      row[i] = static_cast<int16_t>((weights[depth * kSide + i] & mask) - offset);
    for (int lane = 0; lane < kLanes; ++lane) {
      const int16_t level = levels[depth / kSide * kTile + lane * kSide + depth % kSide];
      for (int i = 0; i < kSide; ++i) sums.at[lane * kSide + i] += level * row[i];
    }
  }
  return sums;
}
