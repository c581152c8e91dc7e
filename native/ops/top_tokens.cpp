// The output layer: each row's best tokens, without the logits ever leaving the core.
//
// With a screen, the text tokens are first scored by a 4-bit copy of the matrix. Every panel that
// could hold a wanted token, or a fair part of the probability, is then scored again in int8, by
// the same kernel as the full product and so with the same bits.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "ops/matrix.h"

namespace wakeful {
namespace {

constexpr int kRanges = 2;
constexpr int kMaxCandidates = 64;
constexpr int kRowsAtOnce = 12;  // bounds the memory that logits take
// After the rotation a screened logit's error is Gaussian, so one in 10^9 lies beyond this.
constexpr float kSigmas = 6.0f;
// The share of the probability that may rest on screened logits.
constexpr float kMaxScreenedShare = 0.04f;
constexpr float kNever = -INFINITY;

struct Range {
  int begin, end;
  int size() const { return end - begin; }
};

// The best few of a stream, in order. Of equals the first comes first, and NaN never enters.
class Ranking {
 public:
  explicit Ranking(int size) : size_(size) {
    std::fill_n(scores, size, kNever);
    std::fill_n(ids, size, -1);
  }

  float floor() const { return scores[size_ - 1]; }

  void offer(int id, float score) {
    if (!(score > floor())) return;
    int at = size_ - 1;
    for (; at > 0 && scores[at - 1] < score; --at)
      scores[at] = scores[at - 1], ids[at] = ids[at - 1];
    scores[at] = score, ids[at] = id;
  }

  float scores[kMaxCandidates];
  int ids[kMaxCandidates];

 private:
  int size_;
};

// One row's request and logits.
struct Row {
  Range ranges[kRanges];
  int wanted, probe;
  float temperature, uniform;
  const int32_t* bias_tokens;
  const float* bias_values;
  int bias_count;
  bool has_sorted_biases;
  float* logits;
  float* maxima;  // room for one float per panel
};

Ranking best_in(const Kernels& kernels, const Row& row, Range range) {
  Ranking best(row.wanted);
  kernels.panel_maxima(row.logits + range.begin, nullptr, 0, range.size(), row.maxima);
  for (int start = range.begin, panel = 0; start < range.end; start += kPanel, ++panel) {
    if (!(row.maxima[panel] > best.floor())) continue;
    for (int id = start; id < std::min(start + kPanel, range.end); ++id)
      best.offer(id, row.logits[id]);
  }
  return best;
}

// The first token at which the running tempered mass passes `target`.
int draw(const Kernels& kernels, const Row& row, Range range, float peak, double target,
         int fallback) {
  const float factor = 1.0f / row.temperature;
  for (int start = range.begin; start < range.end; start += kStrip) {
    const int count = std::min(kStrip, range.end - start);
    const float mass = kernels.sum_exp(row.logits + start, count, peak, factor);
    if (target >= mass) {
      target -= mass;
      continue;
    }
    for (int id = start; id < start + count; ++id) {
      target -= std::exp((row.logits[id] - peak) * factor);
      if (target < 0) return id;
    }
  }
  return fallback;  // rounding left a sliver of the mass over
}

class TopTokens : public Op {
 public:
  explicit TopTokens(NodeReader& node)
      : x_(node.floats()),
        vocabulary_(node.integer(1, kMaxExtent)),
        candidates_(node.integer(1, kMaxCandidates)),
        format_(Format(node.integer(0, 1))),
        screened_(node.integer(0, format_ == Format::kInt8 ? vocabulary_ : 0)),
        needs_mass_(node.integer(0, 1)),
        input_(node, x_.width, format_ != Format::kF32),
        matrix_(node, format_, input_.depth(), vocabulary_) {
    axis = x_.axis;
    rowwise = false;
    requests_ = node.ints(axis, 2 * kRanges + 3);
    sampling_ = node.floats(axis, 2);
    bias_tokens_ = node.ints();
    bias_values_ = node.floats(bias_tokens_.axis, 1);
    ids_ = node.int_output(axis, kRanges * (candidates_ + 1));
    logprobs_ = node.float_output(axis, ids_.width);
    summary_ = node.float_output(axis, 2 * kRanges + 1);
    require(screened_ % kStrip == 0, "the screen must cover whole strips");
    if (screened_) {
      screen_.emplace(node, Format::kInt4, input_.depth(), screened_);
      screen_errors_ = node.weight<float>(screened_);
    }
  }

