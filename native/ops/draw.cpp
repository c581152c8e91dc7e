// Chooses a code from its logits and looks up its row, so that a step can go on from the choice.
#include <algorithm>
#include <cmath>
#include <functional>

#include "ops/op.h"

namespace wakeful {
namespace {

class Draw : public Op {
 public:
  explicit Draw(NodeReader& node)
      : logits_(node.floats()),
        sampling_(node.floats(logits_.axis, 3)),
        code_(node.int_output(logits_.axis, 1)),
        out_(node.float_output(logits_.axis)),
        table_(node.weight<float>(size_t(logits_.width) * out_.width)) {
    axis = logits_.axis;
  }

  void run(const Call& call) const override {
    float* workspace = call.caller.shared[0].reserve<float>(logits_.width);
    for (int r = 0; r < call.rows; ++r) {
      const int code = choose(call.row(logits_, r), call.row(sampling_, r), workspace);
      *call.row<int32_t>(code_, r) = code;
      std::copy_n(table_ + size_t(code) * out_.width, out_.width, call.row(out_, r));
    }
  }

 private:
  int choose(const float* logits, const float* sampling, float* weights) const {
    const int count = logits_.width;
    const float temperature = sampling[0], top_k = sampling[1], uniform = sampling[2];
    // NaN has no order, which the selection needs.
    std::transform(logits, logits + count, weights,
                   [](float x) { return std::isnan(x) ? -INFINITY : x; });
    const int best = int(std::max_element(weights, weights + count) - weights);
    if (!(temperature > 0)) return best;
    float floor = -INFINITY;
    if (top_k >= 1 && top_k < float(count)) {
      std::nth_element(weights, weights + int(top_k) - 1, weights + count, std::greater<float>());
      floor = weights[int(top_k) - 1];
    }
    double total = 0;
    for (int i = 0; i < count; ++i) {
      weights[i] = logits[i] >= floor ? std::exp((logits[i] - logits[best]) / temperature) : 0.0f;
      total += weights[i];
    }
    double target = uniform * total;
    for (int i = 0; i < count; ++i) {
      if ((target -= weights[i]) < 0) return i;
    }
    return best;  // rounding left a sliver of the mass over
  }

  Value logits_, sampling_, code_, out_;
  const float* table_;
};

}  // namespace

std::unique_ptr<Op> make_draw(NodeReader& node) { return std::make_unique<Draw>(node); }

}  // namespace wakeful
