// An LSTM in each direction over each window of a step.
#include "ops/matrix.h"
#include "ops/windows.h"

namespace wakeful {
namespace {

// A task takes one direction of a few windows in lockstep, so that they share each pass over the
// weights. The input's part of the gates is in the same product, and is never written to memory.
class BiLstm : public Op {
 public:
  explicit BiLstm(NodeReader& node)
      : x_(node.floats()),
        windows_(node.ints(x_.axis)),
        out_(node.float_output(x_.axis)),
        format_(Format(node.integer(0, 1))),
        width_(out_.width / 2) {
    require(out_.width % 2 == 0, "the directions differ in width");
    for (int direction = 0; direction < 2; ++direction) {
      const MatrixInput input(node, x_.width + width_, format_ != Format::kF32);
      directions_.push_back({input, Matrix(node, format_, input.depth(), 4 * width_)});
    }
    axis = x_.axis;
    rowwise = false;
  }

  void run(const Call& call) const override {
    const Windows windows(call.row<int32_t>(windows_), call.rows, call.caller.shared[2]);
    const int groups = std::max(ceil_div(windows.count, call.kernels.tile_rows),
                                std::min(windows.count, call.threads() / 2));
    call.parallel(2 * groups, [&](int task, Worker& worker) {
      const int first = part_start(windows.count, groups, task / 2);
      const int count = part_start(windows.count, groups, task / 2 + 1) - first;
      const Call own{call.frame, call.kernels, 0, call.rows, nullptr, call.workers, worker};
      recur(own, task % 2, windows.starts + first, count);
    });
  }

 private:
  struct Direction {
    MatrixInput input;
    Matrix matrix;
  };

  void recur(const Call& call, int backward, const int* starts, int count) const {
    const Direction& direction = directions_[backward];
    const size_t depth = x_.width + width_, gate_width = 4 * size_t(width_);
    float* gates = call.caller.shared[1].reserve<float>(count * (gate_width + width_ + depth));
    float *cells = gates + count * gate_width, *joined = cells + size_t(count) * width_;
    std::fill(cells, joined + count * depth, 0.0f);
    int steps = 0;
    for (int at = 0; at < count; ++at) steps = std::max(steps, starts[at + 1] - starts[at]);
    for (int step = 0; step < steps; ++step) {
      // A window that has ended keeps its place in the product, but is not read or written.
      const auto for_running = [&](const auto& function) {
        for (int at = 0; at < count; ++at) {
          if (step >= starts[at + 1] - starts[at]) continue;
          function(at, size_t(backward ? starts[at + 1] - 1 - step : starts[at] + step));
        }
      };
      for_running([&](int at, size_t row) {
        std::copy_n(call.frame.data<float>(x_) + row * x_.width, x_.width, joined + at * depth);
      });
      const Operand x =
          direction.input.prepare(call, joined, count, format_, call.caller.shared[0]);
      direction.matrix.multiply(call.kernels, x, 0, int(gate_width), gates, gate_width);
      for_running([&](int at, size_t row) {
        float* hidden = joined + at * depth + x_.width;
        call.kernels.lstm_cell(gates + at * gate_width, width_, hidden,
                               cells + size_t(at) * width_);
        std::copy_n(hidden, width_, call.frame.data<float>(out_) + (2 * row + backward) * width_);
      });
    }
  }

  Value x_, windows_, out_;
  Format format_;
  int width_;
  std::vector<Direction> directions_;
};

}  // namespace

std::unique_ptr<Op> make_bi_lstm(NodeReader& node) { return std::make_unique<BiLstm>(node); }

}  // namespace wakeful
