// Runs programs that arrive on standard input, so that the Python tests can drive the core where
// Python itself cannot go: under a sanitizer, or built for another processor.
//
// All is little-endian. A number is a double, and a list or a run of bytes starts with its length.
//   request: tier, threads, values, nodes, rows per axis, buffers
//   reply:   an error message (empty if none), then the buffers as the run left them
// The first reply, unasked, is the supported tiers.
#include <cstdio>
#include <cstdlib>
#include <deque>

#include "kernels/dispatch.h"
#include "program.h"

namespace {

using namespace wakeful;

void read_into(void* data, size_t size) {
  if (size && std::fread(data, size, 1, stdin) != 1) std::exit(0);
}

double read_number() {
  double number;
  read_into(&number, sizeof number);
  return number;
}

int read_int() { return int(read_number()); }

template <class Read>
auto read_list(Read read) {
  std::vector<decltype(read())> items(read_int());
  for (auto& item : items) item = read();
  return items;
}

std::string read_string() {
  std::string text(read_int(), '\0');
  read_into(text.data(), text.size());
  return text;
}

void write_bytes(const void* data, size_t size) {
  const double length = double(size);
  std::fwrite(&length, sizeof length, 1, stdout);
  if (size) std::fwrite(data, size, 1, stdout);
}

void serve_one() {
  // Each run of bytes has its own allocation of its exact size, for AddressSanitizer to guard.
  std::deque<std::vector<uint8_t>> storage;
  const auto read_bytes = [&] {
    std::vector<uint8_t>& bytes = storage.emplace_back(read_int());
    read_into(bytes.data(), bytes.size());
    return Bytes{bytes.data(), bytes.size()};
  };
  const std::string tier = read_string();
  const int threads = read_int();
  const auto values = read_list([] { return ValueSpec{Kind(read_int()), read_int(), read_int()}; });
  const auto nodes = read_list([&] {
    return NodeSpec{read_string(), read_list(read_int), read_list(read_int), read_list(read_number),
                    read_list(read_bytes)};
  });
  const auto axis_rows = read_list(read_int);
  const auto buffers = read_list(read_bytes);
  std::string error;
  try {
    Pool pool(threads);
    Scratch scratch;
    Program(find_tier(tier), values, nodes).run(pool, scratch, axis_rows, buffers, [] {});
  } catch (const std::invalid_argument& refusal) {
    error = refusal.what();
  }
  write_bytes(error.data(), error.size());
  for (const Bytes& buffer : buffers) write_bytes(buffer.data, buffer.size);
}

}  // namespace

int main() {
  std::string names;
  for (const Kernels* tier : supported_tiers()) names += std::string(tier->name) + " ";
  write_bytes(names.data(), names.size());
  while (std::fflush(stdout) == 0) serve_one();
}
