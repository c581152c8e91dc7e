// Clears a tile of ROWS x COLUMNS sums.
#include <aie_api/aie.hpp>

extern "C" void zero_f32(float* __restrict c) {
  constexpr unsigned kLanes = 16;
  for (unsigned at = 0; at < ROWS * COLUMNS; at += kLanes)
    aie::store_v(c + at, aie::zeros<float, kLanes>());
}
