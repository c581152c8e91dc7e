// Averages the neighbouring rows that are most alike, in pairs (Bolya et al., 2023).
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/op.h"

namespace wakeful {
namespace {

constexpr int kRowsPerTask = 64;

// With several sums, which a compiler may keep in vectors.
float dot(const float* a, const float* b, int count) {
  constexpr int kSums = 16;
  float sums[kSums] = {};
  int i = 0;
  for (; i + kSums <= count; i += kSums) {
    for (int j = 0; j < kSums; ++j) sums[j] += a[i + j] * b[i + j];
  }
  return std::inner_product(a + i, a + count, b + i, std::accumulate(sums, sums + kSums, 0.0f));
}

class MergeRows : public Op {
 public:
  explicit MergeRows(NodeReader& node)
      : x_(node.floats()),
        log_sizes_(node.floats(x_.axis, 1)),
        out_(node.float_output(NodeReader::kAny, x_.width)),
        out_log_sizes_(node.float_output(out_.axis, 1)) {
    axis = x_.axis;
    rowwise = false;
  }

  // However pairs are chosen, a third of the rows can be merged away.
  void check(const Frame& frame) const override {
    const int merged = frame.rows(x_) - frame.rows(out_);
    require(merged >= 0 && merged <= frame.rows(x_) / 3, "too many or too few rows are kept");
  }

  void run(const Call& call) const override {
    const int* starts = choose(call, costs(call));
    in_tasks(call, call.frame.rows(out_), [&](int first, int end) {
      for (int r = first; r < end; ++r) {
        const int a = starts[r], b = starts[r + 1] - 1;
        const float total = a == b ? size(call, a) : size(call, a) + size(call, b);
        const float share = size(call, b) / total;
        std::transform(call.row(x_, a), call.row(x_, a + 1), call.row(x_, b), call.row(out_, r),
                       [share](float x, float y) { return x + share * (y - x); });
        *call.row(out_log_sizes_, r) = std::log(total);
      }
    });
  }

 private:
  template <class Function>
  static void in_tasks(const Call& call, int rows, const Function& function) {
    call.parallel(ceil_div(rows, kRowsPerTask), [&](int task, Worker&) {
      function(task * kRowsPerTask, std::min(rows, (task + 1) * kRowsPerTask));
    });
  }

  float size(const Call& call, int r) const { return std::exp(*call.row(log_sizes_, r)); }

  // Of merging each row with the next.
  const float* costs(const Call& call) const {
    float* found = call.caller.shared[0].reserve<float>(call.rows);
    const auto product = [&](int a, int b) {
      return dot(call.row(x_, a), call.row(x_, b), x_.width);
    };
    in_tasks(call, call.rows - 1, [&](int first, int end) {
      float squares = product(first, first);
      for (int r = first; r < end; ++r) {
        const float next = product(r + 1, r + 1), a = size(call, r), b = size(call, r + 1);
        const float cost = (1 - product(r, r + 1) / std::sqrt(squares * next)) * a * b / (a + b);
        found[r] = std::isnan(cost) ? INFINITY : cost;
        squares = next;
      }
    });
    return found;
  }

  // The first row of each result, and then the end.
  const int* choose(const Call& call, const float* costs) const {
    enum : uint8_t { kAlone, kFirst, kSecond };
    int* order = call.caller.shared[1].reserve<int>(call.rows + 1);
    uint8_t* roles = call.caller.shared[2].reserve<uint8_t>(call.rows);
    std::fill_n(roles, call.rows, kAlone);
    std::iota(order, order + call.rows - 1, 0);
    std::sort(order, order + call.rows - 1,
              [&](int a, int b) { return costs[a] < costs[b] || (costs[a] == costs[b] && a < b); });
    for (int rank = 0, left = call.rows - call.frame.rows(out_); left > 0; ++rank) {
      const int r = order[rank];
      if (roles[r] != kAlone || roles[r + 1] != kAlone) continue;
      roles[r] = kFirst, roles[r + 1] = kSecond, --left;
    }
    int* starts = order;
    for (int r = 0; r <= call.rows; ++r) {
      if (r == call.rows || roles[r] != kSecond) *starts++ = r;
    }
    return order;
  }

  Value x_, log_sizes_, out_, out_log_sizes_;
};

}  // namespace

std::unique_ptr<Op> make_merge_rows(NodeReader& node) { return std::make_unique<MergeRows>(node); }

}  // namespace wakeful
