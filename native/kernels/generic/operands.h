// The two ends of a product that an NPU computes: its left operand, and its sums.

// Calls function(x, out, rest) on each row's part of each tile. A sub-tile's rows share cache
// lines, so they are written together.
template <class Function>
WAKEFUL_INLINE void for_each_run(const OperandRows& rows, int group_bytes, Function function) {
  for (int first = 0; first < rows.depth; first += kOperandTile) {
    uint8_t* tile = rows.out + size_t(first) * (kOperandTile / kOperandGroup * group_bytes);
    for (int r = 0; r < rows.count; ++r) {
      const size_t at = size_t(r) * rows.depth + first;
      function(rows.x + at, tile + r * group_bytes, rows.rest ? rows.rest + at : nullptr);
    }
  }
}

template <int kGroupBytes>
WAKEFUL_INLINE void scatter_groups(const void* groups, int sub_rows, uint8_t* out) {
  WAKEFUL_UNROLL
  for (int group = 0; group < kOperandTile / kOperandGroup; ++group) {
    memcpy(out + group * sub_rows * kGroupBytes,
           static_cast<const uint8_t*>(groups) + group * kGroupBytes, kGroupBytes);
  }
}

// The power of two at or below each magnitude. It is infinite for infinity and for NaN.
WAKEFUL_INLINE Vec load_power(const float* x) {
  return from_bits(load_ints(x) & splat_int(0x7F800000));
}

bool encode_bf16(const OperandRows& rows) {
  Vec largest = splat(0.0f);
  for_each_run(rows, 16, [&, sub_rows = rows.sub_rows](const float* x, uint8_t* out, float* rest) {
    uint32_t words[kOperandTile];
    uint16_t halves[kOperandTile];
    WAKEFUL_UNROLL
    for (int i = 0; i < kOperandTile; i += kLanes) {
      const Ints word = load_ints(x + i), odd = shift_right<16>(word) & splat_int(1);
      const Ints rounded = (word + odd + splat_int(0x7FFF)) & splat_int(0xFFFF0000);
      store_ints(words + i, rounded);
      if (rest) store(rest + i, load(x + i) - from_bits(rounded));
      largest = max(largest, load_power(x + i));
    }
    for (int i = 0; i < kOperandTile; ++i) halves[i] = uint16_t(words[i] >> 16);
    scatter_groups<16>(halves, sub_rows, out);
  });
  return max_of(largest) < INFINITY;
}

// The largest power in the group of each lane of the vector at x + i.
WAKEFUL_INLINE Vec group_power(const float* x, int i) {
  constexpr int kHalf = kOperandGroup / 2;
  Vec power = load_power(x + i);
  power = max(power, kLanes > kHalf ? swap<kHalf % kLanes>(power) : load_power(x + (i ^ kHalf)));
  power = max(power, swap<2>(power));
  return max(power, swap<1>(power));
}

bool encode_bfp16(const OperandRows& rows) {
  Vec largest = splat(0.0f);
  for_each_run(rows, 9, [&, sub_rows = rows.sub_rows](const float* x, uint8_t* out, float* rest) {
    uint8_t mantissas[kOperandTile];
    uint32_t powers[kOperandTile];
    WAKEFUL_UNROLL
    for (int i = 0; i < kOperandTile; i += kLanes) {
      const Vec value = load(x + i), power = group_power(x, i);
      // The floor keeps the step from being subnormal. Adding `rounder` rounds to whole steps.
      const Vec step = max(power, splat(0x1p-120f)) * splat(1.0f / 64);
      const Vec rounder = step * splat(kRounder);
      const Vec level = min(max(value, step * splat(-127.0f)), step * splat(127.0f)) + rounder;
      store_low_bytes(mantissas + i, bits(level));
      store_ints(powers + i, shift_right<23>(bits(power)));
      if (rest) store(rest + i, value - (level - rounder));
      largest = max(largest, power);
    }
    WAKEFUL_UNROLL
    for (int i = 0; i < kOperandTile; i += kOperandGroup, out += sub_rows * 9) {
      out[0] = uint8_t(powers[i]);
      memcpy(out + 1, mantissas + i, kOperandGroup);
    }
  });
  return max_of(largest) < 0x1p110f;  // past which `rounder` overflows
}

bool encode_int8(const OperandRows& rows) {
  for_each_run(rows, 8, [sub_rows = rows.sub_rows](const float* x, uint8_t* out, float*) {
    uint8_t levels[kOperandTile];
    WAKEFUL_UNROLL
    for (int i = 0; i < kOperandTile; i += kLanes)
      store_low_bytes(levels + i, bits(load(x + i) + splat(kRounder)));
    scatter_groups<8>(levels, sub_rows, out);
  });
  return true;
}

void scale_sums(const float* sums, int width, const float* gains, const float* units, float* out) {
  for (int i = 0; i < width; i += kLanes) {
    const int left = width - i;
    const Vec level = to_float(bits(load_some(sums + i, left))) * load_some(gains + i, left);
    const Vec rounded = level + splat(kRounder) - splat(kRounder);
    store_some(out + i, left, rounded * load_some(units + i, left));
  }
}

void finish_sums(const float* sums, int width, const float* bias, Activation activation,
                 const float* residual, float* out) {
  constexpr int kActivations = int(Activation::kSigmoidGate) + 1;
  with_constant<kActivations>(int(activation) + 1, [&](auto number) {
    constexpr Activation kActivation = Activation(number.value - 1);
    for (int i = 0; i < width; i += kLanes) {
      const int left = width - i;
      Vec value = activated(load_some(sums + i, left) + load_some(bias + i, left), kActivation);
      if (residual) {
        const Vec other = load_some(residual + i, left);
        value = kActivation == Activation::kSiluGate      ? value * silu(other)
                : kActivation == Activation::kSigmoidGate ? value * sigmoid(other)
                                                          : value + other;
      }
      store_some(out + i, left, value);
    }
  });
}
