// The parts of a product in static int8 (src/wakeful/formats/static.py).
#include <algorithm>
#include <cmath>

#include "ops/matrix.h"

namespace wakeful {
namespace {

constexpr float kInputLimit = 127, kOutputLimit = 32767;

class Quantize : public Op {
 public:
  explicit Quantize(NodeReader& node)
      : x_(node.floats()), out_(node.float_output(x_.axis, x_.width)), step_(node.real()) {
    axis = x_.axis;
  }

  void run(const Call& call) const override {
    for (int r = 0; r < call.rows; ++r)
      call.kernels.round_to_steps(call.row(x_, r), x_.width, step_, kInputLimit, 1,
                                  call.row(out_, r));
  }

 private:
  Value x_, out_;
  float step_;
};

// What an NPU would compute, rounding and all. The matrix gives the result in its 16-bit units.
class StaticLinear : public Op {
 public:
  explicit StaticLinear(NodeReader& node)
      : levels_(node.floats()),
        out_(node.float_output(levels_.axis)),
        step_(node.real()),
        matrix_(node, Format::kF32, levels_.width, out_.width),
        units_(node.weight<float>(out_.width)),
        bias_(node.weight<float>(out_.width)) {
    axis = levels_.axis;
  }

  void run(const Call& call) const override {
    const Operand x{reinterpret_cast<const uint8_t*>(call.row(levels_)),
                    levels_.width * sizeof(float), call.rows};
    split_columns(call, Format::kF32, out_.width, [&](int begin, int end) {
      matrix_.multiply(call.kernels, x, begin, end, call.row(out_), out_.width);
      for (int r = 0; r < call.rows; ++r) {
        float* out = call.row(out_, r);
        call.kernels.round_to_steps(out + begin, end - begin, 1, kOutputLimit, step_, out + begin);
        for (int i = begin; i < end; ++i) out[i] = out[i] * units_[i] + bias_[i];
      }
    });
  }

 private:
  Value levels_, out_;
  float step_;
  Matrix matrix_;
  const float *units_, *bias_;
};

// The product of what clipping took away. Each input channel's weights lie together, so only the
// channels that do overflow are ever read from their file.
class OutlierLinear : public Op {
 public:
  explicit OutlierLinear(NodeReader& node)
      : x_(node.floats()),
        out_(node.float_output(x_.axis)),
        limit_(node.real() * kInputLimit),
        levels_(node.weight<int16_t>(size_t(x_.width) * out_.width)),
        scales_(node.weight<float>(x_.width)) {
    const int32_t* places = node.weight<int32_t>(x_.width);
    places_.assign(places, places + x_.width);
    for (int place : places_) require(place >= 0 && place < x_.width, "a channel is out of range");
    axis = x_.axis;
  }

  void run(const Call& call) const override {
    call.parallel(call.rows, [&](int r, Worker&) {
      const float* x = call.row(x_, r);
      std::fill_n(call.row(out_, r), out_.width, 0.0f);
      for (int i = 0; i < x_.width; ++i) {
        if (std::abs(x[i]) <= limit_) continue;
        call.kernels.add_scaled(levels_ + size_t(places_[i]) * out_.width, out_.width,
                                (x[i] - std::copysign(limit_, x[i])) * scales_[i],
                                call.row(out_, r));
      }
    });
  }

 private:
  Value x_, out_;
  float limit_;
  const int16_t* levels_;
  const float* scales_;
  std::vector<int> places_;
};

// a + b, or silu(a) * b.
class Join : public Op {
 public:
  explicit Join(NodeReader& node)
      : a_(node.floats()),
        b_(node.floats(a_.axis, a_.width)),
        out_(node.float_output(a_.axis, a_.width)),
        gated_(node.integer(0, 1)) {
    axis = a_.axis;
  }

  void run(const Call& call) const override {
    for (int r = 0; r < call.rows; ++r) {
      const float *a = call.row(a_, r), *b = call.row(b_, r);
      if (gated_) {
        call.kernels.gate(a, b, a_.width, call.row(out_, r));
      } else {
        std::transform(a, a + a_.width, b, call.row(out_, r), std::plus<float>());
      }
    }
  }

 private:
  Value a_, b_, out_;
  bool gated_;
};

}  // namespace

std::unique_ptr<Op> make_quantize(NodeReader& node) { return std::make_unique<Quantize>(node); }
std::unique_ptr<Op> make_static_linear(NodeReader& node) {
  return std::make_unique<StaticLinear>(node);
}
std::unique_ptr<Op> make_outlier_linear(NodeReader& node) {
  return std::make_unique<OutlierLinear>(node);
}
std::unique_ptr<Op> make_join(NodeReader& node) { return std::make_unique<Join>(node); }

}  // namespace wakeful
