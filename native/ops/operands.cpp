// The host's side of a product that an NPU computes. Both ops work on the device's own buffers.
#include <algorithm>

#include "ops/op.h"

namespace wakeful {
namespace {

// Writes rows as src/wakeful/formats/operands.py lays them out.
class EncodeOperand : public Op {
 public:
  explicit EncodeOperand(NodeReader& node)
      : out_(node.cache()),
        x_(node.floats()),
        format_(OperandFormat(node.integer(0, 2))),
        terms_(node.integer(1, format_ == OperandFormat::kInt8 ? 1 : 3)),
        sub_rows_(node.integer(1, kOperandTile)),
        term_depth_(round_up(x_.width, kOperandTile)),
        group_bytes_(std::array<size_t, 3>{16, 9, 8}[int(format_)]),
        term_bytes_(term_depth_ / kOperandGroup * group_bytes_) {
    axis = x_.axis;
    require(kOperandTile % sub_rows_ == 0, "sub-tiles must fill a tile");
    if (format_ != OperandFormat::kBfp16) return;
    const int32_t* order = node.weight<int32_t>(x_.width);
    order_.assign(order, order + x_.width);
    for (int32_t channel : order_) require(channel >= 0 && channel < x_.width, "no such channel");
    for (int padding = x_.width; padding < term_depth_; ++padding) order_.push_back(padding);
  }

  void check(const Frame& frame) const override {
    const size_t rows = round_up(frame.rows(x_), kOperandTile);
    require(frame.values[out_.id].size >= rows * terms_ * term_bytes_, "an operand is too small");
  }

  void run(const Call& call) const override {
    const bool in_blocks = format_ == OperandFormat::kBfp16;
    // A sub-tile's rows share cache lines, so one task has them all.
    const int height = in_blocks ? kMostBlockRows : sub_rows_;
    const int start = call.first_row / height, end_row = call.first_row + call.rows;
    call.parallel(ceil_div(end_row, height) - start, [&](int task, Worker& worker) {
      const int top = (start + task) * height, first = std::max(top, call.first_row);
      const int count = std::min(top + height, end_row) - first;
      require(in_blocks ? encode_blocks(call, first, count, worker)
                        : encode(call, first, count, worker),
              "a product was given infinity or NaN, or a value too large for it");
    });
  }

 private:
  uint8_t* first_group(const Call& call, int row) const {
    const int in_tile = row % kOperandTile, in_sub_tile = row % sub_rows_;
    const int groups = (in_tile - in_sub_tile) * (kOperandTile / kOperandGroup) + in_sub_tile;
    return call.frame.data<uint8_t>(out_) + (row - in_tile) * (terms_ * term_bytes_) +
           groups * group_bytes_;
  }

  bool encode_blocks(const Call& call, int first, int count, Worker& worker) const {
    float* workspace = worker.own[0].reserve<float>(size_t(term_depth_) * kMostBlockRows);
    BlockRows rows{call.row(x_, first - call.first_row),
                   count,
                   x_.width,
                   term_depth_,
                   order_.data(),
                   sub_rows_,
                   terms_,
                   kOperandTile * term_bytes_,
                   workspace,
                   {}};
    for (int r = 0; r < count; ++r) rows.out[r] = first_group(call, first + r);
    return call.kernels.encode_bfp16(rows);
  }

  // The rows, padded to whole tiles.
  const float* padded(const float* x, int count, Arena& arena) const {
    if (x_.width == term_depth_) return x;
    float* rows = arena.reserve<float>(size_t(count) * term_depth_);
    for (size_t r = 0; r < size_t(count); ++r, x += x_.width) {
      float* row = rows + r * term_depth_;
      std::fill(std::copy_n(x, x_.width, row), row + term_depth_, 0.0f);
    }
    return rows;
  }

  bool encode(const Call& call, int first, int count, Worker& worker) const {
    const auto kernel =
        format_ == OperandFormat::kBf16 ? call.kernels.encode_bf16 : call.kernels.encode_int8;
    const float* x = padded(call.row(x_, first - call.first_row), count, worker.own[0]);
    float* rest = terms_ > 1 ? worker.own[1].reserve<float>(size_t(count) * term_depth_) : nullptr;
    uint8_t* out = first_group(call, first);
    for (int term = 0; term < terms_; ++term, out += kOperandTile * term_bytes_) {
      const OperandRows rows{term == 1 ? rest : x,      count, term_depth_, sub_rows_, out,
                             term == 0 ? rest : nullptr};
      if (!kernel(rows)) return false;
    }
    return true;
  }

  Value out_, x_;
  OperandFormat format_;
  int terms_, sub_rows_, term_depth_;
  size_t group_bytes_, term_bytes_;  // the second is one row's
  std::vector<int32_t> order_;
};

// Finishes a product whose parts' sums lie side by side. With a gate, the two parts give one
// output.
class Epilogue : public Op {
 public:
  explicit Epilogue(NodeReader& node)
      : sums_(node.floats()),
        activation_(Activation(node.integer(0, int(Activation::kSigmoidGate)))) {
    axis = sums_.axis;
    int columns = 0;
    do {
      const Value out = node.float_output(axis);
      parts_.push_back(
          {out, is_gated() ? Value{} : node.optional_floats(axis, out.width), columns});
      columns += out.width * (is_gated() ? 2 : 1);
      require(columns <= sums_.width, "the sums are narrower than the outputs");
    } while (!is_gated() && node.has_outputs());
    bias_ = node.weight<float>(columns);
    if (!node.integer(0, !is_gated())) return;
    gains_ = node.weight<float>(columns);
    units_ = node.weight<float>(columns);
  }

  void run(const Call& call) const override {
    call.parallel(call.rows, [&](int r, Worker&) {
      for (const auto& [value, residual, first] : parts_) {
        const int width = value.width;
        const float *sums = call.row(sums_, r) + first, *bias = bias_ + first;
        float* out = call.row(value, r);
        if (gains_) {
          call.kernels.scale_sums(sums, width, gains_ + first, units_ + first, out);
          sums = out;
        }
        if (is_gated()) {
          call.kernels.finish_sums(sums, width, bias, Activation::kNone, nullptr, out);
          call.kernels.finish_sums(sums + width, width, bias + width, activation_, out, out);
        } else {
          call.kernels.finish_sums(sums, width, bias, activation_, call.row(residual, r), out);
        }
      }
    });
  }

 private:
  struct Part {
    Value out, residual;
    int first_column;
  };

  bool is_gated() const { return activation_ >= Activation::kSiluGate; }

  Value sums_;
  Activation activation_;
  std::vector<Part> parts_;
  const float *bias_, *gains_ = nullptr, *units_ = nullptr;  // the last two for integer sums
};

}  // namespace

std::unique_ptr<Op> make_operand(NodeReader& node) { return std::make_unique<EncodeOperand>(node); }
std::unique_ptr<Op> make_epilogue(NodeReader& node) { return std::make_unique<Epilogue>(node); }

}  // namespace wakeful
