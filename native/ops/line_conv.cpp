// A convolution along a line that is made of the rows which the step names. -1 is padding.
#include "ops/op.h"

namespace wakeful {
namespace {

// In int16, a line has one scale, so a row's bits depend only on the rows that it reads.
class LineConv : public Op {
 public:
  explicit LineConv(NodeReader& node) : x_(node.floats()) {
    const int named_rows = node.integer(0, kMaxExtent / x_.width);
    if (named_rows) gathered = x_, sources_ = node.ints(NodeReader::kAny, named_rows);
    taps_ = std::max(1, named_rows);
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
    pitch_ = round_up(length + depth % 2, kGroup);
    const size_t padded = round_up(columns_, kPanel);
    matrix_ = node.weight<uint8_t>(padded * steps_ * 4);
    scales_ = node.weight<float>(padded);
    bias_ = node.weight<float>(padded);
  }

  void check(const Frame& frame) const override {
    if (sources_) frame.require_within(sources_, -1, frame.rows(x_), "a row index is out of range");
  }

  void run(const Call& call) const override {
    const int lines = std::min(ceil_div(kPatchesAtOnce, positions_), call.rows);
    call.share(ceil_div(call.rows, lines), 1, [&](int batch, Worker& worker) {
      convolve(call, batch * lines, std::min(lines, call.rows - batch * lines), worker);
    });
  }

 private:
  static constexpr int kPatchesAtOnce = 30;  // few enough to stay in the first-level cache

  bool pools() const { return ending_ >= Ending::kLargest; }

  void fill_line(const Call& call, int row, const float* zeros, float* line) const {
    const int run_width = x_.width / runs_;
    std::fill_n(line, padding_, 0.0f);
    for (int tap = 0; tap < taps_; ++tap) {
      const int32_t source = sources_ ? call.row<int32_t>(sources_, row)[tap] : 0;
      const float* values = !sources_    ? call.row(x_, row)
                            : source < 0 ? zeros
                                         : call.frame.data<float>(x_) + size_t(source) * x_.width;
      call.kernels.interleave(values, runs_, run_width, size_t(taps_) * run_width,
                              line + padding_ + tap * run_width);
    }
    std::fill(line + padding_ + taps_ * x_.width, line + pitch_, 0.0f);
  }

  void convolve(const Call& call, int first, int lines, Worker& worker) const {
    const size_t count = size_t(lines) * positions_, value_bytes = is_paired_ ? 2 : 4;
    const size_t line_floats = pitch_ * value_bytes / 4;
    float* spare =
        worker.own[0].reserve<float>(pitch_ + lines * line_floats + count * columns_ + x_.width);
    float *staged = spare + pitch_, *unpooled = staged + lines * line_floats;
    float* zeros = unpooled + count * columns_;
    if (sources_) {
      const int32_t* named = call.row<int32_t>(sources_, first);
      if (std::count(named, named + size_t(lines) * taps_, -1)) std::fill_n(zeros, x_.width, 0.0f);
    }
    Patch* patches = worker.own[1].reserve<Patch>(count);
    for (int r = 0; r < lines; ++r) {
      float* line = staged + r * line_floats;
      fill_line(call, first + r, zeros, is_paired_ ? spare : line);
      const float scale =
          is_paired_ ? call.kernels.round_line(spare, pitch_, reinterpret_cast<int16_t*>(line)) : 1;
      for (size_t at = 0; at < size_t(positions_); ++at) {
        patches[size_t(r) * positions_ + at] = {
            reinterpret_cast<const uint8_t*>(line) + at * stride_ * value_bytes, scale};
      }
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
  int taps_, runs_, padding_, stride_, positions_, columns_, steps_, pitch_;
  Ending ending_;
  bool is_paired_;
  const uint8_t* matrix_;
  const float *scales_, *bias_;
};

}  // namespace

std::unique_ptr<Op> make_line_conv(NodeReader& node) { return std::make_unique<LineConv>(node); }

}  // namespace wakeful
