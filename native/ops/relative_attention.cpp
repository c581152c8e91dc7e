// Attention within each window of a step, with a term for the distance between two rows.
#include <algorithm>

#include "ops/heads.h"
#include "ops/windows.h"

namespace wakeful {
namespace {

class RelativeAttention : public Op {
 public:
  explicit RelativeAttention(NodeReader& node)
      : heads_(node.integer(1, kMaxHeads)),
        head_size_(node.integer(1, kMaxHeadSize)),
        max_rows_(node.integer(1, 1 << 16)),
        queries_(node.floats(NodeReader::kAny, heads_ * head_size_)),
        keys_(node.floats(queries_.axis, queries_.width)),
        values_(node.floats(queries_.axis, queries_.width)),
        windows_(node.ints(queries_.axis)),
        out_(node.float_output(queries_.axis, queries_.width)) {
    axis = queries_.axis;
    rowwise = false;
    const int size = round_up(head_size_, kGroup);
    signs_ = node.integer(0, 1) ? node.weight<float>(size) : nullptr;
    reach_ = max_rows_ - 1 + (signs_ ? kDistanceMargin : 0);
    record_bytes_ = signs_ ? size + 8 + size / kGroup * 8 : (head_size_ + 1) * sizeof(float);
    table_ = node.weight<uint8_t>(heads_ * size_t(2 * reach_ + 1) * record_bytes_);
  }

  void check(const Frame& frame) const override {
    for_each_window(frame.data<int32_t>(windows_), frame.rows(windows_), [&](int, int rows) {
      require(rows <= max_rows_, "a window is longer than the table of distances");
    });
  }

  void run(const Call& call) const override {
    const Windows windows(call.row<int32_t>(windows_), call.rows, call.caller.shared[0]);
    // Windows of one head follow each other, since they share its table.
    call.parallel(heads_ * windows.count, [&](int task, Worker& worker) {
      const int head = task / windows.count, window = task % windows.count;
      const int first = windows.starts[window], rows = windows.starts[window + 1] - first;
      const size_t at = size_t(first) * out_.width + head * head_size_;
      const uint8_t* centre = table_ + (head * size_t(2 * reach_ + 1) + reach_) * record_bytes_;
      signs_ ? run_integer(call, worker, at, rows, centre)
             : run_float(call, worker, at, rows, centre);
    });
  }

 private:
  void run_integer(const Call& call, Worker& worker, size_t at, int rows,
                   const uint8_t* centre) const {
    const IntegerHeadLayout layout(rows, head_size_);
    const IntegerHead head =
        layout.at(worker.own[1].reserve<uint8_t>(layout.bytes), out_.width, signs_);
    const size_t for_keys = layout.keys * head.padded_size;
    const size_t for_queries = kQueryTile * (2 * size_t(head.padded_size) + rows + 2 * kKeyBlock);
    float* workspace = worker.own[0].reserve<float>(std::max(for_keys, for_queries));
    call.kernels.prepare_head(head, call.row(keys_) + at, call.row(values_) + at, nullptr,
                              workspace);
    call.kernels.attend_relative(head, {centre}, call.row(queries_) + at, workspace,
                                 call.row(out_) + at);
  }

  void run_float(const Call& call, Worker& worker, size_t at, int rows,
                 const uint8_t* centre) const {
    const FloatHead head{size_t(out_.width),
                         rows,
                         head_size_,
                         call.row(queries_) + at,
                         call.row(keys_) + at,
                         call.row(values_) + at,
                         reinterpret_cast<const float*>(centre)};
    float* weights = worker.own[0].reserve<float>(rows);
    for (int query = 0; query < rows; ++query)
      call.kernels.attend_relative_f32(head, query, weights, call.row(out_, query) + at);
  }

  int heads_, head_size_, max_rows_, reach_;
  Value queries_, keys_, values_, windows_, out_;
  const float* signs_;
  size_t record_bytes_;
  const uint8_t* table_;
};

}  // namespace

std::unique_ptr<Op> make_relative_attention(NodeReader& node) {
  return std::make_unique<RelativeAttention>(node);
}

}  // namespace wakeful
