// LFM2's gated causal convolution.
#include <algorithm>

#include "ops/op.h"

namespace wakeful {
namespace {

// A row holds B, C and x. A source is a row of the history or, after those, B * x of a row.
class ShortConv : public Op {
 public:
  explicit ShortConv(NodeReader& node)
      : out_(node.float_output()),
        projected_(node.floats(out_.axis, 3 * out_.width)),
        history_(node.floats(NodeReader::kAny, out_.width)),
        earlier_(node.ints(out_.axis, NodeReader::kAny)),
        kept_(node.ints()),
        kept_out_(node.float_output(kept_.axis, out_.width)),
        taps_(node.weight<float>(size_t(earlier_.width + 1) * out_.width)),
        bias_(node.weight<float>(out_.width)) {
    axis = out_.axis;
    rowwise = false;
  }

  void check(const Frame& frame) const override {
    const int sources = frame.rows(history_) + frame.rows(out_);
    frame.require_within(earlier_, 0, sources, "an earlier row is out of range");
    frame.require_within(kept_, 0, sources, "a kept row is out of range");
    require(frame.rows(out_) > 0 || frame.rows(kept_) == 0, "a step with no rows keeps none");
  }

  void run(const Call& call) const override {
    const size_t width = out_.width;
    const int known = call.frame.rows(history_);
    float* sources = call.caller.shared[0].reserve<float>((known + call.rows) * width);
    std::copy_n(call.row(history_), known * width, sources);
    call.parallel(call.rows, [&](int r, Worker&) {
      const float* b = call.row(projected_, r);
      std::transform(b, b + width, b + 2 * width, sources + (known + r) * width,
                     std::multiplies<float>());
    });
    call.parallel(call.rows, [&](int r, Worker&) {
      float* out = call.row(out_, r);
      std::copy_n(bias_, width, out);
      for (int tap = 0; tap <= earlier_.width; ++tap) {
        const int source = tap < earlier_.width ? call.row<int32_t>(earlier_, r)[tap] : known + r;
        const float *x = sources + source * width, *weights = taps_ + tap * width;
        for (size_t i = 0; i < width; ++i) out[i] += weights[i] * x[i];
      }
      std::transform(out, out + width, call.row(projected_, r) + width, out,
                     std::multiplies<float>());
    });
    for (int r = 0; r < call.frame.rows(kept_); ++r)
      std::copy_n(sources + *call.row<int32_t>(kept_, r) * width, width, call.row(kept_out_, r));
  }

 private:
  Value out_, projected_, history_, earlier_, kept_, kept_out_;
  const float *taps_, *bias_;
};

}  // namespace

std::unique_ptr<Op> make_short_conv(NodeReader& node) { return std::make_unique<ShortConv>(node); }

}  // namespace wakeful
