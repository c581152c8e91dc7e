// Ops that look up, move or normalise whole rows.
#include <algorithm>
#include <cstring>

#include "ops/op.h"

namespace wakeful {
namespace {

// Exact for every finite half, subnormals included.
float from_half(uint16_t half) {
  const uint32_t bits = uint32_t(half & 0x8000) << 16 | uint32_t(half & 0x7FFF) << 13;
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value * 0x1p112f;
}

class Embed : public Op {
 public:
  explicit Embed(NodeReader& node)
      : tokens_(node.ints()),
        out_(node.float_output(tokens_.axis)),
        given_(node.optional_floats(out_.axis, out_.width)) {
    axis = out_.axis;
    entries_ = node.integer(1, kMaxExtent);
    const size_t size = size_t(entries_) * out_.width;
    if (node.integer(0, 1)) {
      halves_ = node.weight<uint16_t>(size);
    } else {
      floats_ = node.weight<float>(size);
    }
  }

  void check(const Frame& frame) const override {
    frame.require_within(tokens_, given_ ? -1 : 0, entries_, "a token id is out of range");
  }

  void run(const Call& call) const override {
    for (int r = 0; r < call.rows; ++r) {
      const int32_t token = *call.row<int32_t>(tokens_, r);
      const size_t at = size_t(token) * out_.width;
      if (token < 0) {
        std::copy_n(call.row(given_, r), out_.width, call.row(out_, r));
      } else if (halves_) {
        std::transform(halves_ + at, halves_ + at + out_.width, call.row(out_, r), from_half);
      } else {
        std::copy_n(floats_ + at, out_.width, call.row(out_, r));
      }
    }
  }

 private:
  Value tokens_, out_, given_;
  int entries_;
  const uint16_t* halves_ = nullptr;
  const float* floats_ = nullptr;
};

class AddPositions : public Op {
 public:
  explicit AddPositions(NodeReader& node)
      : x_(node.floats()),
        positions_(node.ints(x_.axis)),
        out_(node.float_output(x_.axis, x_.width)),
        entries_(node.integer(1, kMaxExtent)),
        table_(node.weight<float>(size_t(entries_) * x_.width)) {
    axis = x_.axis;
  }

  void check(const Frame& frame) const override {
    frame.require_within(positions_, 0, entries_, "a position is out of range");
  }

  void run(const Call& call) const override {
    for (int r = 0; r < call.rows; ++r) {
      const float* entry = table_ + size_t(*call.row<int32_t>(positions_, r)) * x_.width;
      std::transform(entry, entry + x_.width, call.row(x_, r), call.row(out_, r),
                     std::plus<float>());
    }
  }

 private:
  Value x_, positions_, out_;
  int entries_;
  const float* table_;
};

class TakeRows : public Op {
 public:
  explicit TakeRows(NodeReader& node) {
    gathered = node.floats();
    indices_ = node.ints();
    out_ = node.float_output(indices_.axis, gathered.width);
    axis = out_.axis;
  }

  void check(const Frame& frame) const override {
    frame.require_within(indices_, 0, frame.rows(gathered), "a row index is out of range");
  }

  void run(const Call& call) const override {
    for (int r = 0; r < call.rows; ++r) {
      const size_t at = size_t(*call.row<int32_t>(indices_, r)) * out_.width;
      std::copy_n(call.frame.data<float>(gathered) + at, out_.width, call.row(out_, r));
    }
  }

 private:
  Value indices_, out_;
};

// Lays a convolution's taps side by side, so that a linear op can finish it.
class Unfold : public Op {
 public:
  explicit Unfold(NodeReader& node) {
    gathered = node.floats();
    taps_ = node.integer(1, kMaxExtent / gathered.width);
    stride_ = node.integer(1, kMaxExtent);
    padding_ = node.integer(0, kMaxExtent);
    out_ = node.float_output(NodeReader::kAny, taps_ * gathered.width);
    axis = out_.axis;
  }

  void run(const Call& call) const override {
    const int width = gathered.width;
    for (int r = 0; r < call.rows; ++r) {
      for (int tap = 0; tap < taps_; ++tap) {
        const int64_t source = int64_t(call.first_row + r) * stride_ + tap - padding_;
        float* out = call.row(out_, r) + tap * width;
        if (source >= 0 && source < call.frame.rows(gathered)) {
          std::copy_n(call.frame.data<float>(gathered) + source * width, width, out);
        } else {
          std::fill_n(out, width, 0.0f);
        }
      }
    }
  }

