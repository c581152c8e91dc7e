// Causal attention over a short window, whose past goes in and out of a step as plain rows.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/heads.h"

namespace wakeful {
namespace {

// An entry is a row's keys and then its values.
class LocalAttention : public Op {
 public:
  explicit LocalAttention(NodeReader& node)
      : head_size_(node.integer(1, kMaxHeadSize)),
        window_(node.integer(1, kMaxExtent)),
        queries_(node.floats()),
        keys_(node.floats(queries_.axis)),
        values_(node.floats(queries_.axis, keys_.width)),
        past_(node.floats(NodeReader::kAny, 2 * keys_.width)),
        out_(node.float_output(queries_.axis, queries_.width)),
        entries_(node.float_output(queries_.axis, past_.width)) {
    require(keys_.width % head_size_ == 0 && queries_.width % keys_.width == 0,
            "heads must be whole, and so must their groups");
    axis = queries_.axis;
    rowwise = false;
  }

  void run(const Call& call) const override {
    for (int r = 0; r < call.rows; ++r) {
      float* values = std::copy_n(call.row(keys_, r), keys_.width, call.row(entries_, r));
      std::copy_n(call.row(values_, r), keys_.width, values);
    }
    call.parallel(call.rows, [&](int r, Worker& worker) {
      const int count = std::min(window_, call.frame.rows(past_) + r + 1);
      float* weights = worker.own[0].reserve<float>(count);
      for (int head = 0; head < queries_.width / head_size_; ++head)
        attend(call, r, head, count, weights);
    });
  }

 private:
  void attend(const Call& call, int r, int head, int count, float* weights) const {
    const int known = call.frame.rows(past_), group = queries_.width / keys_.width;
    const auto key = [&](int back) {
      const float* entry =
          back <= r ? call.row(entries_, r - back) : call.row(past_, known + r - back);
      return entry + head / group * head_size_;
    };
    const float* query = call.row(queries_, r) + head * head_size_;
    for (int back = 0; back < count; ++back)
      weights[back] = std::inner_product(query, query + head_size_, key(back), 0.0f);
    const float peak = *std::max_element(weights, weights + count);
    const float scale = 1.0f / std::sqrt(float(head_size_));
    float total = 0;
    for (int back = 0; back < count; ++back)
      total += weights[back] = std::exp((weights[back] - peak) * scale);
    float* out = call.row(out_, r) + head * head_size_;
    std::fill_n(out, head_size_, 0.0f);
    for (int back = 0; back < count; ++back) {
      const float *value = key(back) + keys_.width, weight = weights[back] / total;
      for (int i = 0; i < head_size_; ++i) out[i] += weight * value[i];
    }
  }

  int head_size_, window_;
  Value queries_, keys_, values_, past_, out_, entries_;
};

}  // namespace

std::unique_ptr<Op> make_local_attention(NodeReader& node) {
  return std::make_unique<LocalAttention>(node);
}

}  // namespace wakeful
