// What an op is: how it is described, checked and called.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/kernels.h"
#include "pool.h"

namespace wakeful {

// Bounds every count of rows or channels, so that no product of two can overflow.
constexpr int kMaxExtent = 1 << 22;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
constexpr int round_up(int a, int b) { return ceil_div(a, b) * b; }
// Where one of `parts` nearly equal parts of `count` things begins.
constexpr int part_start(int count, int parts, int part) {
  return int(int64_t(count) * part / parts);
}
// The size of a row that Kernels::quantize_row writes.
constexpr size_t record_bytes(int depth) { return size_t(depth) + 4 + 4 * size_t(depth / kGroup); }

struct Bytes {
  uint8_t* data = nullptr;
  size_t size = 0;
};

enum class Kind : int { kInternal, kFloatInput, kIntInput, kFloatOutput, kIntOutput, kCache };

// A value is [rows of its axis][width]. A cache is plain bytes, and has neither.
struct ValueSpec {
  Kind kind;
  int axis;
  int width;
};

struct NodeSpec {
  std::string op;
  std::vector<int> inputs, outputs;  // -1 stands for an optional value that is absent
  std::vector<double> attributes;
  std::vector<Bytes> weights;
};

struct Value {
  int id = -1;
  int axis = -1;
  int width = 0;
  explicit operator bool() const { return id >= 0; }
};

// Reads a NodeSpec in order, and refuses whatever an op does not expect.
class NodeReader {
 public:
  static constexpr int kAny = -1;

  NodeReader(const NodeSpec& node, const std::vector<ValueSpec>& values)
      : node_(node), values_(values) {}

  Value floats(int axis = kAny, int width = kAny);
  Value optional_floats(int axis, int width);
  Value ints(int axis = kAny, int width = 1);
  Value cache();
  Value float_output(int axis = kAny, int width = kAny);
  Value int_output(int axis, int width);
  bool has_outputs() const { return output_ < node_.outputs.size(); }
  int integer(int low, int high);
  float real();
  template <class T>
  const T* weight(size_t count) {
    return reinterpret_cast<const T*>(weight_bytes(count * sizeof(T)));
  }
  void finish() const;

 private:
  Value next(const std::vector<int>& ids, size_t& cursor, std::initializer_list<Kind> kinds,
             int axis, int width) const;
  const uint8_t* weight_bytes(size_t size);

  const NodeSpec& node_;
  const std::vector<ValueSpec>& values_;
  size_t input_ = 0, output_ = 0, attribute_ = 0, weight_ = 0;
};

// Aligned memory that only grows, so that a repeated step allocates nothing.
class Arena {
 public:
  template <class T>
  T* reserve(size_t count) {
    if (count * sizeof(T) > size_ || !data_) grow(count * sizeof(T));
    return reinterpret_cast<T*>(data_.get());
  }

 private:
  struct Release {
    void operator()(uint8_t* p) const { ::operator delete(p, std::align_val_t{64}); }
  };
  void grow(size_t size);

  std::unique_ptr<uint8_t, Release> data_;
  size_t size_ = 0;
};

// One worker's memory, and where it sees each value during a call.
struct alignas(64) Worker {
  std::array<Arena, 3> shared;  // for a call that this worker makes
  std::array<Arena, 2> own;     // for a task that this worker runs
  std::vector<Arena> locals;
  std::vector<uint8_t*> rows;  // per value: its first row in the call
  std::vector<double> seconds;
};

// One run of a program: each axis's row count, and each value's memory.
struct Frame {
  std::vector<int> axis_rows;
  std::vector<Bytes> values;

  int rows(Value value) const { return axis_rows[value.axis]; }
  template <class T>
  T* data(Value value) const {
    return value ? reinterpret_cast<T*>(values[value.id].data) : nullptr;
  }
  // Refuses an integer input with an entry outside [low, high).
  void require_within(Value value, int low, int high, const char* message) const;
};

// One op on a run of rows. With no pool, the call is itself a task and stays on its worker.
struct Call {
  const Frame& frame;
  const Kernels& kernels;
  int first_row;
  int rows;
  Pool* pool;
  Worker* workers;
  Worker& caller;

  template <class T = float>
  T* row(Value value, int index = 0) const {
    return value ? reinterpret_cast<T*>(caller.rows[value.id]) + size_t(index) * value.width
                 : nullptr;
  }
  int threads() const { return pool ? pool->threads() : 1; }

  template <class Function>
  void parallel(int count, const Function& function) const {
    if (pool)
      return pool->run(count, [&](int task, int worker) { function(task, workers[worker]); });
    for (int task = 0; task < count; ++task) function(task, caller);
  }

  // Calls function(index, worker) for each index below `count`. A thread takes one run of them, and
  // is not worth calling on for `few` or fewer.
  template <class Function>
  void share(int count, int few, const Function& function) const {
    const int tasks = std::min(threads(), ceil_div(count, few));
    parallel(tasks, [&](int task, Worker& worker) {
      const int end = part_start(count, tasks, task + 1);
      for (int index = part_start(count, tasks, task); index < end; ++index)
        function(index, worker);
    });
  }

  // Calls function(row) for each row.
  template <class Function>
  void for_rows(const Function& function) const {
    constexpr int kFewRows = 8;
    share(rows, kFewRows, [&](int row, Worker&) { function(row); });
  }
};

class Op {
 public:
  virtual ~Op() = default;

  // Refuses indices and sizes that would reach out of bounds. Runs before any op of the step.
  virtual void check(const Frame&) const {}
  virtual void run(const Call&) const = 0;

  // The axis that the op's work runs along. With no rows there, the op is skipped.
  int axis = -1;
  // Whether a row of the result needs only the same row of each input, `gathered` aside.
  bool rowwise = true;
  // An input that is read through the frame, at any row.
  Value gathered;
};

using OpFactory = std::unique_ptr<Op>(NodeReader&);
OpFactory make_embed, make_add_positions, make_take_rows, make_peaks, make_unfold, make_layer_norm,
    make_rms_norm, make_rope, make_magnitude, make_linear, make_gated_linear, make_short_conv,
    make_logits, make_lstm, make_attention, make_cache_write, make_cached_attention,
    make_attention_weights, make_top_tokens, make_quantize, make_static_linear, make_outlier_linear,
    make_join, make_narrow, make_depthwise_conv, make_relative_attention, make_transducer,
    make_operand, make_epilogue, make_draw, make_merge_rows, make_local_attention, make_line_conv,
    make_rectify, make_instance_norm, make_moments, make_bi_lstm;

std::unique_ptr<Op> make_op(const NodeSpec& node, const std::vector<ValueSpec>& values);

}  // namespace wakeful
