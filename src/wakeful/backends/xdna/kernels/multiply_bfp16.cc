// C += A B' on one core of npu2, with A and B in bfp16 and C in f32. Each operand is 8 x 8
// sub-tiles in row-major order. ROWS, DEPTH and COLUMNS come from the design.
#include <aie_api/aie.hpp>

namespace {

constexpr unsigned kSide = 8, kValues = kSide * kSide, kSteps = DEPTH / kSide;
constexpr unsigned kAcross = COLUMNS / kSide;
using SubTile = aie::block_vector<bfp16ebs8, kValues>;
using SubTiles = aie::block_vector_input_buffer_stream<bfp16ebs8, kValues>;
using Sums = aie::accum<accfloat, kValues>;

Sums load(const float* from) { return Sums(aie::load_v<kValues>(from)); }
void store(float* to, const Sums& sums) { aie::store_v(to, sums.to_vector<float>()); }

}  // namespace

extern "C" void multiply_bfp16(bfp16ebs8* __restrict a, bfp16ebs8* __restrict b,
                               float* __restrict c) {
  static_assert(ROWS % (2 * kSide) == 0 && COLUMNS % (2 * kSide) == 0 && DEPTH % kSide == 0);
  // Two by two sub-tiles of C at a time, so that there is one load for each product.
  for (unsigned row = 0; row < ROWS / kSide; row += 2) {
    for (unsigned column = 0; column < kAcross; column += 2) {
      SubTiles upper_rows(a), lower_rows(a), left_columns(b), right_columns(b);
      upper_rows.seek(row * kSteps);
      lower_rows.seek((row + 1) * kSteps);
      left_columns.seek(column * kSteps);
      right_columns.seek((column + 1) * kSteps);
      float* const top = c + (row * kAcross + column) * kValues;
      float* const bottom = top + kAcross * kValues;
      Sums top_left = load(top), top_right = load(top + kValues);
      Sums bottom_left = load(bottom), bottom_right = load(bottom + kValues);
      for (unsigned step = 0; step < kSteps; ++step) {
        const SubTile upper = upper_rows.pop(), lower = lower_rows.pop();
        const SubTile left = left_columns.pop(), right = right_columns.pop();
        top_left = mac_8x8_8x8T(upper, left, top_left);
        top_right = mac_8x8_8x8T(upper, right, top_right);
        bottom_left = mac_8x8_8x8T(lower, left, bottom_left);
        bottom_right = mac_8x8_8x8T(lower, right, bottom_right);
      }
      store(top, top_left);
      store(top + kValues, top_right);
      store(bottom, bottom_left);
      store(bottom + kValues, bottom_right);
    }
  }
}
