// Rounds floats to the values that an NPU's formats hold (src/wakeful/formats/bf16.py, bfp16.py).
#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/op.h"

namespace wakeful {
namespace {

constexpr int kBlock = 8;

uint32_t bits_of(float x) {
  uint32_t bits;
  std::memcpy(&bits, &x, sizeof bits);
  return bits;
}

float from_bits(uint32_t bits) {
  float x;
  std::memcpy(&x, &bits, sizeof x);
  return x;
}

float to_bf16(float x) {
  const uint32_t bits = bits_of(x);
  return from_bits((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000);
}

void to_bfp16(const float* x, int count, float* out) {
  uint32_t exponent = 0;
  for (int i = 0; i < count; ++i) exponent = std::max(exponent, bits_of(x[i]) & 0x7F800000);
  const float power = from_bits(exponent);
  // Adding this pushes out all that is smaller than the block's step, which is power / 64.
  const float rounder = power * (0x1.8p23f / 64), limit = power * (127.0f / 64);
  for (int i = 0; i < count; ++i)
    out[i] = std::min(limit, std::max(-limit, x[i] + rounder - rounder));
}

class Narrow : public Op {
 public:
  explicit Narrow(NodeReader& node)
      : x_(node.floats()),
        out_(node.float_output(x_.axis, x_.width)),
        in_blocks_(node.integer(0, 1)) {
    axis = x_.axis;
  }

  void run(const Call& call) const override {
    for (int r = 0; r < call.rows; ++r) {
      const float* x = call.row(x_, r);
      float* out = call.row(out_, r);
      if (!in_blocks_) std::transform(x, x + x_.width, out, to_bf16);
      for (int i = 0; in_blocks_ && i < x_.width; i += kBlock)
        to_bfp16(x + i, std::min(kBlock, x_.width - i), out + i);
    }
  }

 private:
  Value x_, out_;
  bool in_blocks_;
};

}  // namespace

std::unique_ptr<Op> make_narrow(NodeReader& node) { return std::make_unique<Narrow>(node); }

}  // namespace wakeful
