// What the attention ops share: limits, and the memory of one integer head.
#pragma once

#include "ops/op.h"

namespace wakeful {

constexpr int kMaxHeadSize = 1024, kMaxHeads = 1024;

struct IntegerHeadLayout {
  IntegerHeadLayout(int key_count, int unpadded_size)
      : rows(key_count),
        head_size(unpadded_size),
        size(round_up(head_size, kGroup)),
        keys(round_up(rows, kKeyBlock)),
        bytes(keys * (record_bytes(size) + size + sizeof(float)) + 2 * size * sizeof(float)) {}

  IntegerHead at(uint8_t* memory, size_t stride, const float* signs) const {
    int8_t* values = reinterpret_cast<int8_t*>(memory + keys * record_bytes(size));
    float* bias = reinterpret_cast<float*>(values + keys * size);
    return {stride, rows,        head_size,         size, signs, memory, record_bytes(size), bias,
            values, bias + keys, bias + keys + size};
  }

  int rows, head_size, size;
  size_t keys, bytes;
};

}  // namespace wakeful
