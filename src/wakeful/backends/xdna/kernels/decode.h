// What the decoder's four programs share. Each is linked for its own core, with what it calls.
#pragma once
#include "pages.h"

constexpr float kTableReach = 12;
constexpr float kMasked = -1e9f;  // the score of a key or token that is out of range

// Quantised rows, with a scale for each group.
struct Rows {
  const int8_t* levels;
  const float* scales;

  Rows from(int channel) const {
    return {levels + channel * kLanes, scales + channel / kGroup * kLanes};
  }
};

// The rows times kSide outputs' weights, before the weights' scales.
OUT_OF_LINE Floats dot(Rows rows, const int8_t* weights, int depth, int8_t mask = -1,
                       int8_t offset = 0) {
  Floats sum = splat(0.0f);
  for (int at = 0; at < depth; at += kGroup) {
    const Rows group = rows.from(at);
    const Ints product = group_product(group.levels, weights + at * kSide, mask, offset);
    sum = add(sum, mul(to_floats(product), per_lane(group.scales)));
  }
  return sum;
}

// Adds a product to the sums of the page's outputs from `at` on, and returns them.
inline Floats accumulate(const Page& page, int at, Floats product, const Memory& memory) {
  const Floats before =
      page.begins ? per_channel(page.biases + at) : load(memory.sums + at * kLanes);
  return add(before, mul(product, per_channel(page.scales + at)));
}

// The order's function, interpolated, and held at its ends beyond them.
OUT_OF_LINE Floats look_up(const Order& order, Floats x) {
  const Floats place = mul(add(x, splat(kTableReach)), splat(kTableSteps / (2 * kTableReach)));
  // As integers, negative floats are below 0 and the others keep their order.
  const Floats within =
      as_floats(min(max(as_ints(place), splat(0)), as_ints(splat(float{kTableSteps}))));
  const Ints below = max(to_ints(sub(within, splat(0.5f))), splat(0));
  alignas(64) int32_t places[kTile];
  alignas(64) float lows[kTile], highs[kTile];
  store(places, below);
  for (int i = 0; i < kTile; ++i) {
    lows[i] = order.table[places[i]];
    highs[i] = order.table[places[i] + 1];
  }
  return add(load(lows), mul(sub(load(highs), load(lows)), sub(within, to_floats(below))));
}

// For x <= 0. The order holds exp(t - 12), with exactly 0 at the lower end.
inline Floats exponential(const Order& order, Floats x) {
  return look_up(order, add(x, splat(kTableReach)));
}

// Runs a page of a matrix on the rows, and leaves its activated sums in the memory.
OUT_OF_LINE void project(const Order& order, Rows rows, const Page& page, Memory& memory) {
  for (int at = 0; at < page.outputs; at += kSide) {
    const Floats product = dot(rows.from(page.source), page.weights + at * page.depth, page.depth);
    Floats sum = accumulate(page, at, product, memory);
    if (page.activation == kByTable) sum = mul(sum, look_up(order, sum));  // GELU or SiLU
    if (page.activation == kByGate) sum = mul(sum, load(memory.held + at * kLanes));
    store(memory.sums + at * kLanes, sum);
    if (page.then == kHoldGate) store(memory.held + at * kLanes, sum);
  }
}

// Each group of each row gets the scale that takes its largest value to 127.
OUT_OF_LINE void requantise(const float* values, int count, Memory& memory, int target) {
  for (int group = 0; group < count; group += kGroup) {
    Floats peak = splat(1e-18f);
    for (int at = group; at < group + kGroup; at += kSide) {
      const Floats v = load(values + at * kLanes);
      peak = max(peak, max(v, sub(splat(0.0f), v)));
    }
    const Floats scale = mul(lane_max(peak), splat(1.0f / 127)), gain = inverse(scale);
    alignas(64) float scales[kTile];
    store(scales, scale);
    for (int lane = 0; lane < kLanes; ++lane)
      memory.scales[(target + group) / kGroup * kLanes + lane] = scales[lane * kSide];
    for (int at = group; at < group + kGroup; at += kSide)
      store_levels(memory.levels + (target + at) * kLanes,
                   to_ints(mul(load(values + at * kLanes), gain)));
  }
}

// The scores of the tokens or keys from `first` on, or kMasked outside their row's range.
inline Floats masked(const Order& order, int32_t first, Floats scores) {
  alignas(64) static constexpr int32_t kChannels[kSide] = {0, 1, 2, 3, 4, 5, 6, 7};
  const Ints places = add(per_channel(kChannels), splat(first)), out = as_ints(splat(kMasked));
  const Ints from_low = if_less(places, per_lane(order.lows), out, as_ints(scores));
  return as_floats(if_less(places, per_lane(order.highs), from_low, out));
}

inline void copy(float* target, const float* source, int channels) {
  for (int at = 0; at < channels * kLanes; at += kTile) store(target + at, load(source + at));
}

using Work = void(const Order&, const Page&, Memory&, Result&);

// All four cores of a column are sent each page, and the one whose program it names works on it.
template <Program kOwn, Work work>
inline void take_page(int32_t* order, int32_t* page_words, int32_t* memory, int32_t* result_words) {
  const auto& page = *reinterpret_cast<const Page*>(page_words);
  auto& result = *reinterpret_cast<Result*>(result_words);
  result.number = page.number;
  if (page.program != kOwn) return;
  set_modes();
  work(*reinterpret_cast<const Order*>(order), page, *reinterpret_cast<Memory*>(memory), result);
}
