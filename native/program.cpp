#include "program.h"

#include <algorithm>
#include <chrono>
#include <cstring>

namespace wakeful {
namespace {

constexpr int kMaxAxes = 64;
// Keeps the time between two polls short on the largest models.
constexpr size_t kMaxStageWeightBytes = 24 << 20;

template <class T>
void grow_to(std::vector<T>& items, size_t size) {
  if (items.size() < size) items.resize(size);
}

}  // namespace

Program::Program(const Kernels& kernels, std::vector<ValueSpec> values,
                 const std::vector<NodeSpec>& nodes)
    : kernels_(kernels), values_(std::move(values)), homes_(values_.size()) {
  std::vector<bool> ready;
  for (const ValueSpec& value : values_) {
    require(value.kind >= Kind::kInternal && value.kind <= Kind::kCache, "no such kind of value");
    require(value.axis >= 0 && value.axis < kMaxAxes, "an axis is out of range");
    require(value.width >= 1 && value.width <= kMaxExtent, "a width is out of range");
    axes_ = std::max(axes_, value.axis + 1);
    ready.push_back(value.kind == Kind::kFloatInput || value.kind == Kind::kIntInput ||
                    value.kind == Kind::kCache);
  }
  for (const NodeSpec& node : nodes) {
    ops_.push_back(make_op(node, values_));
    for (int id : node.inputs) require(id < 0 || ready[id], "a value is read before it is made");
    for (int id : node.outputs) {
      require(!ready[id], "a value is made twice");
      ready[id] = true;
    }
  }
  require(std::count(ready.begin(), ready.end(), false) == 0, "a value is never made");
  cut_stages(nodes);
  assign_homes(nodes);
}

void Program::cut_stages(const std::vector<NodeSpec>& nodes) {
  std::vector<int> maker(values_.size(), -1);
  size_t weight_bytes = 0;
  for (int index = 0; index < int(ops_.size()); ++index) {
    const Op& op = *ops_[index];
    const bool joins = index > 0 && op.rowwise && ops_[index - 1]->rowwise &&
                       op.axis == ops_[index - 1]->axis &&
                       !(op.gathered && maker[op.gathered.id] >= stages_.back().first_op) &&
                       weight_bytes < kMaxStageWeightBytes;
    if (!joins) {
      stages_.push_back({index, index, {}});
      weight_bytes = 0;
    }
    Stage& stage = stages_.back();
    stage.end_op = index + 1;
    for (const Bytes& weight : nodes[index].weights) weight_bytes += weight.size;
    for (int id : nodes[index].inputs) {
      if (id >= 0) stage.values.push_back(id);
    }
    for (int id : nodes[index].outputs) {
      stage.values.push_back(id);
      maker[id] = index;
    }
  }
}

// Values whose lives do not overlap share an arena. One worker may be at a stage's last op while
// another is at its first, so a value that they share lives from stage's start to stage's end.
void Program::assign_homes(const std::vector<NodeSpec>& nodes) {
  std::vector<int> last_use(values_.size(), -1);
  std::vector<const Stage*> stage_of(ops_.size());
  for (const Stage& stage : stages_) {
    for (int index = stage.first_op; index < stage.end_op; ++index) {
      stage_of[index] = &stage;
      for (int id : nodes[index].outputs) last_use[id] = index;
      for (int id : nodes[index].inputs) {
        if (id >= 0) last_use[id] = index;
      }
    }
  }
  std::vector<int> busy_until[2];
  for (int index = 0; index < int(ops_.size()); ++index) {
    for (int id : nodes[index].outputs) {
      if (values_[id].kind != Kind::kInternal) continue;
      Home& home = homes_[id];
      home.local = ops_[index]->rowwise && stage_of[last_use[id]] == stage_of[index];
      const int birth = home.local ? index : stage_of[index]->first_op;
      std::vector<int>& arenas = busy_until[home.local];
      home.arena =
          int(std::find_if(arenas.begin(), arenas.end(), [&](int until) { return until < birth; }) -
              arenas.begin());
      grow_to(arenas, home.arena + 1);
      arenas[home.arena] = home.local ? last_use[id] : stage_of[last_use[id]]->end_op - 1;
    }
  }
}

void Program::bind(Scratch& scratch, const std::vector<int>& axis_rows,
                   const std::vector<Bytes>& buffers) const {
  require(int(axis_rows.size()) == axes_, "one row count per axis is needed");
  for (int rows : axis_rows)
    require(rows >= 0 && rows <= kMaxExtent, "a row count is out of range");
  Frame& frame = scratch.frame;
  frame.axis_rows = axis_rows;
  frame.values.assign(values_.size(), {});
  grow_to(scratch.values, values_.size());
  grow_to(scratch.indices, buffers.size());
  size_t next = 0;
  for (size_t id = 0; id < values_.size(); ++id) {
    const ValueSpec& value = values_[id];
    const size_t size = size_t(axis_rows[value.axis]) * value.width * 4;
    if (value.kind == Kind::kInternal) {
      if (!homes_[id].local) scratch.values[homes_[id].arena].reserve<uint8_t>(size);
      continue;
    }
    require(next < buffers.size(), "a buffer is missing");
    Bytes bytes = buffers[next];
    require(value.kind == Kind::kCache || bytes.size == size, "a buffer has the wrong size");
    require(reinterpret_cast<uintptr_t>(bytes.data) % 4 == 0, "a buffer is misaligned");
    if (value.kind == Kind::kIntInput) {
      // A private copy, so that no other thread can change an index after it has been checked.
      bytes.data = scratch.indices[next].reserve<uint8_t>(size);
      if (size) std::memcpy(bytes.data, buffers[next].data, size);
    }
    frame.values[id] = bytes;
    ++next;
  }
  require(next == buffers.size(), "too many buffers");
  for (size_t id = 0; id < values_.size(); ++id) {
    if (homes_[id].arena >= 0 && !homes_[id].local)
      frame.values[id].data = scratch.values[homes_[id].arena].reserve<uint8_t>(0);
  }
}

void Program::run(Pool& pool, Scratch& scratch, const std::vector<int>& axis_rows,
                  const std::vector<Bytes>& buffers, const std::function<void()>& poll) const {
  require(!scratch.busy.exchange(true), "the scratch is in use by another step");
  const auto release = [](Scratch* used) { used->busy = false; };
  const std::unique_ptr<Scratch, decltype(release)> claim(&scratch, release);

  bind(scratch, axis_rows, buffers);
  for (const auto& op : ops_) op->check(scratch.frame);
  grow_to(scratch.workers, pool.threads());
  for (Worker& worker : scratch.workers) {
    grow_to(worker.rows, values_.size());
    grow_to(worker.locals, values_.size());
    worker.seconds.assign(ops_.size(), 0.0);
  }
  for (const Stage& stage : stages_) {
    run_stage(stage, pool, scratch);
    poll();
  }
  scratch.seconds.assign(ops_.size(), 0.0);
  for (const Worker& worker : scratch.workers) {
    for (size_t index = 0; index < ops_.size(); ++index)
      scratch.seconds[index] += worker.seconds[index];
  }
}

void Program::run_stage(const Stage& stage, Pool& pool, Scratch& scratch) const {
  const Op& first = *ops_[stage.first_op];
  const int rows = scratch.frame.axis_rows[first.axis], threads = pool.threads();
  Worker* workers = scratch.workers.data();
  if (rows == 0) return;
  if (!first.rowwise || rows < kernels_.block_rows / 2 * threads) {
    return run_rows(stage, {scratch.frame, kernels_, 0, rows, &pool, workers, workers[0]});
  }
  // An equal share of the rows for each worker, cut into blocks of whole tiles.
  const int blocks = ceil_div(rows, threads * kernels_.block_rows);
  pool.run(threads * blocks, [&](int task, int worker) {
    // Neighbours write to the same lines of a key cache, so they do not run at the same time.
    const int share = task % threads, block = task / threads;
    const int begin = part_start(rows, threads, share), end = part_start(rows, threads, share + 1);
    const int tiles = ceil_div(end - begin, kernels_.tile_rows);
    const auto start = [&](int at) {
      return std::min(end, begin + part_start(tiles, blocks, at) * kernels_.tile_rows);
    };
    run_rows(stage, {scratch.frame, kernels_, start(block), start(block + 1) - start(block),
                     nullptr, workers, workers[worker]});
  });
  for (Worker& worker : scratch.workers) {
    for (int index = stage.first_op; index < stage.end_op; ++index)
      worker.seconds[index] /= threads;
  }
}

void Program::run_rows(const Stage& stage, const Call& call) const {
  Worker& worker = call.caller;
  const int axis = ops_[stage.first_op]->axis;
  for (int id : stage.values) {
    if (homes_[id].local)
      worker.locals[homes_[id].arena].reserve<float>(size_t(call.rows) * values_[id].width);
  }
  for (int id : stage.values) {
    const ValueSpec& value = values_[id];
    const bool by_row = value.axis == axis && value.kind != Kind::kCache;
    worker.rows[id] =
        homes_[id].local
            ? worker.locals[homes_[id].arena].reserve<uint8_t>(0)
            : call.frame.values[id].data + (by_row ? size_t(call.first_row) * value.width * 4 : 0);
  }
  auto before = std::chrono::steady_clock::now();
  for (int index = stage.first_op; index < stage.end_op; ++index) {
    ops_[index]->run(call);
    const auto after = std::chrono::steady_clock::now();
    worker.seconds[index] += std::chrono::duration<double>(after - before).count();
    before = after;
  }
}

}  // namespace wakeful
