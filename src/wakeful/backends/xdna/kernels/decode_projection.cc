// A projection: blocks of outputs, each summed over its pages and then activated.
#include "decode.h"

static void run(const Order& order, const Page& page, Memory& memory, Result& result) {
  project(order, {order.levels, order.scales}, page, memory);
  if (page.then == kEmit) copy(result.values, memory.sums, page.outputs);
}

extern "C" void decode_projection(int32_t* order, int32_t* page, int32_t* memory, int32_t* result) {
  take_page<kProjection, run>(order, page, memory, result);
}
