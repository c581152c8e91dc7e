// Greedy decoding of a token-and-duration transducer. The windows of a step move in lockstep, so
// that each pass over the weights serves them all.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/matrix.h"
#include "ops/windows.h"

namespace wakeful {
namespace {

constexpr int kMaxLayers = 8, kMaxDurations = 64, kMaxSymbols = 64, kMaxWidth = 1 << 14;

// A product with its own input scales, on rows that the op has gathered.
class Layer {
 public:
  Layer(NodeReader& node, Format format, int inputs, int outputs)
      : format_(format),
        outputs_(outputs),
        input_(node, inputs, format != Format::kF32),
        matrix_(node, format, input_.depth(), outputs) {}

  void apply(const Call& call, const float* x, int rows, float* out) const {
    const Operand operand = input_.prepare(call, x, rows, format_, call.caller.shared[0]);
    split_columns(call, format_, outputs_, [&](int begin, int end) {
      matrix_.multiply(call.kernels, operand, begin, end, out, outputs_);
    });
  }

 private:
  Format format_;
  int outputs_;
  MatrixInput input_;
  Matrix matrix_;
};

// Where one window's decoding stands.
struct Cursor {
  int row, end;
  int symbols;   // emitted on this row
  int token;     // still to be fed to the predictor, or -1
  int guide;     // the first that has been neither taken nor passed
  float* state;  // the prediction, then each layer's hidden row and cell
};

class Transducer : public Op {
 public:
  explicit Transducer(NodeReader& node)
      : x_(node.floats()),
        windows_(node.ints(x_.axis)),
        format_(Format(node.integer(0, 1))),
        tokens_(node.integer(1, kMaxExtent - kMaxDurations)),
        blank_(node.integer(0, tokens_ - 1)),
        max_symbols_(node.integer(1, kMaxSymbols)),
        bias_(node.floats(NodeReader::kAny, tokens_)),
        guides_(node.ints(NodeReader::kAny, 3)),
        bonuses_(node.floats(guides_.axis, 1)),
        out_tokens_(node.int_output(x_.axis, max_symbols_)),
        out_durations_(node.int_output(x_.axis, max_symbols_)),
        out_logprobs_(node.float_output(x_.axis, max_symbols_)) {
    axis = x_.axis;
    rowwise = false;
    const int width = x_.width, lstm_layers = node.integer(1, kMaxLayers);
    require(width <= kMaxWidth, "the predictor is too wide");
    durations_.resize(node.integer(1, kMaxDurations));
    for (int& duration : durations_) duration = node.integer(0, kMaxExtent);
    embedding_ = node.weight<float>(size_t(tokens_) * width);
    for (int layer = 0; layer < lstm_layers; ++layer)
      lstm_.emplace_back(node, format_, 2 * width, 4 * width);
    projector_ = std::make_unique<Layer>(node, format_, width, width);
    joint_ = std::make_unique<Layer>(node, format_, width, scores());
  }

  void check(const Frame& frame) const override {
    require(frame.rows(bias_) == 1, "a transducer takes one row of biases");
    for (int index = 0; index < frame.rows(guides_); ++index) {
      const int32_t token = frame.data<int32_t>(guides_)[3 * index + 2];
      require(token >= 0 && token < tokens_, "a token id is out of range");
    }
  }

  void run(const Call& call) const override {
    const size_t slots = size_t(call.rows) * max_symbols_, width = x_.width;
    std::fill_n(call.row<int32_t>(out_tokens_), slots, -1);
    std::fill_n(call.row<int32_t>(out_durations_), slots, 0);
    std::fill_n(call.row(out_logprobs_), slots, 0.0f);

    size_t count = 0;
    for_each_window(call.row<int32_t>(windows_), call.rows, [&](int, int) { ++count; });
    const size_t state_width = width * (1 + 2 * lstm_.size());
    const size_t out_width = std::max<size_t>(4 * width, scores());
    float* states =
        call.caller.shared[1].reserve<float>(count * (state_width + 2 * width + out_width));
    float* inputs = states + count * state_width;
    float* outputs = inputs + count * 2 * width;
    std::fill(states, inputs, 0.0f);
    Cursor* const cursors = call.caller.shared[2].reserve<Cursor>(count);
    Cursor* end = cursors;
    for_each_window(call.row<int32_t>(windows_), call.rows, [&](int first, int rows) {
      *end = {first, first + rows, 0, blank_, 0, states + (end - cursors) * state_width};
      ++end;
    });

    while (end > cursors) {
      Cursor* fed = std::partition(cursors, end, [](const Cursor& at) { return at.token >= 0; });
      if (fed > cursors) predict(call, cursors, int(fed - cursors), inputs, outputs);
      const int active = int(end - cursors);
      for (int w = 0; w < active; ++w) {
        const float* x = call.row(x_, cursors[w].row);
        std::transform(x, x + width, cursors[w].state, inputs + w * width,
                       [](float a, float b) { return std::max(a + b, 0.0f); });
      }
      joint_->apply(call, inputs, active, outputs);
      call.parallel(active, [&](int w, Worker& worker) {
        advance(call, worker, cursors[w], outputs + size_t(w) * scores());
      });
      end = std::partition(cursors, end, [](const Cursor& at) { return at.row < at.end; });
    }
  }

