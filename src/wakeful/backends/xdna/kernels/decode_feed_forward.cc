// The fused feed-forward block. A core makes its share of the hidden channels, requantises them
// where they are, and multiplies them by their part of the second matrix.
#include "decode.h"

static void run(const Order& order, const Page& page, Memory& memory, Result& result) {
  const Rows rows =
      page.reads_hidden ? Rows{memory.levels, memory.scales} : Rows{order.levels, order.scales};
  project(order, rows, page, memory);
  if (page.then == kHide) requantise(memory.sums, page.outputs, memory, page.target);
  if (page.then == kEmit) copy(result.values, memory.sums, page.outputs);
}

extern "C" void decode_feed_forward(int32_t* order, int32_t* page, int32_t* memory,
                                    int32_t* result) {
  take_page<kFeedForward, run>(order, page, memory, result);
}
