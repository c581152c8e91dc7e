// Attention, within a step and over a cache.
#include <algorithm>
#include <cstring>

#include "ops/heads.h"

namespace wakeful {
namespace {

constexpr int kMaxLayers = 1024;

CacheHead head_layout(int head_size, int entry_bytes) {
  require(entry_bytes != 3, "a cache entry takes 1, 2 or 4 bytes");
  const int padded = round_up(head_size, 64);
  const size_t key_bytes = 2 * padded * entry_bytes + 3 * sizeof(float);
  return {nullptr, kKeyBlock * key_bytes, head_size, padded, entry_bytes};
}

float* query_workspace(Worker& worker, const CacheHead& head) {
  return worker.own[0].reserve<float>(2 * kMaxQueries * head.padded_size);
}

// One layer of a cache, which is laid out as [slot][layer][head][block].
class CacheLayer {
 public:
  explicit CacheLayer(NodeReader& node) : cache_(node.cache()) {
    layers_ = node.integer(1, kMaxLayers);
    heads = node.integer(1, kMaxHeads);
    head_size = node.integer(1, kMaxHeadSize);
    capacity = node.integer(1, kMaxExtent);
    layout_ = head_layout(head_size, node.integer(1, 4));
    layer_ = node.integer(0, layers_ - 1);
    head_bytes_ = ceil_div(capacity, kKeyBlock) * layout_.block_bytes;
  }

  void check_slots(const Frame& frame, Value slots) const {
    const size_t count = frame.values[cache_.id].size / (head_bytes_ * heads * layers_);
    frame.require_within(slots, 0, int(std::min<size_t>(count, kMaxExtent)),
                         "a cache slot is out of range");
  }

  void check_reads(const Frame& frame, Value slots, Value key_counts) const {
    check_slots(frame, slots);
    frame.require_within(key_counts, 1, capacity + 1, "a key count is out of range");
  }

  CacheHead head(const Frame& frame, int slot, int index) const {
    CacheHead found = layout_;
    found.blocks = frame.data<uint8_t>(cache_) +
                   ((size_t(slot) * layers_ + layer_) * heads + index) * head_bytes_;
    return found;
  }

  int heads, head_size, capacity;

 private:
  Value cache_;
  int layers_, layer_;
  CacheHead layout_;
  size_t head_bytes_;
};

class CacheWrite : public Op {
 public:
  explicit CacheWrite(NodeReader& node)
      : cache_(node),
        keys_(node.floats(NodeReader::kAny, cache_.heads * cache_.head_size)),
        values_(node.floats(keys_.axis, keys_.width)),
        slots_(node.ints(keys_.axis)),
        positions_(node.ints(keys_.axis)),
        bias_(node.optional_floats(keys_.axis, 1)) {
    axis = keys_.axis;
  }

  void check(const Frame& frame) const override {
    cache_.check_slots(frame, slots_);
    frame.require_within(positions_, 0, cache_.capacity, "a cache position is out of range");
  }

  void run(const Call& call) const override {
    call.parallel(cache_.heads, [&](int head, Worker&) {
      const int at = head * cache_.head_size;
      for (int r = 0; r < call.rows; ++r) {
        call.kernels.write_key(cache_.head(call.frame, *call.row<int32_t>(slots_, r), head),
                               *call.row<int32_t>(positions_, r), call.row(keys_, r) + at,
                               call.row(values_, r) + at, bias_ ? *call.row(bias_, r) : 0.0f);
      }
    });
  }

 private:
  CacheLayer cache_;
  Value keys_, values_, slots_, positions_, bias_;
};

// What the ops that read a cache share. Each of its heads serves a group of neighbouring query
// heads, whose queries are numbered by row and then by member of the group.
class CacheReader : public Op {
 public:
  explicit CacheReader(NodeReader& node)
      : cache_(node),
        group_(node.integer(1, kMaxHeads)),
        queries_(node.floats(NodeReader::kAny, cache_.heads * group_ * cache_.head_size)),
        slots_(node.ints(queries_.axis)),
        key_counts_(node.ints(queries_.axis)) {
    axis = queries_.axis;
    rowwise = false;
  }

