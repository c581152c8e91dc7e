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