  void check(const Frame& frame) const override {
    frame.require_within(bias_tokens_, 0, vocabulary_, "a biased token is out of range");
    const int32_t* request = frame.data<int32_t>(requests_);
    for (int r = 0, biases = 0; r < frame.rows(requests_); ++r, request += requests_.width) {
      require(request[0] >= 0 && std::is_sorted(request, request + 2 * kRanges) &&
                  request[2 * kRanges - 1] <= vocabulary_,
              "token ranges must be in order and within the vocabulary");
      const int32_t* rest = request + 2 * kRanges;
      require(rest[0] >= 1 && rest[0] <= candidates_, "too many or too few candidates are wanted");
      require(rest[1] >= -1 && rest[1] < vocabulary_, "a probed token is out of range");
      require(rest[2] >= biases && rest[2] <= frame.rows(bias_tokens_),
              "a row's biases are out of range");
      biases = rest[2];
    }
  }

  void run(const Call& call) const override {
    for (int first = 0; first < call.rows; first += kRowsAtOnce)
      run_rows(call, first, std::min(kRowsAtOnce, call.rows - first));
  }

 private:
  Row row_at(const Call& call, int r) const {
    const int32_t* request = call.row<int32_t>(requests_, r);
    const int32_t* rest = request + 2 * kRanges;
    const int biases = r ? (rest - requests_.width)[2] : 0;
    const float* sampling = call.row(sampling_, r);
    return {{{request[0], request[1]}, {request[2], request[3]}},
            rest[0],
            rest[1],
            sampling[0],
            sampling[1],
            call.row<int32_t>(bias_tokens_, biases),
            call.row(bias_values_, biases),
            rest[2] - biases,
            false,
            nullptr,
            nullptr};
  }

  bool reaches_screened(const Row& row) const {
    const auto inside = [&](Range range) { return range.size() > 0 && range.begin < screened_; };
    return inside(row.ranges[0]) || inside(row.ranges[1]) ||
           (row.probe >= 0 && row.probe < screened_);
  }

  // Sampling needs every logit exactly. Beams come many to a step, where arithmetic costs more
  // than reading and a screen saves nothing. A row alone decides, so its neighbours change no bit.
  bool needs_all(const Row& row) const {
    return row.temperature > 0 || (needs_mass_ && row.wanted > 1);
  }

  void run_rows(const Call& call, int first, int count) const {
    const size_t stride = round_up(vocabulary_, kStrip);
    float* logits = call.caller.shared[2].reserve<float>(count * stride);
    const float* x = call.row(x_, first);
    const Operand exact = input_.prepare(call, x, count, format_, call.caller.shared[0]);
    const auto score = [&](const Matrix& matrix, Operand rows, int row, int row_count, int begin,
                           int end) {
      rows = {rows.only(row).rows, rows.row_bytes, row_count};
      split_columns(call, format_, end - begin, [&](int from, int to) {
        matrix.multiply(call.kernels, rows, begin + from, begin + to, logits + row * stride,
                        stride);
      });
    };
    score(matrix_, exact, 0, count, screened_, vocabulary_);

    // A row that takes no text token needs none of their logits.
    bool in_full[kRowsAtOnce + 1] = {}, any_screened = false;
    for (int r = 0; r < count; ++r) {
      const Row row = row_at(call, first + r);
      in_full[r] = screened_ && needs_all(row);
      any_screened |= reaches_screened(row) && !in_full[r];
    }
    if (any_screened)
      score(*screen_, input_.prepare(call, x, count, Format::kInt4, call.caller.shared[1]), 0,
            count, 0, screened_);
    for (int r = 0, run = 0; r <= count; ++r) {
      if (in_full[r]) continue;
      if (r > run) score(matrix_, exact, run, r - run, 0, screened_);
      run = r + 1;
    }

    call.parallel(count, [&](int r, Worker& worker) {
      Row row = row_at(call, first + r);
      row.logits = logits + r * stride;
      row.maxima = worker.own[0].reserve<float>(stride / kPanel);
      row.has_sorted_biases = std::is_sorted(row.bias_tokens, row.bias_tokens + row.bias_count);
      add_biases(row, 0, vocabulary_);
      if (reaches_screened(row) && !in_full[r]) refine(call.kernels, row, exact.only(r), worker);
      select(call, row, first + r);
    });
  }

