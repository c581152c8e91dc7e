// A checked list of ops, and the loop that replays it.
#pragma once

#include <atomic>
#include <functional>

#include "ops/op.h"

namespace wakeful {

// The working memory of one step in flight. Any program can use it.
struct Scratch {
  std::atomic<bool> busy{false};
  Frame frame;
  std::vector<Arena> values, indices;
  std::vector<Worker> workers;
  std::vector<double> seconds;  // per op of the last run; time on several workers is averaged
};

// Neighbouring ops that work row by row form a stage. Given enough rows, each worker takes a block
// of them through the whole stage, so that the values in between never leave its cache. Given few,
// the workers share each op instead. The bits are the same either way.
class Program {
 public:
  // Throws std::invalid_argument if the description is inconsistent. The weights must outlive it.
  Program(const Kernels& kernels, std::vector<ValueSpec> values,
          const std::vector<NodeSpec>& nodes);

  // `buffers` has one entry per value that is not internal, in order. `poll` is called between
  // stages, and may throw to end the run.
  void run(Pool& pool, Scratch& scratch, const std::vector<int>& axis_rows,
           const std::vector<Bytes>& buffers, const std::function<void()>& poll) const;

 private:
  struct Stage {
    int first_op, end_op;
    std::vector<int> values;
  };
  struct Home {
    bool local = false;  // made and used up within one stage, so each worker has its own
    int arena = -1;
  };

  void cut_stages(const std::vector<NodeSpec>& nodes);
  void assign_homes(const std::vector<NodeSpec>& nodes);
  void bind(Scratch& scratch, const std::vector<int>& axis_rows,
            const std::vector<Bytes>& buffers) const;
  void run_stage(const Stage& stage, Pool& pool, Scratch& scratch) const;
  void run_rows(const Stage& stage, const Call& call) const;

  const Kernels& kernels_;
  std::vector<ValueSpec> values_;
  std::vector<std::unique_ptr<Op>> ops_;
  std::vector<Stage> stages_;
  std::vector<Home> homes_;
  int axes_ = 0;
};

}  // namespace wakeful
