// C += A B' on one core of npu2, with A and B in bfp16 and C in f32. Each operand is 8 x 8
// sub-tiles in row-major order. ROWS, DEPTH and COLUMNS come from the design.
#include <aie_api/aie.hpp>

namespace {

constexpr unsigned kSide = 8, kValues = kSide * kSide, kSteps = DEPTH / kSide;
using SubTiles = aie::block_vector_input_buffer_stream<bfp16ebs8, kValues>;
using Sums = aie::accum<accfloat, kValues>;

}  // namespace

extern "C" void multiply_bfp16(bfp16ebs8* __restrict a, bfp16ebs8* __restrict b,
                               float* __restrict c) {
  static_assert(ROWS % kSide == 0 && COLUMNS % (2 * kSide) == 0 && DEPTH % kSide == 0);
  for (unsigned row = 0; row < ROWS / kSide; ++row) {
    // Two sub-tiles of C at a time, so that one product need not wait for the one before.
    for (unsigned column = 0; column < COLUMNS / kSide; column += 2, c += 2 * kValues) {
      SubTiles rows(a), left(b), right(b);
      rows.seek(row * kSteps);
      left.seek(column * kSteps);
      right.seek((column + 1) * kSteps);
      Sums first(aie::load_v<kValues>(c)), second(aie::load_v<kValues>(c + kValues));
      for (unsigned step = 0; step < kSteps; ++step) {
        const aie::block_vector<bfp16ebs8, kValues> shared = rows.pop();
        first = mac_8x8_8x8T(shared, left.pop(), first);
        second = mac_8x8_8x8T(shared, right.pop(), second);
      }
      aie::store_v(c, first.to_vector<float>());
      aie::store_v(c + kValues, second.to_vector<float>());
    }
  }
}
