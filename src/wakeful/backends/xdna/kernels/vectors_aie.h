// The AIE version, for aie2 and aie2p. `vectors_host.h` says what each function means.
//
// The pinned Peano declares more intrinsics than it defines, and the difference shows only when
// linking: `aie::mul` of float vectors is one such on aie2. So floats are only added here, and
// converted to and from bf16. `vectors.h` builds the rest from that.
#pragma once
#include <aie_api/aie.hpp>

using Floats = aie::vector<float, kTile>;
using Halves = aie::vector<bfloat16, kTile>;
using Ints = aie::vector<int32_t, kTile>;
using Accumulator = aie::accum<accfloat, kTile>;

inline void set_modes() {
  aie::set_rounding(aie::rounding_mode::conv_even);
  aie::set_saturation(aie::saturation_mode::saturate);
}

inline Ints as_ints(Floats v) { return v.cast_to<int32_t>(); }
inline Floats as_floats(Ints v) { return v.cast_to<float>(); }

inline Floats load(const float* at) { return aie::load_v<kTile>(at); }
inline Ints load(const int32_t* at) { return aie::load_v<kTile>(at); }
inline void store(float* at, Floats v) { aie::store_v(at, v); }
inline void store(int32_t* at, Ints v) { aie::store_v(at, v); }
inline Floats splat(float value) { return aie::broadcast<float, kTile>(value); }
inline Ints splat(int32_t value) { return aie::broadcast<int32_t, kTile>(value); }

template <typename T>
inline aie::vector<T, kTile> per_channel(const T* at) {
  const auto row = aie::load_v<kSide>(at);
  return aie::concat(row, row, row, row);
}

template <typename T>
inline aie::vector<T, kTile> per_lane(const T* at, int stride = 1) {
  const auto row = [&](int lane) { return aie::broadcast<T, kSide>(at[lane * stride]); };
  return aie::concat(row(0), row(1), row(2), row(3));
}

inline Ints add(Ints a, Ints b) { return aie::add(a, b); }
inline Ints sub(Ints a, Ints b) { return aie::sub(a, b); }
inline Ints max(Ints a, Ints b) { return aie::max(a, b); }
inline Ints min(Ints a, Ints b) { return aie::min(a, b); }

inline Ints if_less(Ints a, Ints b, Ints then, Ints otherwise) {
  return aie::select(otherwise, then, aie::lt(a, b));
}

inline Floats add(Floats a, Floats b) { return aie::add(a, b); }
inline Floats sub(Floats a, Floats b) { return aie::sub(a, b); }
inline Halves narrow(Floats v) { return Accumulator(v).to_vector<bfloat16>(); }
inline Floats widen(Halves v) { return Accumulator(v).to_vector<float>(); }

inline Floats mul(Halves a, Halves b) { return aie::mul(a, b).to_vector<float>(); }

inline void store_levels(int8_t* at, Ints v) {
  aie::store_v(at, aie::accum<acc32, kTile>(v).to_vector<int8_t>());
}

inline Ints group_product(const int8_t* levels, const int8_t* weights, int8_t mask, int8_t offset) {
  constexpr int kSquare = kSide * kSide;
  const auto masks = aie::broadcast<int8_t, kSquare>(mask);
  const auto offsets = aie::broadcast<int8_t, kSquare>(offset);
  aie::mmul<kLanes, kSide, kSide, int8_t, int8_t, acc32> sums(aie::zeros<acc32, kTile>());
  for (int step = 0; step < kGroup / kSide; ++step) {
    const auto bytes = aie::load_v<kSquare>(weights + step * kSquare);
    sums.mac(aie::load_v<kTile>(levels + step * kTile),
             aie::sub(aie::bit_and(bytes, masks), offsets));
  }
  return sums.to_vector<int32_t>();
}
