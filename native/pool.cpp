#include "pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#if defined(_WIN32)
#include <process.h>
#define getpid _getpid
#else
#include <unistd.h>
#endif
#if defined(__x86_64__) || defined(_M_X64)
#include <emmintrin.h>
#elif defined(_M_ARM64)
#include <intrin.h>
#endif

namespace wakeful {
namespace {

using Clock = std::chrono::steady_clock;

// A worker spins for as long as it has been awake, within these. So it outlasts Python's part
// between two decoding steps, while a brief job, such as listening to silence, stays cheap.
constexpr Clock::duration kLeastSpin = std::chrono::microseconds{200};
constexpr Clock::duration kMostSpin = std::chrono::microseconds{1000};

void relax() {
#if defined(__x86_64__) || defined(_M_X64)
  _mm_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#elif defined(_M_ARM64)
  __yield();
#endif
}

// Where threads wait for a condition on atomics: spinning at first, then asleep.
class Gate {
 public:
  // Returns whether it slept.
  template <class Ready>
  bool wait(Clock::duration spin, Ready ready) {
    if (ready()) return false;
    const auto deadline = Clock::now() + spin;
    do {
      for (int i = 0; i < 32; ++i) {
        if (ready()) return false;
        relax();
      }
    } while (Clock::now() < deadline);
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, ready);
    --sleepers_;
    return true;
  }

  // Call after making the condition true. Both sides are sequentially consistent, so either the
  // sleeper sees the condition or this sees the sleeper.
  void open() {
    if (sleepers_ == 0) return;
    {
      std::lock_guard lock(mutex_);
    }
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<int> sleepers_{0};
};

}  // namespace

class Pool::Crew {
 public:
  explicit Crew(int threads) {
    try {
      for (int worker = 1; worker < threads; ++worker)
        workers_.emplace_back([this, worker] { serve(worker); });
    } catch (...) {
      stop();
      throw;
    }
  }
  ~Crew() { stop(); }

  void run(int count, const void* closure, Task task) {
    std::lock_guard turn(turn_);
    count_ = count;
    closure_ = closure;
    task_ = task;
    unfinished_ = count;
    unclaimed_ = count;
    work_.open();
    drain(0);
    done_.wait(kLeastSpin, [this] { return unfinished_ == 0; });
    if (failed_.exchange(false)) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  void serve(int worker) {
    for (auto woke = Clock::now(); !stopping_;) {
      const auto spin = std::clamp(Clock::now() - woke, kLeastSpin, kMostSpin);
      if (work_.wait(spin, [this] { return unclaimed_ > 0 || stopping_; })) woke = Clock::now();
      drain(worker);
    }
  }

  // The job's fields are read only after a claim, and a job cannot end while it has a claim out.
  // A claim is one subtraction, where an exchange would be tried again by every thread that lost.
  // One that comes too late leaves the count below zero, until the next job sets it.
  void drain(int worker) {
    while (unclaimed_ > 0) {
      const int left = unclaimed_--;
      if (left <= 0) return;
      try {
        task_(closure_, count_ - left, worker);
      } catch (...) {
        if (!failed_.exchange(true)) failure_ = std::current_exception();
      }
      if (--unfinished_ == 0) done_.open();
    }
  }

  void stop() {
    stopping_ = true;
    work_.open();
    for (std::thread& worker : workers_) worker.join();
  }

  alignas(64) std::atomic<int> unclaimed_{0};
  std::atomic<bool> stopping_{false};
  int count_ = 0;
  const void* closure_ = nullptr;
  Task task_ = nullptr;
  alignas(64) std::atomic<int> unfinished_{0};
  alignas(64) std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  std::mutex turn_;
  Gate work_, done_;
  std::vector<std::thread> workers_;
};

Pool::Pool(int threads) : threads_(threads), process_(getpid()) {
  if (threads < 1 || threads > kMaxThreads) throw std::invalid_argument("threads out of range");
  crew_ = std::make_unique<Crew>(threads);
}

Pool::~Pool() { abandon_if_forked(); }

// The copied crew has no threads to join and its locks may be held for good, so it is leaked.
void Pool::abandon_if_forked() {
  if (process_ != getpid()) static_cast<void>(crew_.release());
  process_ = getpid();
}

void Pool::revive() {
  abandon_if_forked();
  if (!crew_) crew_ = std::make_unique<Crew>(threads_);
}

void Pool::run(int count, const void* closure, Task task) {
  if (count > 1 && threads_ > 1) return crew_->run(count, closure, task);
  for (int index = 0; index < count; ++index) task(closure, index, 0);
}

}  // namespace wakeful
