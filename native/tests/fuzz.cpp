// libFuzzer's target. An input picks one of the valid requests in the folder that
// WAKEFUL_REQUESTS names, and lists edits to it.
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>

#include "tests/request.h"

namespace {

using namespace wakeful;

struct Edit {
  uint8_t kind, target;  // which of the request's numbers, or of its runs of bytes
  uint16_t word;
  int32_t value;
};

class Edited : public RequestReader {
 public:
  Edited(const std::string& request, std::vector<Edit> edits)
      : next_(request.data()), edits_(std::move(edits)) {}

 private:
  void read(void* data, size_t size) override {
    if (size) std::memcpy(data, next_, size);
    next_ += size;
  }

  double edited(double value) override {
    for (const Edit& edit : edits_) {
      if (edit.kind % 4 < 2 && edit.target == numbers_)
        value = edit.kind % 4 ? edit.value : int8_t(edit.value);
    }
    ++numbers_;
    return value;
  }

  void edit(std::vector<uint8_t>& bytes) override {
    for (const Edit& edit : edits_) {
      if (edit.kind % 4 < 2 || edit.target % 32 != runs_ || bytes.size() < 4) continue;
      const size_t at = edit.word % (bytes.size() / 4) * 4;
      if (edit.kind % 16 == 3) {
        bytes = std::vector<uint8_t>(bytes.begin(), bytes.begin() + at);
      } else {
        std::memcpy(&bytes[at], &edit.value, 4);
      }
    }
    ++runs_;
  }

  const char* next_;
  std::vector<Edit> edits_;
  int numbers_ = 0, runs_ = 0;
};

std::vector<std::string> load_requests() {
  std::vector<std::string> requests;
  const std::string folder = std::getenv("WAKEFUL_REQUESTS");
  while (std::ifstream file{folder + "/" + std::to_string(requests.size()), std::ios::binary})
    requests.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  return requests;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::vector<std::string> requests = load_requests();
  if (size < 1 + sizeof(Edit)) return -1;
  std::vector<Edit> edits((size - 1) / sizeof(Edit));
  std::memcpy(edits.data(), data + 1, edits.size() * sizeof(Edit));
  Edited(requests[data[0] % requests.size()], std::move(edits)).run();
  return 0;
}
