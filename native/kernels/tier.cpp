// One instruction set's kernels. The build compiles this file once per tier, and names the tier
// in WAKEFUL_TIER and its vector header in WAKEFUL_VECTORS. All but the table has internal
// linkage, so the linker cannot mix two tiers' copies of a function.
#include "kernels/vec/prelude.h"

#define WAKEFUL_QUOTE(name) #name
#define WAKEFUL_NAME_OF(name) WAKEFUL_QUOTE(name)

namespace wakeful::WAKEFUL_TIER {
namespace {

// Each header builds on those before it.
// clang-format off
#include WAKEFUL_VECTORS
#if WAKEFUL_I8MM
#include "kernels/vec/i8mm.h"
#endif
#include "kernels/generic/math.h"
#include "kernels/generic/rows.h"
#include "kernels/generic/operands.h"
#include "kernels/generic/quantize.h"
#include "kernels/generic/tile.h"
#include "kernels/generic/multiply.h"
#if WAKEFUL_WINOGRAD
#include "kernels/vec/winograd.h"
#endif
#if WAKEFUL_AMX
#include "kernels/vec/amx.h"
#endif
#include "kernels/generic/depthwise.h"
#include "kernels/generic/channels.h"
#include "kernels/generic/line_conv.h"
#include "kernels/generic/cache_blocks.h"
#include "kernels/generic/paired_attention.h"
#include "kernels/generic/cached_attention.h"
#include "kernels/generic/integer_attention.h"
#include "kernels/generic/relative_attention.h"
#include "kernels/generic/peak.h"
// clang-format on

constexpr int kBlockRows = 48;  // for a cache of 1 MB

constexpr Kernels kTable = {
    WAKEFUL_NAME_OF(WAKEFUL_TIER),
    kIntRows,
    kIntVectors * kLanes < kPanel ? kPanel : kIntVectors * kLanes,
    kBlockRows,
    quantize_row<kInt8Limit>,
    quantize_row<kInt7InputLimit>,
    multiply<FloatTile>,
    multiply_bytes<Int8Tile>,
    multiply_bytes<Int8Tile>,
    multiply<Int4Tile>,
    layer_norm,
    rms_norm,
    rope,
    gate,
    add_scaled,
    round_to_steps,
    depthwise,
    expanded_depthwise,
    lay_line_f32,
    lay_line_i16,
    multiply_patches<FloatSteps>,
    multiply_patches<PairSteps>,
    rectify,
    largest,
    moments,
    magnitude,
    lstm_cell,
    panel_maxima,
    sum_exp,
    encode_bf16,
    encode_bfp16,
    encode_int8,
    scale_sums,
    finish_sums,
    write_key,
    attend,
    attention_weights,
    prepare_head,
    attend_integer,
    attend_relative,
    attend_relative_f32,
    peak_f32,
    peak_i8,
    peak_read,
};

}  // namespace

extern const Kernels kKernels = kTable;

}  // namespace wakeful::WAKEFUL_TIER

#if WAKEFUL_WINOGRAD
namespace wakeful::avx512_zen {

// A constant, since no code of this file may run before the processor has been asked.
extern constexpr Kernels kKernels = [] {
  using namespace WAKEFUL_TIER;
  Kernels table = kTable;
  table.name = "avx512_zen";
  table.quantize_row_i7 = quantize_row_for_winograd;
  table.multiply_i7 = multiply_bytes<WinogradTile>;
  return table;
}();

}  // namespace wakeful::avx512_zen
#endif

#if WAKEFUL_AMX
namespace wakeful::amx {

extern constexpr Kernels kKernels = [] {
  using namespace WAKEFUL_TIER;
  Kernels table = kTable;
  table.name = "amx";
  table.tile_rows = kAmxRows;
  table.block_rows = 2 * kBlockRows;  // these cores have 2 MB
  table.multiply_i8 = table.multiply_i7 = multiply_by_amx;
  table.peak_i8 = peak_amx;
  return table;
}();

}  // namespace wakeful::amx
#endif
