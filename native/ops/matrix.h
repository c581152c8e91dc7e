// A packed weight matrix, and rows made ready to be multiplied by it.
#pragma once

#include <algorithm>

#include "ops/op.h"

namespace wakeful {

enum class Format : int { kF32, kInt8, kInt4, kInt7 };

// Rows as a product reads them: the floats themselves, or quantised records.
struct Operand {
  const uint8_t* rows;
  size_t row_bytes;
  int count;

  Operand only(int row) const { return {rows + row * row_bytes, row_bytes, 1}; }
};

// What the matrices that read the same input share.
class MatrixInput {
 public:
  MatrixInput(NodeReader& node, int width, bool quantized)
      : width_(width),
        depth_(quantized ? round_up(width, kGroup) : width),
        scales_(quantized ? node.weight<float>(depth_) : nullptr) {}

  int depth() const { return depth_; }

  // The result lives in `arena`, unless the format is f32.
  Operand prepare(const Call& call, const float* x, int rows, Format format, Arena& arena) const {
    if (format == Format::kF32)
      return {reinterpret_cast<const uint8_t*>(x), width_ * sizeof(float), rows};
    constexpr int kFewRows = 4;
    const size_t row_bytes = (record_bytes(depth_) + 63) / 64 * 64;
    const int offset = format == Format::kInt4 ? kInt4Limit : kInt8Limit;
    const auto quantize =
        format == Format::kInt7 ? call.kernels.quantize_row_i7 : call.kernels.quantize_row;
    uint8_t* records = arena.reserve<uint8_t>(rows * row_bytes);
    call.share(rows, kFewRows, [&](int r, Worker& worker) {
      quantize(x + size_t(r) * width_, width_, depth_, scales_, offset,
               worker.own[0].reserve<float>(depth_), records + r * row_bytes);
    });
    return {records, row_bytes, rows};
  }

 private:
  int width_, depth_;
  const float* scales_;
};

class Matrix {
 public:
  Matrix(NodeReader& node, Format format, int depth, int columns) : format_(format), depth_(depth) {
    const size_t padded = round_up(columns, kStrip), values = padded * depth;
    const size_t group_scales = padded / kPanel * round_up(depth / kGroup * kPanel, 64);
    matrix_ = node.weight<uint8_t>(format == Format::kF32    ? 4 * values
                                   : format == Format::kInt4 ? group_scales + values / 2
                                                             : values);
    scales_ = format == Format::kF32 ? nullptr : node.weight<float>(padded);
    column_terms_ = format == Format::kInt7 ? node.weight<int32_t>(padded) : nullptr;
    bias_ = node.weight<float>(padded);
  }

  void multiply(const Kernels& kernels, const Operand& x, int begin, int end, float* out,
                size_t out_stride, Activation activation = Activation::kNone,
                const float* residual = nullptr) const {
    const auto kernel = format_ == Format::kF32    ? kernels.multiply_f32
                        : format_ == Format::kInt8 ? kernels.multiply_i8
                        : format_ == Format::kInt7 ? kernels.multiply_i7
                                                   : kernels.multiply_i4;
    kernel({x.rows, x.row_bytes, x.count, depth_, matrix_, scales_, bias_, column_terms_,
            activation, residual, out, out_stride, begin, end});
  }

 private:
  Format format_;
  int depth_;
  const void* matrix_;
  const float *scales_, *bias_;
  const int32_t* column_terms_;
};

// Calls function(begin, end) on shares of the columns [0, columns), across the call's threads.
// Shares begin on a tile's edge, and are long because the kernels prefetch along them.
template <class Function>
void split_columns(const Call& call, Format format, int columns, const Function& function) {
  const int unit = format == Format::kF32 ? kStrip : call.kernels.tile_columns;
  const int units = ceil_div(columns, unit), threads = call.threads();
  const int wanted = threads == 1 ? 1 : threads * (columns >= 1024 * threads ? 4 : 1);
  const int tasks = std::min(wanted, units);
  const auto edge = [&](int task) {
    return std::min(columns, part_start(units, tasks, task) * unit);
  };
  call.parallel(tasks, [&](int task, Worker&) { function(edge(task), edge(task + 1)); });
}

}  // namespace wakeful