  // A grammar bans most of the vocabulary, in order, so a panel need not look through it all.
  static void add_biases(const Row& row, int begin, int end) {
    const int32_t *first = row.bias_tokens, *last = first + row.bias_count;
    if (row.has_sorted_biases) {
      first = std::lower_bound(first, last, begin);
      last = std::lower_bound(first, last, end);
    }
    for (const int32_t* token = first; token < last; ++token) {
      if (*token >= begin && *token < end)
        row.logits[*token] += row.bias_values[token - row.bias_tokens];
    }
  }

  // Replaces screened logits with exact ones wherever the difference could show.
  void refine(const Kernels& kernels, const Row& row, const Operand& x, Worker& worker) const {
    const int panels = screened_ / kPanel;
    uint8_t* is_exact = worker.own[1].reserve<uint8_t>(panels);
    std::fill_n(is_exact, panels, 0);
    const auto rescore = [&](int panel) {
      if (std::exchange(is_exact[panel], 1)) return;
      matrix_.multiply(kernels, x, panel * kPanel, (panel + 1) * kPanel, row.logits, 0);
      add_biases(row, panel * kPanel, (panel + 1) * kPanel);
    };
    if (row.probe >= 0 && row.probe < screened_) rescore(row.probe / kPanel);

    // No token of a panel scores above its bound. Scoring the most promising panels of a range
    // gives a floor that all its wanted tokens reach.
    float* bounds = row.maxima;
    kernels.panel_maxima(row.logits, screen_errors_, kSigmas * record_norm(x), screened_, bounds);
    float floor = INFINITY, peak = kNever;
    for (Range range : row.ranges) {
      Ranking promising(row.wanted), best(row.wanted);
      const auto offer = [&](int begin, int end) {
        for (int id = std::max(begin, range.begin); id < std::min(end, range.end); ++id)
          best.offer(id, row.logits[id]);
      };
      offer(screened_, vocabulary_);
      if (range.size() > 0 && range.begin < screened_) {
        for (int panel = range.begin / kPanel;
             panel < std::min(panels, ceil_div(range.end, kPanel)); ++panel) {
          promising.offer(panel, bounds[panel]);
        }
        for (int rank = 0; rank < row.wanted && promising.ids[rank] >= 0; ++rank) {
          rescore(promising.ids[rank]);
          offer(promising.ids[rank] * kPanel, (promising.ids[rank] + 1) * kPanel);
        }
        floor = std::min(floor, best.floor());
      }
      peak = std::max(peak, best.scores[0]);
    }

    // A flat distribution lowers the floor step by step, down to the full product.
    if (needs_mass_) floor = std::min(floor, peak - 2.0f);
    for (float drop = 1.0f; drop < 16; floor -= drop, drop *= 1.5f) {
      for (int panel = 0; panel < panels; ++panel) {
        if (!(bounds[panel] >= floor)) continue;
        rescore(panel);
        for (Range range : row.ranges) {
          const int end = std::min(range.end, (panel + 1) * kPanel);
          for (int id = std::max(range.begin, panel * kPanel); id < end; ++id)
            peak = std::max(peak, row.logits[id]);
        }
      }
      if (!needs_mass_ || screened_share(kernels, row, is_exact, peak) <= kMaxScreenedShare) return;
    }
    for (int panel = 0; panel < panels; ++panel) rescore(panel);
  }

