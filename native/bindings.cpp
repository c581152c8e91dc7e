// The Python module wakeful._native.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <cstdlib>
#include <exception>
#include <thread>

#include "kernels/dispatch.h"
#include "peak.h"
#include "program.h"

namespace nb = nanobind;

namespace wakeful {
namespace {

using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using WritableArray = nb::ndarray<nb::c_contig, nb::device::cpu>;
using ValueTuple = std::tuple<int, int, int>;
using NodeTuple = std::tuple<std::string, std::vector<int>, std::vector<int>, std::vector<double>,
                             std::vector<Array>>;

constexpr std::chrono::milliseconds kSignalInterval{50}, kPauseInterval{5};

template <class AnyArray>
Bytes bytes_of(const AnyArray& array) {
  return {static_cast<uint8_t*>(const_cast<void*>(static_cast<const void*>(array.data()))),
          array.nbytes()};
}

// Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown by unwinding its
// stack, which calls std::terminate at the first noexcept frame. Wakeful joins its own threads, but
// a program's may be in a step or a destructor. They sleep until the process ends, as in 3.14.
void park_threads_that_python_ends() {
  static const std::thread::id exiting = std::this_thread::get_id();
  static const std::terminate_handler previous = std::set_terminate([] {
    while (!Py_IsInitialized() && std::this_thread::get_id() != exiting)
      std::this_thread::sleep_for(std::chrono::hours(1));
    if (previous) previous();
    std::abort();
  });
}

// Returns false if Python raised. It is noexcept so that a thread which Python ends here is parked
// before any destructor has run without the GIL.
bool poll_python(nb::handle pause) noexcept {
  if (PyErr_CheckSignals() != 0) return false;
  if (pause.is_none()) return true;
  PyObject* result = PyObject_CallNoArgs(pause.ptr());
  Py_XDECREF(result);
  return result != nullptr;
}

// A program, and the arrays that its weights point into.
class BoundProgram {
 public:
  BoundProgram(const std::string& tier, const std::vector<ValueTuple>& values,
               const std::vector<NodeTuple>& nodes) {
    std::vector<ValueSpec> value_specs;
    for (const auto& [kind, axis, width] : values) {
      value_specs.push_back({Kind(kind), axis, width});
      if (Kind(kind) != Kind::kInternal)
        written_.push_back(Kind(kind) != Kind::kFloatInput && Kind(kind) != Kind::kIntInput);
    }
    std::vector<NodeSpec> node_specs;
    for (const auto& [op, inputs, outputs, attributes, weights] : nodes) {
      node_specs.push_back({op, inputs, outputs, attributes, {}});
      for (const Array& weight : weights) {
        weights_.push_back(weight);
        node_specs.back().weights.push_back(bytes_of(weight));
      }
    }
    program_ = std::make_unique<Program>(find_tier(tier), std::move(value_specs), node_specs);
  }

  void run(Pool& pool, Scratch& scratch, const std::vector<int>& axis_rows,
           const std::vector<Array>& read, const std::vector<WritableArray>& written,
           nb::handle pause) const {
    require(read.size() + written.size() == written_.size(), "the wrong number of buffers");
    std::vector<Bytes> buffers;
    size_t next_read = 0, next_written = 0;
    for (bool is_written : written_) {
      require(is_written ? next_written < written.size() : next_read < read.size(),
              "a buffer is missing");
      buffers.push_back(is_written ? bytes_of(written[next_written++])
                                   : bytes_of(read[next_read++]));
    }
    pool.revive();
    const auto interval = pause.is_none() ? kSignalInterval : kPauseInterval;
    const nb::gil_scoped_release unlocked;
    auto polled = std::chrono::steady_clock::now();
    program_->run(pool, scratch, axis_rows, buffers, [&] {
      if (std::chrono::steady_clock::now() - polled < interval) return;
      const nb::gil_scoped_acquire locked;
      if (!poll_python(pause)) throw nb::python_error();
      polled = std::chrono::steady_clock::now();
    });
  }

 private:
  std::vector<Array> weights_;
  std::vector<bool> written_;
  std::unique_ptr<Program> program_;
};

std::vector<std::string> tier_names() {
  std::vector<std::string> names;
  for (const Kernels* tier : supported_tiers()) names.emplace_back(tier->name);
  return names;
}

std::vector<double> last_seconds(Scratch& scratch) {
  require(!scratch.busy.exchange(true), "the scratch is in use by a step");
  std::vector<double> seconds = scratch.seconds;
  scratch.busy = false;
  return seconds;
}

std::tuple<double, double, double> peaks(const std::string& tier, Pool& pool, size_t memory_bytes) {
  require(memory_bytes <= size_t(1) << 30, "at most 1 GiB can be read");
  const Kernels& kernels = find_tier(tier);
  pool.revive();
  const nb::gil_scoped_release unlocked;
  const Peaks found = measure_peaks(kernels, pool, memory_bytes);
  return {found.f32_operations, found.int8_operations, found.bytes_read};
}

}  // namespace
}  // namespace wakeful

NB_MODULE(_native, module) {
  using namespace wakeful;
  nb::set_leak_warnings(false);  // a model that is still referenced at exit is no leak
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(park_threads_that_python_ends));
  module.def("tiers", tier_names);
  module.def("peaks", peaks);
  nb::class_<Pool>(module, "Pool").def(nb::init<int>());
  nb::class_<Scratch>(module, "NativeScratch").def(nb::init<>()).def("seconds", last_seconds);
  nb::class_<BoundProgram>(module, "NativeProgram")
      .def(nb::init<const std::string&, const std::vector<ValueTuple>&,
                    const std::vector<NodeTuple>&>())
      .def("run", &BoundProgram::run, nb::arg("pool"), nb::arg("scratch"), nb::arg("axis_rows"),
           nb::arg("read").noconvert(), nb::arg("written").noconvert(),
           nb::arg("pause").none() = nb::none());
}
