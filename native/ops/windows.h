// Windows that are packed into one step: each is a run of rows with the same number.
#pragma once

#include "ops/op.h"

namespace wakeful {

// Calls function(first row, row count).
template <class Function>
void for_each_window(const int32_t* numbers, int rows, const Function& function) {
  for (int first = 0, end = 1; first < rows; ++end) {
    if (end < rows && numbers[end] == numbers[first]) continue;
    function(first, end - first);
    first = end;
  }
}

struct Windows {
  Windows(const int32_t* numbers, int rows, Arena& arena) : starts(arena.reserve<int>(rows + 1)) {
    for_each_window(numbers, rows, [&](int first, int) { starts[count++] = first; });
    starts[count] = rows;
  }

  int* starts;  // and after them, the last window's end
  int count = 0;
};

}  // namespace wakeful
