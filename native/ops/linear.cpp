// Ops built on one matrix product.
#include <algorithm>
#include <numeric>

#include "ops/matrix.h"

namespace wakeful {
namespace {

// One input, quantised once, times one matrix per output.
class Linear : public Op {
 public:
  explicit Linear(NodeReader& node)
      : x_(node.floats()),
        format_(Format(node.integer(0, 3))),
        activation_(Activation(node.integer(0, 3))),
        input_(node, x_.width, format_ != Format::kF32) {
    axis = x_.axis;
    do {
      const Value out = node.float_output(axis);
      parts_.push_back({out, node.optional_floats(axis, out.width),
                        Matrix(node, format_, input_.depth(), out.width), columns_});
      columns_ += round_up(out.width, kStrip);
      require(columns_ <= kMaxExtent, "too many columns");
    } while (node.has_outputs());
  }

  void run(const Call& call) const override {
    const Operand x = input_.prepare(call, call.row(x_), call.rows, format_, call.caller.shared[0]);
    split_columns(call, format_, columns_, [&](int first, int last) {
      for (const Part& part : parts_) {
        const int begin = std::max(0, first - part.first_column);
        const int end = std::min(part.out.width, last - part.first_column);
        if (begin >= end) continue;
        part.matrix.multiply(call.kernels, x, begin, end, call.row(part.out), part.out.width,
                             activation_, call.row(part.residual));
      }
    });
  }

 private:
  struct Part {
    Value out, residual;
    Matrix matrix;
    int first_column;
  };

  Value x_;
  Format format_;
  Activation activation_;
  MatrixInput input_;
  std::vector<Part> parts_;
  int columns_ = 0;
};

// silu(x G') * (x U'), or the same with a sigmoid.
class GatedLinear : public Op {
 public:
  explicit GatedLinear(NodeReader& node)
      : x_(node.floats()),
        out_(node.float_output(x_.axis)),
        format_(Format(node.integer(0, 3))),
        gating_(node.integer(0, 1) ? Activation::kSigmoidGate : Activation::kSiluGate),
        input_(node, x_.width, format_ != Format::kF32),
        gate_(node, format_, input_.depth(), out_.width),
        up_(node, format_, input_.depth(), out_.width) {
    axis = x_.axis;
  }

  void run(const Call& call) const override {
    const Operand x = input_.prepare(call, call.row(x_), call.rows, format_, call.caller.shared[0]);
    // The gates wait in the output, in spans short enough to be still in the cache.
    const int span = round_up(ceil_div(kWaitingGates, call.rows), kStrip);
    float* out = call.row(out_);
    split_columns(call, format_, out_.width, [&](int first, int last) {
      for (int begin = first; begin < last; begin += span) {
        const int end = std::min(last, begin + span);
        gate_.multiply(call.kernels, x, begin, end, out, out_.width);
        up_.multiply(call.kernels, x, begin, end, out, out_.width, gating_, out);
      }
    });
  }

 private:
  static constexpr int kWaitingGates = 16384;

  Value x_, out_;
  Format format_;
  Activation gating_;
  MatrixInput input_;
  Matrix gate_, up_;
};

// The output layer in full, from the same packed matrix as top_tokens. In int8 the mean row was
// taken out of that, and its product is added back here.
class Logits : public Op {
 public:
  explicit Logits(NodeReader& node)
      : x_(node.floats()),
        out_(node.float_output(x_.axis)),
        format_(Format(node.integer(0, 1))),
        input_(node, x_.width, format_ != Format::kF32),
        matrix_(node, format_, input_.depth(), out_.width),
        mean_(format_ == Format::kF32 ? nullptr : node.weight<float>(x_.width)) {
    axis = x_.axis;
  }

  void run(const Call& call) const override {
    const Operand x = input_.prepare(call, call.row(x_), call.rows, format_, call.caller.shared[0]);
    split_columns(call, format_, out_.width, [&](int begin, int end) {
      matrix_.multiply(call.kernels, x, begin, end, call.row(out_), out_.width);
      for (int r = 0; mean_ && r < call.rows; ++r) {
        const float shift = std::inner_product(mean_, mean_ + x_.width, call.row(x_, r), 0.0f);
        std::for_each(call.row(out_, r) + begin, call.row(out_, r) + end,
                      [shift](float& logit) { logit += shift; });
      }
    });
  }

 private:
  Value x_, out_;
  Format format_;
  MatrixInput input_;
  Matrix matrix_;
  const float* mean_;
};

// The recurrence of an LSTM whose input gates are already computed. A state is the hidden row,
// then the cell row.
class Lstm : public Op {
 public:
  explicit Lstm(NodeReader& node)
      : out_(node.float_output()),
        gates_(node.floats(out_.axis, 4 * out_.width)),
        state_(node.floats(NodeReader::kAny, 2 * out_.width)),
        next_state_(node.float_output(state_.axis, state_.width)),
        rectified_(node.integer(0, 1)),
        matrix_(node, Format::kF32, out_.width, gates_.width) {
    axis = state_.axis;
    rowwise = false;
  }

  void check(const Frame& frame) const override {
    require(frame.rows(state_) == 1, "an LSTM takes one row of state");
  }

  void run(const Call& call) const override {
    const int width = out_.width;
    float* hidden = call.row(next_state_);
    float* gates = call.caller.shared[0].reserve<float>(gates_.width);
    const Operand recurrent{reinterpret_cast<const uint8_t*>(hidden), width * sizeof(float), 1};
    std::copy_n(call.row(state_), state_.width, hidden);
    for (int r = 0; r < call.frame.rows(out_); ++r) {
      matrix_.multiply(call.kernels, recurrent, 0, gates_.width, gates, gates_.width,
                       Activation::kNone, call.row(gates_, r));
      call.kernels.lstm_cell(gates, width, hidden, hidden + width);
      std::transform(hidden, hidden + width, call.row(out_, r),
                     [&](float x) { return rectified_ ? std::max(x, 0.0f) : x; });
    }
  }

 private:
  Value out_, gates_, state_, next_state_;
  bool rectified_;
  Matrix matrix_;
};

}  // namespace

std::unique_ptr<Op> make_linear(NodeReader& node) { return std::make_unique<Linear>(node); }
std::unique_ptr<Op> make_gated_linear(NodeReader& node) {
  return std::make_unique<GatedLinear>(node);
}
std::unique_ptr<Op> make_logits(NodeReader& node) { return std::make_unique<Logits>(node); }
std::unique_ptr<Op> make_lstm(NodeReader& node) { return std::make_unique<Lstm>(node); }

}  // namespace wakeful
