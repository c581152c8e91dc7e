// Runs requests that arrive on standard input, so that the Python tests can drive the core where
// Python itself cannot go: under a sanitizer, or built for another processor.
//
// A reply is an error message (empty if none), then the buffers as the run left them. The first
// reply, unasked, is the supported tiers.
#include <cstdio>
#include <cstdlib>

#include "tests/request.h"

namespace {

using namespace wakeful;

class StandardInput : public RequestReader {
  void read(void* data, size_t size) override {
    if (size && std::fread(data, size, 1, stdin) != 1) std::exit(0);
  }
};

void write_bytes(const void* data, size_t size) {
  const double length = double(size);
  std::fwrite(&length, sizeof length, 1, stdout);
  if (size) std::fwrite(data, size, 1, stdout);
}

}  // namespace

int main() {
  std::string names;
  for (const Kernels* tier : supported_tiers()) names += std::string(tier->name) + " ";
  write_bytes(names.data(), names.size());
  while (std::fflush(stdout) == 0) {
    StandardInput request;
    const std::string error = request.run();
    write_bytes(error.data(), error.size());
    for (const Bytes& buffer : request.buffers) write_bytes(buffer.data, buffer.size);
  }
}
