// The thread pool.
#pragma once

#include <memory>

namespace wakeful {

// The caller works too. Tasks are claimed from one atomic and a job ends when its tasks are done,
// so a preempted thread that holds no task delays nobody. Idle threads spin briefly, then sleep
// with no timeout. Jobs from several threads take turns.
class Pool {
 public:
  static constexpr int kMaxThreads = 1024;

  explicit Pool(int threads);
  ~Pool();

  int threads() const { return threads_; }

  // Starts new workers if this is a forked copy, which has none. No job may be running.
  void revive();

  // Calls function(task, worker) for each task below `count`. The caller is worker 0.
  template <class Function>
  void run(int count, const Function& function) {
    run(count, &function, [](const void* closure, int task, int worker) {
      (*static_cast<const Function*>(closure))(task, worker);
    });
  }

 private:
  using Task = void (*)(const void* closure, int task, int worker);
  class Crew;

  void run(int count, const void* closure, Task task);
  void abandon_if_forked();

  int threads_;
  long process_;
  std::unique_ptr<Crew> crew_;
};

}  // namespace wakeful
