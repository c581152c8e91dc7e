// A program and one step of it, as the tests write them down.
//
// All is little-endian. A number is a double, and a list or a run of bytes starts with its length.
// A request is: tier, threads, values, nodes, rows per axis, buffers.
#pragma once
#include <deque>

#include "kernels/dispatch.h"
#include "program.h"

namespace wakeful {

class RequestReader {
 public:
  virtual ~RequestReader() = default;

  // Returns why the core refused it, or nothing.
  std::string run() {
    const auto integer = [this] { return int(edited(number())); };
    const auto real = [this] { return edited(number()); };
    const auto bytes = [this] { return run_of_bytes(); };
    const std::string tier = text();
    const int threads = int(number());
    const auto values = list([&] { return ValueSpec{Kind(integer()), integer(), integer()}; });
    const auto nodes = list(
        [&] { return NodeSpec{text(), list(integer), list(integer), list(real), list(bytes)}; });
    const auto axis_rows = list(integer);
    buffers = list(bytes);
    try {
      Pool pool(threads);
      Scratch scratch;
      Program(find_tier(tier), values, nodes).run(pool, scratch, axis_rows, buffers, [] {});
    } catch (const std::invalid_argument& refusal) {
      return refusal.what();
    }
    return "";
  }

  std::vector<Bytes> buffers;

 private:
  virtual void read(void* data, size_t size) = 0;
  virtual double edited(double value) { return value; }
  virtual void edit(std::vector<uint8_t>&) {}

  double number() {
    double value;
    read(&value, sizeof value);
    return value;
  }

  template <class Read>
  auto list(Read item) -> std::vector<decltype(item())> {
    std::vector<decltype(item())> items(static_cast<size_t>(number()));
    for (auto& each : items) each = item();
    return items;
  }

  std::string text() {
    std::string found(size_t(number()), '\0');
    read(found.data(), found.size());
    return found;
  }

  Bytes run_of_bytes() {
    std::vector<uint8_t>& bytes = storage_.emplace_back(size_t(number()));
    read(bytes.data(), bytes.size());
    edit(bytes);
    return {bytes.data(), bytes.size()};
  }

  // Each run of bytes has its own allocation of its exact size, for AddressSanitizer to guard.
  std::deque<std::vector<uint8_t>> storage_;
};

}  // namespace wakeful
