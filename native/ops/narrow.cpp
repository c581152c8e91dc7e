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

// Moves what one block can hold of `rest` to `out`.
void take_bfp16(float* rest, float* out) {
  uint32_t exponent = 0;
  for (int i = 0; i < kBlock; ++i) exponent = std::max(exponent, bits_of(rest[i]) & 0x7F800000);
  const float power = from_bits(exponent);
  // Adding this pushes out all that is smaller than the block's step, which is power / 64.
  const float rounder = power * (0x1.8p23f / 64), limit = power * (127.0f / 64);
  for (int i = 0; i < kBlock; ++i) {
    const float taken = std::min(limit, std::max(-limit, rest[i] + rounder - rounder));
    out[i] += taken;
    rest[i] -= taken;
  }
}

class Narrow : public Op {
 public:
  explicit Narrow(NodeReader& node)
      : x_(node.floats()), out_(node.float_output(x_.axis, x_.width)), terms_(node.integer(0, 2)) {
    axis = x_.axis;
    if (!terms_) return;
    const int32_t* order = node.weight<int32_t>(x_.width);
    order_.assign(order, order + x_.width);
    for (int32_t channel : order_) require(channel >= 0 && channel < x_.width, "no such channel");
  }

  void run(const Call& call) const override {
    for (int r = 0; r < call.rows; ++r) {
      const float* x = call.row(x_, r);
      float* out = call.row(out_, r);
      if (!terms_) std::transform(x, x + x_.width, out, to_bf16);
      for (int first = 0; terms_ && first < x_.width; first += kBlock) {
        const int count = std::min(kBlock, x_.width - first);
        float rest[kBlock] = {}, block[kBlock] = {};
        for (int i = 0; i < count; ++i) rest[i] = x[order_[first + i]];
        for (int term = 0; term < terms_; ++term) take_bfp16(rest, block);
        for (int i = 0; i < count; ++i) out[order_[first + i]] = block[i];
      }
    }
  }

 private:
  Value x_, out_;
  int terms_;                   // of bfp16, or 0 for bf16
  std::vector<int32_t> order_;  // each run of kBlock shares an exponent
};

}  // namespace

std::unique_ptr<Op> make_narrow(NodeReader& node) { return std::make_unique<Narrow>(node); }

}  // namespace wakeful
