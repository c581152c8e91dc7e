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
WAKEFUL_INLINE Vec power_of(Vec x) { return from_bits(bits(x) & splat_int(0x7F800000)); }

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
      largest = max(largest, power_of(load(x + i)));
    }
    for (int i = 0; i < kOperandTile; ++i) halves[i] = uint16_t(words[i] >> 16);
    scatter_groups<16>(halves, sub_rows, out);
  });
  return max_of(largest) < INFINITY;
}

// Writes one block for each lane, and leaves in `values` what rounding took off. Returns the
// blocks' powers.
WAKEFUL_INLINE Vec encode_blocks(Vec (&values)[kOperandGroup], uint8_t* const* rows, int count,
                                 size_t at) {
  Vec power = splat(0.0f);
  WAKEFUL_UNROLL
  for (Vec value : values) power = max(power, power_of(value));
  // The floor keeps the step from being subnormal. Adding `rounder` rounds to whole steps.
  const Vec step = max(power, splat(0x1p-120f)) * splat(1.0f / 64);
  const Vec rounder = step * splat(kRounder), most = step * splat(127.0f);
  Ints halves[2] = {splat_int(0), splat_int(0)};  // four mantissas in each lane
  WAKEFUL_UNROLL
  for (int i = 0; i < kOperandGroup; ++i) {
    const Vec level = min(max(values[i], splat(0.0f) - most), most) + rounder;
    halves[i / 4] = shift_right<8>(halves[i / 4]) | shift_left<24>(bits(level));
    values[i] = values[i] - (level - rounder);
  }
  uint32_t words[3][kLanes];
  store_ints(words[0], shift_right<23>(bits(power)));
  store_ints(words[1], halves[0]);
  store_ints(words[2], halves[1]);
  for (int r = 0; r < count; ++r) {
    uint8_t* block = rows[r] + at;
    block[0] = uint8_t(words[0][r]);
    memcpy(block + 1, &words[1][r], 4);
    memcpy(block + 5, &words[2][r], 4);
  }
  return power;
}

// A lane is a row. So a channel is one vector, which is as cheap to take in any order, and a
// block's largest power needs no shuffle.
bool encode_bfp16(const BlockRows& rows) {
  constexpr int kGroups = kOperandTile / kOperandGroup, kBlockBytes = kOperandGroup + 1;
  constexpr int kTileBlocks = kGroups * kOperandTile;
  const int width = rows.width, depth = rows.depth;
  Vec largest = splat(0.0f);
  for (int top = 0; top < rows.count; top += kLanes) {
    const int count = smaller(kLanes, rows.count - top);
    const float* x = rows.x + size_t(top) * width;
    for (int channel = 0; channel < depth; channel += kLanes) {
      Vec square[kLanes];
      WAKEFUL_UNROLL
      for (int r = 0; r < kLanes; ++r) {
        const float* row = x + size_t(smaller(r, count - 1)) * width;
        square[r] = load_some(row + smaller(channel, width), width - channel);
      }
      transpose(square);
      WAKEFUL_UNROLL
      for (int i = 0; i < kLanes; ++i)
        store(rows.workspace + size_t(channel + i) * kLanes, square[i]);
    }
    for (int group = 0; group < depth / kOperandGroup; ++group) {
      const int32_t* channels = rows.order + group * kOperandGroup;
      const size_t blocks =
          size_t(group - group % kGroups) * kOperandTile + group % kGroups * rows.sub_rows;
      for (int r = 0; r < count; r += rows.sub_rows) {  // the NPU's buffer is in no cache
        const uintptr_t next_tile =
            uintptr_t(rows.out[top + r]) + (blocks + kTileBlocks) * kBlockBytes;
        WAKEFUL_PREFETCH(next_tile);
        WAKEFUL_PREFETCH(next_tile + 64);
      }
      Vec values[kOperandGroup] = {};
      for (int term = 0; term < rows.terms; ++term) {
        if (term != 1) {
          WAKEFUL_UNROLL
          for (int i = 0; i < kOperandGroup; ++i)
            values[i] = load(rows.workspace + size_t(channels[i]) * kLanes);
        }
        const size_t at = blocks * kBlockBytes + term * rows.term_stride;
        largest = max(largest, encode_blocks(values, rows.out + top, count, at));
      }
    }
  }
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

constexpr int kSumsAhead = 512;  // an NPU's sums are in memory, and in no cache

void scale_sums(const float* sums, int width, const float* gains, const float* units, float* out) {
  for (int i = 0; i < width; i += kLanes) {
    const int left = width - i;
    fetch_floats(sums, i + kSumsAhead, kLanes);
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
      fetch_floats(sums, i + kSumsAhead, kLanes);
      Vec value = activated(load_some(sums + i, left) + load_some(bias + i, left), kActivation);
      if (residual) value = join(value, load_some(residual + i, left), kActivation);
      store_some(out + i, left, value);
    }
  });
}
