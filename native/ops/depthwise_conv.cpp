// A convolution per channel, whose taps read the rows that the step names. -1 is padding.
#include "ops/op.h"

namespace wakeful {
namespace {

// With an expansion, the input is patches, and each tap makes its own row from one. That repeats
// some arithmetic, but the rows are never written: they would be too many for the caches.
class DepthwiseConv : public Op {
 public:
  explicit DepthwiseConv(NodeReader& node) {
    gathered = node.floats();
    sources_ = node.ints(NodeReader::kAny, node.integer(1, kMaxTaps));
    activation_ = Activation(node.integer(0, 3));
    const bool expands = node.integer(0, 1);
    out_ = node.float_output(sources_.axis, expands ? NodeReader::kAny : gathered.width);
    weights_ = node.weight<float>(size_t(sources_.width) * out_.width);
    bias_ = node.weight<float>(out_.width);
    axis = out_.axis;
    if (!expands) return;
    require(out_.width % kStrip == 0 && activation_ == Activation::kNone,
            "an expansion makes whole strips, for a convolution with no activation");
    expansion_ = {node.weight<float>(size_t(out_.width) * gathered.width),
                  node.weight<float>(out_.width), gathered.width};
  }

  void check(const Frame& frame) const override {
    frame.require_within(sources_, -1, frame.rows(gathered), "a row index is out of range");
  }

  void run(const Call& call) const override {
    call.for_rows([&](int r) {
      const float *sources[kMaxTaps], *weights[kMaxTaps];
      int taps = 0;
      for (int tap = 0; tap < sources_.width; ++tap) {
        const int32_t source = call.row<int32_t>(sources_, r)[tap];
        if (source < 0) continue;
        sources[taps] = call.frame.data<float>(gathered) + size_t(source) * gathered.width;
        weights[taps++] = weights_ + size_t(tap) * out_.width;
      }
      float* out = call.row(out_, r);
      if (expansion_.depth) {
        call.kernels.expanded_depthwise(expansion_, sources, weights, taps, out_.width, bias_, out);
      } else {
        call.kernels.depthwise(sources, weights, taps, out_.width, bias_, activation_, out);
      }
    });
  }

 private:
  static constexpr int kMaxTaps = 64;

  Value sources_, out_;
  Activation activation_;
  const float *weights_, *bias_;
  Expansion expansion_{};
};

}  // namespace

std::unique_ptr<Op> make_depthwise_conv(NodeReader& node) {
  return std::make_unique<DepthwiseConv>(node);
}

}  // namespace wakeful