 private:
  int scores() const { return tokens_ + int(durations_.size()); }

  // Feeds each cursor's token through the LSTM layers, and keeps the new prediction.
  void predict(const Call& call, Cursor* cursors, int count, float* inputs, float* outputs) const {
    const size_t width = x_.width;
    const auto hidden = [&](int w, size_t layer) {
      return cursors[w].state + (1 + 2 * layer) * width;
    };
    for (size_t layer = 0; layer < lstm_.size(); ++layer) {
      for (int w = 0; w < count; ++w) {
        const float* below = layer ? hidden(w, layer - 1) : embedding_ + cursors[w].token * width;
        std::copy_n(below, width, inputs + 2 * w * width);
        std::copy_n(hidden(w, layer), width, inputs + (2 * w + 1) * width);
      }
      lstm_[layer].apply(call, inputs, count, outputs);
      for (int w = 0; w < count; ++w)
        call.kernels.lstm_cell(outputs + 4 * w * width, x_.width, hidden(w, layer),
                               hidden(w, layer) + width);
    }
    for (int w = 0; w < count; ++w)
      std::copy_n(hidden(w, lstm_.size() - 1), width, inputs + w * width);
    projector_->apply(call, inputs, count, outputs);
    for (int w = 0; w < count; ++w) {
      std::copy_n(outputs + w * width, width, cursors[w].state);
      cursors[w].token = -1;
    }
  }

  // The first of the tokens whose score is the largest once the bias is added.
  int best_token(const Call& call, Worker& worker, const float* logits, const float* bias) const {
    const int panels = ceil_div(tokens_, kPanel);
    float* maxima = worker.own[0].reserve<float>(panels);
    call.kernels.panel_maxima(logits, bias, 1.0f, tokens_, maxima);
    const int first = int(std::max_element(maxima, maxima + panels) - maxima) * kPanel;
    const auto score = [&](int token) { return logits[token] + (bias ? bias[token] : 0.0f); };
    int best = first;
    for (int token = first + 1; token < std::min(first + kPanel, tokens_); ++token) {
      if (score(token) > score(best)) best = token;
    }
    return best;
  }

  void advance(const Call& call, Worker& worker, Cursor& at, const float* logits) const {
    const float* bias = call.frame.data<float>(bias_);
    int token = best_token(call, worker, logits, bias);
    const int32_t* guides = call.frame.data<int32_t>(guides_);
    const int guide_count = call.frame.rows(guides_);
    while (at.guide < guide_count && guides[3 * at.guide + 1] <= at.row) ++at.guide;
    if (at.guide < guide_count && guides[3 * at.guide] <= at.row) {
      const int wanted = guides[3 * at.guide + 2];
      const float bonus = call.frame.data<float>(bonuses_)[at.guide];
      if (logits[wanted] + bonus > logits[token] + bias[token]) token = wanted;
      if (token == wanted) ++at.guide;
    }
    int duration =
        durations_[std::max_element(logits + tokens_, logits + scores()) - (logits + tokens_)];
    if (token != blank_) {
      const float peak = logits[best_token(call, worker, logits, nullptr)];
      const float total = call.kernels.sum_exp(logits, tokens_, peak, 1.0f);
      call.row<int32_t>(out_tokens_, at.row)[at.symbols] = at.token = token;
      call.row<int32_t>(out_durations_, at.row)[at.symbols] = duration;
      call.row(out_logprobs_, at.row)[at.symbols++] = logits[token] - peak - std::log(total);
    }
    if (token == blank_ || at.symbols == max_symbols_) duration = std::max(duration, 1);
    if (duration) at.symbols = 0;
    at.row += duration;
  }

  Value x_, windows_;
  Format format_;
  int tokens_, blank_, max_symbols_;
  Value bias_, guides_, bonuses_, out_tokens_, out_durations_, out_logprobs_;
  std::vector<int> durations_;
  const float* embedding_;
  std::vector<Layer> lstm_;
  std::unique_ptr<Layer> projector_, joint_;
};

}  // namespace

std::unique_ptr<Op> make_transducer(NodeReader& node) { return std::make_unique<Transducer>(node); }

}  // namespace wakeful
