// The vocabulary's shortlist: each row's best tokens by a 4-bit table, and the mass of the rest.
#include "decode.h"

// Turns a float's bits into an integer in the same order, and back: a core has no scalar floats.
static int32_t ordered(int32_t bits) { return bits < 0 ? bits ^ INT32_MAX : bits; }

// Offers a token to a row's shortlist. Returns the bits of whichever score is left off it.
static int32_t offer(int32_t bits, int32_t token, int32_t* scores, int32_t* tokens) {
  const int32_t own = ordered(bits), last = scores[kShortlist - 1];
  if (own <= last) return bits;
  int place = kShortlist - 1;
  for (; place > 0 && scores[place - 1] < own; --place) {
    scores[place] = scores[place - 1];
    tokens[place] = tokens[place - 1];
  }
  scores[place] = own;
  tokens[place] = token;
  return ordered(last);
}

// Offers kSide tokens from `first` on. What is left off goes into a running sum of exponentials.
static void shortlist(const Order& order, int first, Floats scores, Memory& memory) {
  alignas(64) int32_t bits[kTile];
  store(bits, as_ints(masked(order, first, scores)));
  for (int i = 0; i < kTile; ++i)
    bits[i] = offer(bits[i], first + i % kSide, memory.best_scores + i / kSide * kShortlist,
                    memory.best_tokens + i / kSide * kShortlist);
  const Floats rest = as_floats(load(bits)), before = load(memory.peak), peak = max(before, rest);
  const Floats kept = mul(load(memory.total), exponential(order, sub(before, peak)));
  store(memory.total, add(kept, exponential(order, sub(rest, peak))));
  store(memory.peak, peak);
}

static void run(const Order& order, const Page& page, Memory& memory, Result& result) {
  if (!page.number) {
    store(memory.peak, splat(kMasked));
    store(memory.total, splat(0.0f));
    for (int at = 0; at < kLanes * kShortlist; at += kTile) {
      store(memory.best_scores + at, splat(ordered(__builtin_bit_cast(int32_t, kMasked))));
      store(memory.best_tokens + at, splat(-1));
    }
  }
  const Rows rows = Rows{order.levels, order.scales}.from(page.source);
  for (int at = 0; at < page.outputs; at += kSide) {
    // A byte holds output i in its high half, and output kBlock + i, plus 8, in its low.
    const bool is_low = at >= kBlock;
    const int8_t* weights = page.weights + at % kBlock * page.depth;
    const Floats product = dot(rows, weights, page.depth, is_low ? 0x0F : -16, is_low ? 8 : 0);
    const Floats sum = accumulate(page, at, product, memory);
    store(memory.sums + at * kLanes, sum);
    if (page.then == kSelect) shortlist(order, page.target + at, sum, memory);
  }
  if (!page.ends) return;
  store(result.peak, load(memory.peak));
  store(result.total, load(memory.total));
  for (int at = 0; at < kLanes * kShortlist; at += kTile)
    store(result.tokens + at, load(memory.best_tokens + at));
}

extern "C" void decode_top_k(int32_t* order, int32_t* page, int32_t* memory, int32_t* result) {
  take_page<kTopK, run>(order, page, memory, result);
}
