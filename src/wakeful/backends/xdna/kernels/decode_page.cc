// The decoder's tile kernels: projections, the fused feed-forward block, attention and the
// vocabulary's shortlist. All cores hold all of them, so a step never switches designs.
#include "pages.h"

namespace {

constexpr float kTableReach = 12, kFarBelow = -1e8f;
alignas(64) constexpr float kChannels[kSide] = {0, 1, 2, 3, 4, 5, 6, 7};

struct Rows {
  const int8_t* levels;
  const float* scales;

  Rows from(int channel) const {
    return {levels + channel * kLanes, scales + channel / kGroup * kLanes};
  }
};

// The rows times kSide outputs' weights, before the weights' scales.
TILE_FUNCTION Floats dot(Rows rows, const int8_t* weights, int depth, int8_t mask = -1,
                         int8_t offset = 0) {
  Floats sum = splat(0);
  for (int at = 0; at < depth; at += kGroup) {
    const Rows group = rows.from(at);
    const Ints product = group_product(group.levels, weights + at * kSide, mask, offset);
    sum = add(sum, mul(to_floats(product), per_lane(group.scales)));
  }
  return sum;
}

// The order's function, interpolated, and held at its ends beyond them.
TILE_FUNCTION Floats look_up(const Order& order, Floats x) {
  const Floats place = mul(add(x, splat(kTableReach)), splat(kTableSteps / (2 * kTableReach)));
  const Floats within = min(max(place, splat(0)), splat(kTableSteps));
  const Ints below = to_ints(max(sub(within, splat(0.5f)), splat(0)));
  const Floats low = gather(order.table, below), high = gather(order.table + 1, below);
  return add(low, mul(sub(high, low), sub(within, to_floats(below))));
}

// For x <= 0. The order holds exp(t - 12), with exactly 0 at the lower end.
Floats exponential(const Order& order, Floats x) {
  return look_up(order, add(x, splat(kTableReach)));
}

// Each group of each row gets the scale that takes its largest value to 127.
TILE_FUNCTION void requantise(const float* values, int count, Memory& memory, int target) {
  for (int group = 0; group < count; group += kGroup) {
    Floats peak = splat(1e-18f);
    for (int at = group; at < group + kGroup; at += kSide) {
      const Floats v = load(values + at * kLanes);
      peak = max(peak, max(v, sub(splat(0), v)));
    }
    const Floats scale = mul(lane_max(peak), splat(1.0f / 127)), gain = lane_inverse(scale);
    store_lanes(memory.scales + (target + group) / kGroup * kLanes, scale);
    for (int at = group; at < group + kGroup; at += kSide)
      store_levels(memory.levels + (target + at) * kLanes,
                   to_ints(mul(load(values + at * kLanes), gain)));
  }
}

// 0 for the tokens or keys from `first` on that lie in their row's range, and else far below.
TILE_FUNCTION Floats penalty(const Order& order, int first) {
  const Floats places = add(per_channel(kChannels), splat(static_cast<float>(first)));
  const Floats above = sub(places, per_lane(order.lows));
  const Floats below = sub(sub(per_lane(order.highs), splat(1)), places);
  return mul(min(min(above, below), splat(0)), splat(1e9f));
}

void copy(float* target, const float* source, int channels) {
  for (int at = 0; at < channels * kLanes; at += kTile) store(target + at, load(source + at));
}

// Scores are compared in fixed point, since a core has no scalar floats. Whichever score a step
// leaves off the list goes into a running sum of exponentials.
void select(const Order& order, const Page& page, Memory& memory) {
  for (int at = 0; at < page.outputs; at += kSide) {
    const Floats score = add(load(memory.sums + at * kLanes), penalty(order, page.target + at));
    alignas(64) int32_t fixed[kTile];
    store(fixed, to_ints(mul(min(max(score, splat(-1e6f)), splat(1e6f)), splat(1024))));
    for (int i = 0; i < kTile; ++i) {
      int32_t *scores = memory.best_scores[i / kSide], *tokens = memory.best_tokens[i / kSide];
      int place = kShortlist - 1;
      const int32_t own = fixed[i];
      if (own <= scores[place]) continue;
      fixed[i] = scores[place];
      for (; place > 0 && scores[place - 1] < own; --place) {
        scores[place] = scores[place - 1];
        tokens[place] = tokens[place - 1];
      }
      scores[place] = own;
      tokens[place] = page.target + at + i % kSide;
    }
    const Floats rest = mul(to_floats(load(fixed)), splat(1.0f / 1024));
    const Floats before = load(memory.peak), peak = max(before, rest);
    const Floats kept = mul(load(memory.total), exponential(order, sub(before, peak)));
    store(memory.total, add(kept, exponential(order, sub(rest, peak))));
    store(memory.peak, peak);
  }
}

TILE_FUNCTION void project(const Order& order, const Page& page, Memory& memory, Result& result) {
  const Rows rows = page.kind == kProjectHidden ? Rows{memory.levels, memory.scales}
                                                : Rows{order.levels, order.scales};
  for (int at = 0; at < page.outputs; at += kSide) {
    // A screen's byte holds output i in its high half, and output kBlock + i, plus 8, in its low.
    const bool is_screen = page.kind == kScreen, is_low = is_screen && at >= kBlock;
    const int8_t* weights = page.weights + (is_low ? at - kBlock : at) * page.depth;
    const int8_t mask = is_low ? 0x0F : is_screen ? -16 : -1;
    const Floats product = dot(rows.from(page.source), weights, page.depth, mask, is_low ? 8 : 0);
    float* sums = memory.sums + at * kLanes;
    Floats sum = page.begins ? per_channel(page.biases + at) : load(sums);
    sum = add(sum, mul(product, per_channel(page.scales + at)));
    if (page.activation == kByTable) sum = mul(sum, look_up(order, sum));  // GELU or SiLU
    if (page.activation == kByGate) sum = mul(sum, load(memory.held + at * kLanes));
    store(sums, sum);
  }
  if (page.then == kHoldGate) copy(memory.held, memory.sums, page.outputs);
  if (page.then == kHide) requantise(memory.sums, page.outputs, memory, page.target);
  if (page.then == kEmit) copy(result.values, memory.sums, page.outputs);
  if (page.then == kSelect) select(order, page, memory);
}

void screen(const Order& order, const Page& page, Memory& memory, Result& result) {
  if (!page.number) {
    store(memory.peak, splat(kFarBelow));
    store(memory.total, splat(0));
    for (auto& scores : memory.best_scores)
      for (int32_t& score : scores) score = -2000000000;
  }
  project(order, page, memory, result);
  if (!page.ends) return;
  store(result.peak, load(memory.peak));
  store(result.total, load(memory.total));
  for (int lane = 0; lane < kLanes; ++lane)
    for (int i = 0; i < kShortlist; ++i) result.tokens[lane][i] = memory.best_tokens[lane][i];
}

// A chunk of one head's keys, `outputs` of them, and then as many values, each `depth` wide. The
// running peak, total and sums are an online softmax, which the host finishes across the cores.
void attend(const Order& order, const Page& page, Memory& memory, Result& result) {
  const int keys = page.outputs, size = page.depth;
  const Rows queries = Rows{order.levels, order.scales}.from(page.source);
  const Floats before = page.begins ? splat(kFarBelow) : load(memory.peak);
  Floats peak = before;
  for (int at = 0; at < keys; at += kSide) {
    Floats score = mul(dot(queries, page.weights + at * size, size), per_channel(page.scales + at));
    score = add(add(score, per_channel(page.biases + at)), penalty(order, page.target + at));
    store(memory.held + at * kLanes, score);
    peak = max(peak, score);
  }
  if (order.wants_scores) return copy(result.values, memory.held, keys);
  peak = lane_max(peak);
  const Floats fade = exponential(order, sub(before, peak));
  Floats total = splat(0);
  for (int at = 0; at < keys; at += kSide) {
    const Floats weight = exponential(order, sub(load(memory.held + at * kLanes), peak));
    total = add(total, weight);
    store(memory.held + at * kLanes, mul(weight, per_channel(page.scales + kBlock + at)));
  }
  total = add(lane_sum(total), page.begins ? splat(0) : mul(load(memory.total), fade));
  requantise(memory.held, keys, memory, 0);
  const int8_t* values = page.weights + keys * size;
  for (int at = 0; at < size; at += kSide) {
    float* sums = memory.sums + at * kLanes;
    const Floats mixed = dot({memory.levels, memory.scales}, values + at * keys, keys);
    store(sums, page.begins ? mixed : add(mixed, mul(load(sums), fade)));
  }
  store(memory.peak, peak);
  store(memory.total, total);
  if (!page.ends) return;
  store(result.peak, peak);
  store(result.total, total);
  copy(result.values, memory.sums, size);
}

}  // namespace

extern "C" void decode_page(int32_t* order_words, int32_t* page_words, int32_t* memory_words,
                            int32_t* result_words) {
  const auto& order = *reinterpret_cast<const Order*>(order_words);
  const auto& page = *reinterpret_cast<const Page*>(page_words);
  auto& memory = *reinterpret_cast<Memory*>(memory_words);
  auto& result = *reinterpret_cast<Result*>(result_words);
  set_modes();
  // The host checks the count, which shows if the driver gave the array to another between runs.
  result.number = memory.number = page.number ? memory.number + 1 : 0;
  if (page.kind == kIdle) return;
  if (page.kind == kAttend) return attend(order, page, memory, result);
  if (page.kind == kScreen) return screen(order, page, memory, result);
  project(order, page, memory, result);
}