  void check(const Frame& frame) const override {
    cache_.check_reads(frame, slots_, key_counts_);
    require(frame.rows(queries_) < INT32_MAX / (kMaxHeads * group_), "too many rows");
  }

 protected:
  using Kernel = decltype(Kernels::attend);

  // Neighbours with the same slot (a group, beams, a prompt, a draft) form a run, and share one
  // pass over its keys. `head_of(part)` is a head of the cache, and `out_of(part, row, member)`
  // the place for a query's result.
  template <class HeadOf, class OutOf>
  void read(const Call& call, Kernel kernel, int parts, HeadOf head_of, OutOf out_of) const {
    const int32_t* slots = call.row<int32_t>(slots_);
    const int count = call.rows * group_;
    int* starts = call.caller.shared[0].reserve<int>(count + 1);
    int runs = 0;
    for (int q = 0; q < count; ++q) {
      if (q == 0 || slots[q / group_] != slots[(q - 1) / group_] ||
          q - starts[runs - 1] == kMaxQueries)
        starts[runs++] = q;
    }
    starts[runs] = count;
    call.parallel(runs * parts, [&](int task, Worker& worker) {
      // A prompt's last rows have the most keys, so they go first.
      const int part = task / runs, run = runs - 1 - task % runs, first = starts[run];
      Query queries[kMaxQueries];
      for (int q = first; q < starts[run + 1]; ++q) {
        const int r = q / group_, at = (head_of(part) * group_ + q % group_) * cache_.head_size;
        queries[q - first] = {call.row(queries_, r) + at, out_of(part, r, q % group_),
                              *call.row<int32_t>(key_counts_, r)};
      }
      const CacheHead head = cache_.head(call.frame, slots[first / group_], head_of(part));
      kernel(head, queries, starts[run + 1] - first, query_workspace(worker, head));
    });
  }

  CacheLayer cache_;
  int group_;
  Value queries_, slots_, key_counts_;
};

class CachedAttention : public CacheReader {
 public:
  explicit CachedAttention(NodeReader& node)
      : CacheReader(node), out_(node.float_output(axis, queries_.width)) {}

  void run(const Call& call) const override {
    read(
        call, call.kernels.attend, cache_.heads, [](int part) { return part; },
        [&](int part, int r, int member) {
          return call.row(out_, r) + (part * group_ + member) * cache_.head_size;
        });
  }

 private:
  Value out_;
};

// The softmax weights of chosen heads, as [head][capacity] per row.
class AttentionWeights : public CacheReader {
 public:
  explicit AttentionWeights(NodeReader& node)
      : CacheReader(node),
        heads_(node.integer(1, std::min(kMaxHeads, kMaxExtent / cache_.capacity))) {
    require(group_ == 1, "grouped heads have no weights of their own");
    for (int& head : heads_) head = node.integer(0, cache_.heads - 1);
    out_ = node.float_output(axis, int(heads_.size()) * cache_.capacity);
  }

  void run(const Call& call) const override {
    read(
        call, call.kernels.attention_weights, int(heads_.size()),
        [&](int part) { return heads_[part]; },
        [&](int part, int r, int) {
          float* out = call.row(out_, r) + part * cache_.capacity;
          std::fill(out + *call.row<int32_t>(key_counts_, r), out + cache_.capacity, 0.0f);
          return out;
        });
  }

 private:
  std::vector<int> heads_;
  Value out_;
};

// Every row attends to every row of the step.
class Attention : public Op {
 public:
  explicit Attention(NodeReader& node)
      : heads_(node.integer(1, kMaxHeads)), head_size_(node.integer(1, kMaxHeadSize)) {
    queries_ = node.floats(NodeReader::kAny, heads_ * head_size_);
    axis = queries_.axis;
    keys_ = node.floats(axis, queries_.width);
    values_ = node.floats(axis, queries_.width);
    bias_ = node.optional_floats(axis, 1);
    out_ = node.float_output(axis, queries_.width);
    signs_ = node.integer(0, 1) ? node.weight<float>(round_up(head_size_, kGroup)) : nullptr;
    rowwise = false;
  }

