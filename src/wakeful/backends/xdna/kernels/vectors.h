// The vector operations that the decoder's kernels are written over.
//
// A vector is a tile of kLanes rows by kSide channels, row-major. That is how the multiply
// instruction takes its left operand and gives its result, so nothing is ever transposed.
#pragma once
#include <stdint.h>

constexpr int kLanes = 4, kSide = 8, kTile = kLanes * kSide;
constexpr int kGroup = 32;  // the levels of a row that share a scale

#ifdef WAKEFUL_HOST
#include "vectors_host.h"
#else
#include "vectors_aie.h"
#endif

// One copy in a program, and none in a program that does not call it.
#define OUT_OF_LINE __attribute__((noinline)) inline

// A core multiplies no floats. Two bf16 parts of each side give about 16 good bits.
OUT_OF_LINE Floats mul(Floats a, Floats b) {
  const Halves a_high = narrow(a), a_low = narrow(sub(a, widen(a_high)));
  const Halves b_high = narrow(b), b_low = narrow(sub(b, widen(b_high)));
  return add(add(mul(a_low, b_high), mul(a_high, b_low)), mul(a_high, b_high));
}

// Floats are in the order of their bits as integers, or the reverse when both are negative.
OUT_OF_LINE Floats max(Floats a, Floats b) {
  const Ints high = max(as_ints(a), as_ints(b)), low = min(as_ints(a), as_ints(b));
  return as_floats(if_less(high, splat(0), low, high));
}

// Floats within 2^22 of this one are whole, and their bits count up by one.
constexpr float kWholeFloats = 3 << 22;

// To the nearest, for magnitudes under 2^22.
inline Ints to_ints(Floats v) {
  return sub(as_ints(add(v, splat(kWholeFloats))), as_ints(splat(kWholeFloats)));
}

// For magnitudes under 2^22.
inline Floats to_floats(Ints v) {
  return sub(as_floats(add(v, as_ints(splat(kWholeFloats)))), splat(kWholeFloats));
}

// Of positive values, by Newton's method. Negating the exponent's bits gives a guess within 13%.
inline Floats inverse(Floats v) {
  Floats guess = as_floats(sub(splat(0x7F000000), as_ints(v)));
  for (int step = 0; step < 3; ++step) guess = mul(guess, sub(splat(2.0f), mul(v, guess)));
  return guess;
}

// Each row's values combined into one, all along that row.
template <typename Combine>
inline Floats along_lanes(Floats v, Combine combine) {
  alignas(64) float values[kTile];
  store(values, v);
  Floats combined = per_lane(values, kSide);
  for (int at = 1; at < kSide; ++at) combined = combine(combined, per_lane(values + at, kSide));
  return combined;
}

OUT_OF_LINE Floats lane_max(Floats v) {
  return along_lanes(v, [](Floats a, Floats b) { return max(a, b); });
}

OUT_OF_LINE Floats lane_sum(Floats v) {
  return along_lanes(v, [](Floats a, Floats b) { return add(a, b); });
}
