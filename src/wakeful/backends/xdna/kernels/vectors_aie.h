// The AIE version, for aie2 and aie2p. `vectors_host.h` says what each function means.
#pragma once
#include <aie_api/aie.hpp>

using Floats = aie::vector<float, kTile>;
using Ints = aie::vector<int32_t, kTile>;

inline void set_modes() {
  aie::set_rounding(aie::rounding_mode::conv_even);
  aie::set_saturation(aie::saturation_mode::saturate);
}

inline Floats load(const float* at) { return aie::load_v<kTile>(at); }
inline Ints load(const int32_t* at) { return aie::load_v<kTile>(at); }
inline void store(float* at, Floats v) { aie::store_v(at, v); }
inline void store(int32_t* at, Ints v) { aie::store_v(at, v); }
inline Floats splat(float value) { return aie::broadcast<float, kTile>(value); }

inline Floats per_channel(const float* at) {
  const auto row = aie::load_v<kSide>(at);
  return aie::concat(row, row, row, row);
}

template <typename Lane>
inline Floats lanes_of(Lane lane) {
  return aie::concat(aie::broadcast<float, kSide>(lane(0)), aie::broadcast<float, kSide>(lane(1)),
                     aie::broadcast<float, kSide>(lane(2)), aie::broadcast<float, kSide>(lane(3)));
}

inline Floats per_lane(const float* at) {
  return lanes_of([&](int lane) { return at[lane]; });
}

inline void store_lanes(float* at, Floats v) {
  for (int lane = 0; lane < kLanes; ++lane) at[lane] = v.get(lane * kSide);
}

inline Floats lane_max(Floats v) {
  return lanes_of([&](int lane) { return aie::reduce_max(v.extract<kSide>(lane)); });
}

inline Floats lane_sum(Floats v) {
  return lanes_of([&](int lane) { return aie::reduce_add(v.extract<kSide>(lane)); });
}

// aie2p has no vector reciprocal.
inline Floats lane_inverse(Floats v) {
  return lanes_of([&](int lane) { return aie::inv(v.get(lane * kSide)); });
}

// Floats are emulated in bf16 parts, and inlining each use would overrun the program memory.
#define TILE_FUNCTION __attribute__((noinline)) static
TILE_FUNCTION Floats add(Floats a, Floats b) { return aie::add(a, b); }
TILE_FUNCTION Floats sub(Floats a, Floats b) { return aie::sub(a, b); }
TILE_FUNCTION Floats mul(Floats a, Floats b) { return aie::mul(a, b).to_vector<float>(); }
TILE_FUNCTION Floats max(Floats a, Floats b) { return aie::max(a, b); }
TILE_FUNCTION Floats min(Floats a, Floats b) { return aie::min(a, b); }
TILE_FUNCTION Ints to_ints(Floats v) { return aie::to_fixed<int32_t>(v); }
TILE_FUNCTION Floats to_floats(Ints v) { return aie::to_float<float>(v); }

inline Floats gather(const float* table, Ints places) {
  alignas(64) float found[kTile];
  for (int at = 0; at < kTile; ++at) found[at] = table[places.get(at)];
  return load(found);
}

inline void store_levels(int8_t* at, Ints v) {
  aie::store_v(at, aie::accum<acc32, kTile>(v).to_vector<int8_t>());
}

inline Ints group_product(const int8_t* levels, const int8_t* weights, int8_t mask, int8_t offset) {
  constexpr int kSquare = kSide * kSide;
  aie::mmul<kLanes, kSide, kSide, int8_t, int8_t, acc32> sums(aie::zeros<acc32, kTile>());
  for (int step = 0; step < kGroup / kSide; ++step) {
    const auto bytes = aie::load_v<kSquare>(weights + step * kSquare);
    sums.mac(aie::load_v<kTile>(levels + step * kTile),
             aie::sub(aie::bit_and(mask, bytes), offset));
  }
  return sums.to_vector<int32_t>();
}