  void run(const Call& call) const override { signs_ ? run_integer(call) : run_float(call); }

 private:
  // Calls function(head, first row, row count, worker) on each tile of queries.
  template <class Function>
  void for_query_tiles(const Call& call, int tile_rows, const Function& function) const {
    const int tiles = ceil_div(call.rows, tile_rows);
    call.parallel(heads_ * tiles, [&](int task, Worker& worker) {
      const int first = task % tiles * tile_rows;
      function(task / tiles, first, std::min(tile_rows, call.rows - first), worker);
    });
  }

  void run_float(const Call& call) const {
    const CacheHead layout = head_layout(head_size_, sizeof(float));
    const size_t head_bytes = ceil_div(call.rows, kKeyBlock) * layout.block_bytes;
    uint8_t* blocks = call.caller.shared[0].reserve<uint8_t>(heads_ * head_bytes);
    const auto head_at = [&](int index) {
      CacheHead head = layout;
      head.blocks = blocks + index * head_bytes;
      return head;
    };
    call.parallel(heads_, [&](int index, Worker&) {
      const CacheHead head = head_at(index);
      std::memset(head.blocks, 0, head_bytes);
      for (int r = 0; r < call.rows; ++r) {
        call.kernels.write_key(head, r, call.row(keys_, r) + index * head_size_,
                               call.row(values_, r) + index * head_size_,
                               bias_ ? *call.row(bias_, r) : 0.0f);
      }
    });
    for_query_tiles(call, kMaxQueries, [&](int index, int first, int count, Worker& worker) {
      const int at = index * head_size_;
      Query queries[kMaxQueries];
      for (int q = 0; q < count; ++q)
        queries[q] = {call.row(queries_, first + q) + at, call.row(out_, first + q) + at,
                      call.rows};
      call.kernels.attend(head_at(index), queries, count, query_workspace(worker, layout));
    });
  }

  void run_integer(const Call& call) const {
    const IntegerHeadLayout layout(call.rows, head_size_);
    const size_t size = layout.size, keys = layout.keys;
    uint8_t* memory = call.caller.shared[0].reserve<uint8_t>(heads_ * layout.bytes);
    const auto head_at = [&](int index) {
      return layout.at(memory + index * layout.bytes, out_.width, signs_);
    };
    call.parallel(heads_, [&](int index, Worker& worker) {
      const int at = index * head_size_;
      call.kernels.prepare_head(head_at(index), call.row(keys_) + at, call.row(values_) + at,
                                call.row(bias_), worker.own[0].reserve<float>(keys * size));
    });
    // A tile fetches the next one's queries, so a task has several where there are plenty.
    const int tiles = std::clamp(call.rows / kQueryTile * heads_ / (16 * call.threads()), 1, 4);
    for_query_tiles(call, tiles * kQueryTile, [&](int index, int first, int count, Worker& worker) {
      const int at = index * head_size_;
      call.kernels.attend_integer(head_at(index), call.row(queries_, first) + at, count,
                                  worker.own[0].reserve<float>(2 * kQueryTile * size),
                                  call.row(out_, first) + at);
    });
  }

  int heads_, head_size_;
  Value queries_, keys_, values_, bias_, out_;
  const float* signs_;
};

}  // namespace

std::unique_ptr<Op> make_attention(NodeReader& node) { return std::make_unique<Attention>(node); }
std::unique_ptr<Op> make_cache_write(NodeReader& node) {
  return std::make_unique<CacheWrite>(node);
}
std::unique_ptr<Op> make_cached_attention(NodeReader& node) {
  return std::make_unique<CachedAttention>(node);
}
std::unique_ptr<Op> make_attention_weights(NodeReader& node) {
  return std::make_unique<AttentionWeights>(node);
}

}  // namespace wakeful
