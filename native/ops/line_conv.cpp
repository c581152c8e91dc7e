// A convolution along a line that is made of the rows which the step names. -1 is padding.
#include "ops/op.h"

namespace wakeful {
namespace {

// In int16, a line has one scale, so a row's bits depend only on the rows that it reads.
class LineConv : public Op {
 public:
  explicit LineConv(NodeReader& node) : x_(node.floats()) {
    const int named_rows = node.integer(0, kMaxTaps);
    if (named_rows) gathered = x_, sources_ = node.ints(NodeReader::kAny, named_rows);
    taps_ = std::max(1, named_rows);
    zeros_.resize(named_rows ? x_.width : 0);
    axis = named_rows ? sources_.axis : x_.axis;
    runs_ = node.integer(1, x_.width);
    require(x_.width % runs_ == 0, "a row is not made of equal runs");
    padding_ = node.integer(0, kMaxExtent);
    stride_ = node.integer(1, kMaxExtent);
    positions_ = node.integer(1, kMaxExtent);
    const int depth = node.integer(1, kMaxExtent), length = taps_ * x_.width + 2 * padding_;
    require(int64_t(positions_ - 1) * stride_ + depth <= length, "a filter reaches past its line");
    columns_ = node.integer(1, kMaxExtent / positions_);
    ending_ = Ending(node.integer(0, int(Ending::kLargestMagnitude)));
    is_paired_ = node.integer(0, 1);
    out_ = node.float_output(axis, pools() ? columns_ : positions_ * columns_);
    other_ = node.optional_floats(axis, out_.width);
    require(other_ ? !pools() : ending_ != Ending::kGate, "the ending does not suit the inputs");
    steps_ = is_paired_ ? ceil_div(depth, 2) : depth;
    const size_t padded = round_up(columns_, kPanel);
    matrix_ = node.weight<uint8_t>(padded * steps_ * 4);
    scales_ = node.weight<float>(padded);
    bias_ = node.weight<float>(padded);
  }

  void check(const Frame& frame) const override {
    if (sources_) frame.require_within(sources_, -1, frame.rows(x_), "a row index is out of range");
  }

  void run(const Call& call) const override {
    const int lines =
        std::clamp(kPatchesAtOnce / positions_, 1, ceil_div(call.rows, call.threads()));
    call.share(ceil_div(call.rows, lines), 1, [&](int batch, Worker& worker) {
      convolve(call, batch * lines, std::min(lines, call.rows - batch * lines), worker);
    });
  }

 private:
  static constexpr int kMaxTaps = 64;
  static constexpr int kPatchesAtOnce = 48;

  bool pools() const { return ending_ >= Ending::kLargest; }

  const float* source(const Call& call, int row, int tap) const {
    if (!sources_) return call.row(x_, row);
    const int32_t named = call.row<int32_t>(sources_, row)[tap];
    return named < 0 ? zeros_.data() : call.frame.data<float>(x_) + size_t(named) * x_.width;
  }

  void convolve(const Call& call, int first, int lines, Worker& worker) const {
    const size_t count = size_t(lines) * positions_, value_bytes = is_paired_ ? 2 : 4;
    const size_t padding = padding_ * value_bytes, end = padding + taps_ * value_bytes * x_.width;
    // A pair may reach one value past a line, where its weight is zero. An odd number of cache
    // lines spreads the lines over the cache's sets.
    const size_t pitch = (((end + padding) / 64 + 1) | 1) * 64;
    uint8_t* staged = worker.own[0].reserve<uint8_t>(lines * pitch + count * columns_ * 4);
    float* unpooled = reinterpret_cast<float*>(staged + lines * pitch);
    Patch* patches = worker.own[1].reserve<Patch>(count);
    const auto lay_line = is_paired_ ? call.kernels.lay_line_i16 : call.kernels.lay_line_f32;
    for (int r = 0; r < lines; ++r) {
      const float* rows[kMaxTaps];
      for (int tap = 0; tap < taps_; ++tap) rows[tap] = source(call, first + r, tap);
      uint8_t* line = staged + r * pitch;
      if (padding) std::fill_n(line, padding, 0), std::fill_n(line + end, padding, 0);
      const float scale = lay_line({rows, taps_, runs_, x_.width / runs_}, line + padding);
      for (size_t at = 0; at < size_t(positions_); ++at)
        patches[size_t(r) * positions_ + at] = {line + at * stride_ * value_bytes, scale};
    }
    const auto multiply =
        is_paired_ ? call.kernels.multiply_patches_i16 : call.kernels.multiply_patches_f32;
    multiply({patches, int(count), steps_, matrix_, scales_, bias_, columns_, ending_,
              call.row(other_, first), pools() ? unpooled : call.row(out_, first)});
    for (int r = 0; pools() && r < lines; ++r) {
      call.kernels.largest(unpooled + size_t(r) * positions_ * columns_, positions_, columns_,
                           ending_ == Ending::kLargestMagnitude, call.row(out_, first + r));
    }
  }

  Value x_, sources_, other_, out_;
  int taps_, runs_, padding_, stride_, positions_, columns_, steps_;
  Ending ending_;
  bool is_paired_;
  const uint8_t* matrix_;
  const float *scales_, *bias_;
  std::vector<float> zeros_;
};

}  // namespace

std::unique_ptr<Op> make_line_conv(NodeReader& node) { return std::make_unique<LineConv>(node); }

}  // namespace wakeful
