// Ops built on one matrix product.
#include <algorithm>

#include "ops/matrix.h"

namespace wakeful {
namespace {

// One input, quantised once, times one matrix per output.
class Linear : public Op {
 public:
  explicit Linear(NodeReader& node)
      : x_(node.floats()),
        format_(Format(node.integer(0, 1))),
        activation_(Activation(node.integer(0, 2))),
        input_(node, x_.width, format_ != Format::kF32) {
    axis = x_.axis;
    do {
      const Value out = node.float_output(axis);
      parts_.push_back({out, node.optional_floats(axis, out.width),
                        Matrix(node, format_, input_.depth(), out.width), strips_});
      strips_ += ceil_div(out.width, kStrip);
      require(strips_ <= kMaxExtent / kStrip, "too many columns");
    } while (node.has_outputs());
  }

  void run(const Call& call) const override {
    const Operand x = input_.prepare(call, call.row(x_), call.rows, format_, call.caller.shared[0]);
    split_strips(call, strips_, [&](int first, int last) {
      for (const Part& part : parts_) {
        const int begin = std::max(0, first - part.first_strip) * kStrip;
        const int end = std::min(part.out.width, (last - part.first_strip) * kStrip);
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
    int first_strip;
  };

  Value x_;
  Format format_;
  Activation activation_;
  MatrixInput input_;
  std::vector<Part> parts_;
  int strips_ = 0;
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
std::unique_ptr<Op> make_lstm(NodeReader& node) { return std::make_unique<Lstm>(node); }

}  // namespace wakeful
