// Ops that treat each channel by itself.
#include <cmath>

#include "ops/op.h"

namespace wakeful {
namespace {

// Its inputs side by side, scaled, shifted and put through a leaky ReLU.
class Rectify : public Op {
 public:
  explicit Rectify(NodeReader& node)
      : out_(node.float_output()),
        slope_(node.real()),
        scale_(node.weight<float>(out_.width)),
        shift_(node.weight<float>(out_.width)) {
    axis = out_.axis;
    int width = 0;
    for (; width < out_.width; width += parts_.back().width) parts_.push_back(node.floats(axis));
    require(width == out_.width, "the parts are wider than the result");
  }

  void run(const Call& call) const override {
    constexpr int kRowsAtOnce = 8;
    call.share(ceil_div(call.rows, kRowsAtOnce), 1, [&](int batch, Worker&) {
      const int first = batch * kRowsAtOnce, rows = std::min(kRowsAtOnce, call.rows - first);
      int at = 0;
      for (const Value& part : parts_) {
        call.kernels.rectify(call.row(part, first), rows, part.width, scale_ + at, shift_ + at,
                             slope_, out_.width, call.row(out_, first) + at);
        at += part.width;
      }
    });
  }

 private:
  Value out_;
  float slope_;
  const float *scale_, *shift_;
  std::vector<Value> parts_;
};

// Each channel normalised over all the rows, then as Rectify.
class InstanceNorm : public Op {
 public:
  explicit InstanceNorm(NodeReader& node)
      : x_(node.floats()),
        out_(node.float_output(x_.axis, x_.width)),
        epsilon_(node.real()),
        slope_(node.real()),
        weight_(node.weight<float>(x_.width)),
        bias_(node.weight<float>(x_.width)) {
    axis = x_.axis;
    rowwise = false;
  }

  void run(const Call& call) const override {
    const int width = x_.width, tasks = std::min(call.threads(), call.rows);
    float *shift = call.caller.shared[0].reserve<float>(2 * size_t(width)), *scale = shift + width;
    call.kernels.moments(call.row(x_), call.rows, width, shift, scale);
    for (int i = 0; i < width; ++i) {
      scale[i] = weight_[i] / std::sqrt(scale[i] / float(call.rows) + epsilon_);
      shift[i] = bias_[i] - shift[i] * scale[i];
    }
    call.parallel(tasks, [&](int task, Worker&) {
      const int first = part_start(call.rows, tasks, task);
      call.kernels.rectify(call.row(x_, first), part_start(call.rows, tasks, task + 1) - first,
                           width, scale, shift, slope_, width, call.row(out_, first));
    });
  }

 private:
  Value x_, out_;
  float epsilon_, slope_;
  const float *weight_, *bias_;
};

// The means of each span of rows, and perhaps its sample deviations.
class Moments : public Op {
 public:
  explicit Moments(NodeReader& node) {
    gathered = node.floats();
    spans_ = node.ints(NodeReader::kAny, 2);
    with_deviations_ = node.integer(0, 1);
    out_ = node.float_output(spans_.axis, gathered.width * (1 + with_deviations_));
    axis = out_.axis;
  }

  void check(const Frame& frame) const override {
    frame.require_within(spans_, 0, frame.rows(gathered) + 1, "a span is out of range");
    const int32_t* spans = frame.data<int32_t>(spans_);
    for (int r = 0; r < frame.rows(spans_); ++r)
      require(spans[2 * r] < spans[2 * r + 1], "a span is empty");
  }

  void run(const Call& call) const override {
    call.share(call.rows, 1, [&](int r, Worker&) {
      const int32_t* span = call.row<int32_t>(spans_, r);
      const int width = gathered.width, count = span[1] - span[0];
      float* deviations = with_deviations_ ? call.row(out_, r) + width : nullptr;
      call.kernels.moments(call.frame.data<float>(gathered) + size_t(span[0]) * width, count, width,
                           call.row(out_, r), deviations);
      for (int i = 0; deviations && i < width; ++i)
        deviations[i] = std::sqrt(deviations[i] / float(std::max(1, count - 1)));
    });
  }

 private:
  Value spans_, out_;
  bool with_deviations_;
};

}  // namespace

std::unique_ptr<Op> make_rectify(NodeReader& node) { return std::make_unique<Rectify>(node); }
std::unique_ptr<Op> make_instance_norm(NodeReader& node) {
  return std::make_unique<InstanceNorm>(node);
}
std::unique_ptr<Op> make_moments(NodeReader& node) { return std::make_unique<Moments>(node); }

}  // namespace wakeful