 private:
  Value out_;
  int taps_, stride_, padding_;
};

class LayerNorm : public Op {
 public:
  explicit LayerNorm(NodeReader& node)
      : x_(node.floats()),
        out_(node.float_output(x_.axis, x_.width)),
        epsilon_(node.real()),
        weight_(node.weight<float>(x_.width)),
        bias_(node.weight<float>(x_.width)) {
    axis = x_.axis;
  }

  void run(const Call& call) const override {
    call.for_rows([&](int r) {
      call.kernels.layer_norm(call.row(x_, r), x_.width, weight_, bias_, epsilon_,
                              call.row(out_, r));
    });
  }

 private:
  Value x_, out_;
  float epsilon_;
  const float *weight_, *bias_;
};

class Peaks : public Op {
 public:
  explicit Peaks(NodeReader& node)
      : x_(node.floats()), out_(node.int_output(x_.axis, node.integer(1, x_.width))) {
    require(x_.width % out_.width == 0, "the groups must fill the row");
    axis = x_.axis;
  }

  void run(const Call& call) const override {
    const int length = x_.width / out_.width;
    for (size_t group = 0; group < size_t(call.rows) * out_.width; ++group) {
      const float* x = call.row(x_) + group * length;
      int best = 0;
      float peak = x[0];
      for (int i = 1; i < length; ++i) {
        if (x[i] > peak) peak = x[best = i];
      }
      call.row<int32_t>(out_)[group] = best;
    }
  }

 private:
  Value x_, out_;
};

// Normalises each run of `group` channels by itself.
class RmsNorm : public Op {
 public:
  explicit RmsNorm(NodeReader& node)
      : x_(node.floats()),
        out_(node.float_output(x_.axis, x_.width)),
        group_(node.integer(1, x_.width)),
        epsilon_(node.real()),
        weight_(node.weight<float>(group_)) {
    require(x_.width % group_ == 0, "the groups must fill the row");
    axis = x_.axis;
  }

  void run(const Call& call) const override {
    for (size_t at = 0; at < size_t(call.rows) * x_.width; at += group_)
      call.kernels.rms_norm(call.row(x_) + at, group_, weight_, epsilon_, call.row(out_) + at);
  }

 private:
  Value x_, out_;
  int group_;
  float epsilon_;
  const float* weight_;
};

class Rope : public Op {
 public:
  explicit Rope(NodeReader& node)
      : x_(node.floats()),
        turns_(node.floats(x_.axis)),
        out_(node.float_output(x_.axis, x_.width)) {
    require(turns_.width % 2 == 0 && x_.width % turns_.width == 0, "heads must be whole and even");
    axis = x_.axis;
  }

  void run(const Call& call) const override {
    for (int r = 0; r < call.rows; ++r) {
      for (int at = 0; at < x_.width; at += turns_.width) {
        call.kernels.rope(call.row(x_, r) + at, turns_.width / 2, call.row(turns_, r),
                          call.row(out_, r) + at);
      }
    }
  }

 private:
  Value x_, turns_, out_;
};

class Magnitude : public Op {
 public:
  explicit Magnitude(NodeReader& node)
      : out_(node.float_output()),
        x_(node.floats(out_.axis, 2 * out_.width)),
        squared_(node.integer(0, 1)) {
    axis = x_.axis;
  }

  void run(const Call& call) const override {
    for (int r = 0; r < call.rows; ++r)
      call.kernels.magnitude(call.row(x_, r), out_.width, squared_, call.row(out_, r));
  }

 private:
  Value out_, x_;
  bool squared_;
};

}  // namespace

std::unique_ptr<Op> make_embed(NodeReader& node) { return std::make_unique<Embed>(node); }
std::unique_ptr<Op> make_add_positions(NodeReader& node) {
  return std::make_unique<AddPositions>(node);
}
std::unique_ptr<Op> make_take_rows(NodeReader& node) { return std::make_unique<TakeRows>(node); }
std::unique_ptr<Op> make_unfold(NodeReader& node) { return std::make_unique<Unfold>(node); }
std::unique_ptr<Op> make_layer_norm(NodeReader& node) { return std::make_unique<LayerNorm>(node); }
std::unique_ptr<Op> make_rms_norm(NodeReader& node) { return std::make_unique<RmsNorm>(node); }
std::unique_ptr<Op> make_peaks(NodeReader& node) { return std::make_unique<Peaks>(node); }
std::unique_ptr<Op> make_rope(NodeReader& node) { return std::make_unique<Rope>(node); }
std::unique_ptr<Op> make_magnitude(NodeReader& node) { return std::make_unique<Magnitude>(node); }

}  // namespace wakeful
