// Attention over a cache. A page has `outputs` of one head's keys and then as many values, each
// `depth` wide. The running peak, total and sums are an online softmax, which the host finishes
// across the cores.
#include "decode.h"

constexpr float kFirstPeak = kMasked / 10;  // so that a page of masked keys weighs nothing

// Leaves the scores in `memory.held`, and returns the highest of them and of `peak`.
static Floats score(const Order& order, const Page& page, Memory& memory, Floats peak) {
  const Rows queries = Rows{order.levels, order.scales}.from(page.source);
  for (int at = 0; at < page.outputs; at += kSide) {
    const Floats product = dot(queries, page.weights + at * page.depth, page.depth);
    Floats scores = add(mul(product, per_channel(page.scales + at)), per_channel(page.biases + at));
    scores = masked(order, page.target + at, scores);
    store(memory.held + at * kLanes, scores);
    peak = max(peak, scores);
  }
  return lane_max(peak);
}

// Turns the scores into quantised weights that include the values' scales, and returns their sum.
static Floats weigh(const Order& order, const Page& page, Memory& memory, Floats peak) {
  Floats total = splat(0.0f);
  for (int at = 0; at < page.outputs; at += kSide) {
    const Floats weight = exponential(order, sub(load(memory.held + at * kLanes), peak));
    total = add(total, weight);
    store(memory.held + at * kLanes, mul(weight, per_channel(page.scales + kBlock + at)));
  }
  requantise(memory.held, page.outputs, memory, 0);
  return lane_sum(total);
}

static void run(const Order& order, const Page& page, Memory& memory, Result& result) {
  const int keys = page.outputs, size = page.depth;
  if (page.begins) {
    store(memory.peak, splat(kFirstPeak));
    store(memory.total, splat(0.0f));
    for (int at = 0; at < size; at += kSide) store(memory.sums + at * kLanes, splat(0.0f));
  }
  const Floats peak = score(order, page, memory, load(memory.peak));
  if (order.wants_scores) return copy(result.values, memory.held, keys);
  const Floats fade = exponential(order, sub(load(memory.peak), peak));
  store(memory.peak, peak);
  store(memory.total, add(weigh(order, page, memory, peak), mul(load(memory.total), fade)));
  const int8_t* values = page.weights + keys * size;
  for (int at = 0; at < size; at += kSide) {
    float* sums = memory.sums + at * kLanes;
    const Floats mixed = dot({memory.levels, memory.scales}, values + at * keys, keys);
    store(sums, add(mixed, mul(load(sums), fade)));
  }
  if (!page.ends) return;
  store(result.peak, load(memory.peak));
  store(result.total, load(memory.total));
  copy(result.values, memory.sums, size);
}

extern "C" void decode_attention(int32_t* order, int32_t* page, int32_t* memory, int32_t* result) {
  take_page<kAttention, run>(order, page, memory, result);
}