  float screened_share(const Kernels& kernels, const Row& row, const uint8_t* is_exact,
                       float peak) const {
    float masses[2] = {0, 0};  // screened, exact
    for (Range range : row.ranges) {
      for (int begin = range.begin, end; begin < range.end; begin = end) {
        const bool exact = begin >= screened_ || is_exact[begin / kPanel];
        const uint8_t* last = is_exact + screened_ / kPanel;
        end = begin >= screened_
                  ? range.end
                  : std::min(range.end,
                             int(std::find(is_exact + begin / kPanel, last, !exact) - is_exact) *
                                 kPanel);
        masses[exact] += kernels.sum_exp(row.logits + begin, end - begin, peak, 1.0f);
      }
    }
    return masses[0] / (masses[0] + masses[1]);
  }

  // The L2 norm of the rotated row that a record stands for.
  float record_norm(const Operand& x) const {
    const int8_t* levels = reinterpret_cast<const int8_t*>(x.rows);
    int64_t squares = 0;
    for (int i = 0; i < input_.depth(); ++i) squares += levels[i] * levels[i];
    return std::sqrt(float(squares)) * *reinterpret_cast<const float*>(x.rows + input_.depth());
  }

  void select(const Call& call, const Row& row, int r) const {
    int32_t* ids = call.row<int32_t>(ids_, r);
    float* logprobs = call.row(logprobs_, r);
    float* summary = call.row(summary_, r);
    std::fill_n(ids, ids_.width, -1);
    std::fill_n(logprobs, ids_.width, kNever);
    std::fill_n(summary, summary_.width, kNever);
    for (int index = 0; index < kRanges; ++index) {
      const Range range = row.ranges[index];
      const Ranking best = best_in(call.kernels, row, range);
      if (best.ids[0] < 0) continue;
      const int at = index * (candidates_ + 1);
      const float peak = best.scores[0];
      std::copy_n(best.ids, row.wanted, ids + at);
      std::copy_n(best.scores, row.wanted, logprobs + at);
      summary[index] =
          peak + std::log(call.kernels.sum_exp(row.logits + range.begin, range.size(), peak, 1.0f));
      if (!(row.temperature > 0)) continue;
      const float mass = call.kernels.sum_exp(row.logits + range.begin, range.size(), peak,
                                              1.0f / row.temperature);
      const int drawn =
          draw(call.kernels, row, range, peak, double(row.uniform) * mass, best.ids[0]);
      ids[at + candidates_] = drawn;
      logprobs[at + candidates_] = row.logits[drawn];
      summary[kRanges + index] = peak / row.temperature + std::log(mass);
    }
    if (row.probe >= 0) summary[2 * kRanges] = row.logits[row.probe];
    const float total = log_add(summary[0], summary[1]), tempered = log_add(summary[2], summary[3]);
    for (int i = 0; i < ids_.width; ++i) logprobs[i] -= total;
    for (int i = 0; i < summary_.width; ++i) summary[i] -= i / kRanges == 1 ? tempered : total;
  }

  // log(e^a + e^b), but 0 where both are empty, so that subtracting it keeps them so.
  static float log_add(float a, float b) {
    const float peak = std::max(a, b);
    return peak == kNever ? 0.0f : peak + std::log1p(std::exp(std::min(a, b) - peak));
  }

  Value x_;
  int vocabulary_, candidates_;
  Format format_;
  int screened_;  // tokens below this have a screen
  bool needs_mass_;
  MatrixInput input_;
  Matrix matrix_;
  std::optional<Matrix> screen_;
  const float* screen_errors_ = nullptr;  // per token: the RMS error of its 4-bit weights
  Value requests_, sampling_, bias_tokens_, bias_values_, ids_, logprobs_, summary_;
};

}  // namespace

std::unique_ptr<Op> make_top_tokens(NodeReader& node) { return std::make_unique<TopTokens>(node); }

}  // namespace wakeful
