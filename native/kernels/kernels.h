// The contract between the ops and the per-instruction-set kernels.
//
// Kernels keep no state, allocate nothing and start no threads. This header is compiled once per
// instruction set, so it holds only plain data: an inline function here could reach the linker in
// a form that the processor cannot run.
#pragma once

#include <cstddef>
#include <cstdint>

namespace wakeful {

// ---- Bounded int8 (src/wakeful/formats/int8.py gives the reasons) ----
//
// A row is cut into groups of 64. Within a group, values 4j and 4j+1 make one half, 4j+2 and 4j+3
// the other. Each half's L2 norm is at most 181 in both operands, so its dot product fits 16 bits.
constexpr int kGroup = 64;
constexpr int kInt8Limit = 90;         // also the offset that makes a stored weight unsigned
constexpr float kNormTarget = 178.0f;  // rounding adds at most sqrt(32) / 2

// ---- Int7: bounded int8 whose levels are so low that a weight plus an input fits a byte ----
//
// Weights are within 63, and are stored as in int8.
constexpr int kInt7InputLimit = 64;

// ---- Grouped int4 (src/wakeful/formats/int4.py) ----
//
// A nibble picks one of 16 levels, and each group has a signed byte as its scale.
constexpr int kInt4Limit = 32;  // also the offset that makes a level unsigned

// ---- Packed matrices ----
//
// Output columns come in panels of 16, padded with zeros to a whole strip of 64.
//   f32   [panel][depth][16]
//   int8  [panel][depth / 4][16][4], plus kInt8Limit
//   int4  per panel: scales [depth / 64][16], padded to 64 bytes; then [depth / 8][16][4], where
//         low nibbles hold the first four values
constexpr int kPanel = 16;
constexpr int kStrip = 64;

enum class Activation : int { kNone, kGelu, kRelu, kSilu, kSiluGate, kSigmoidGate };

// out = activation(rows x matrix + bias) + residual, for columns [begin, end).
// With a gate, out = (rows x matrix + bias) * silu(residual), or * sigmoid(residual).
struct Product {
  const void* rows;  // f32, or records made by quantize_row
  size_t row_bytes;
  int row_count;
  int depth;
  const void* matrix;
  const float* scales;  // per column; unused for f32
  const float* bias;
  const int32_t* column_terms;  // only in int7: see kernels/vec/winograd.h
  Activation activation;
  const float* residual;  // may be null; laid out as `out`
  float* out;
  size_t out_stride;
  int begin;  // a multiple of kStrip, or in integers of tile_columns; any single panel in int8
  int end;
};

// An f32 matrix of little depth, which with a ReLU makes a wide row from a patch.
struct Expansion {
  const float *matrix, *bias;
  int depth;
};

// ---- Filters that slide along lines (src/wakeful/formats/int16.py) ----
//
// A step along the depth is four bytes: a float, or two int16. The matrix is [panel][step][16][4],
// in whole panels.
constexpr int kLineLimit = 4095;

enum class Ending : int { kNone, kRelu, kGate, kLargest, kLargestMagnitude };

// A line has the first run of each row, then the second of each, and so on.
struct LineRows {
  const float* const* rows;
  int count, runs, run_width;
};

struct Patch {
  const uint8_t* values;
  float scale;
};

// out = patches x matrix + bias + other, and then perhaps a ReLU. With a gate, it is multiplied by
// sigmoid(other) instead. Pooling is left to the caller.
struct PatchProduct {
  const Patch* patches;
  int count;
  int steps;
  const uint8_t* matrix;
  const float *scales, *bias;
  int columns;
  Ending ending;
  const float* other;  // may be null; laid out as `out`
  float* out;          // [count][columns]
};

// ---- An NPU's operands (src/wakeful/formats/operands.py) ----
constexpr int kOperandTile = 64;
constexpr int kOperandGroup = 8;  // values of one row in a sub-tile
enum class OperandFormat : int { kBf16, kBfp16, kInt8 };

// Rows that lie in one row of sub-tiles.
struct OperandRows {
  const float* x;  // [count][depth]
  int count;
  int depth;  // whole tiles
  int sub_rows;
  uint8_t* out;  // the first row's first group
  float* rest;   // laid out as x, and gets what rounding took off; may be null
};

// Rows that become BFP16. A second term is what rounding took off the first.
constexpr int kMostBlockRows = 16;
struct BlockRows {
  const float* x;  // [count][width]
  int count, width;
  int depth;             // the width in whole tiles
  const int32_t* order;  // [depth]; channels past the width are zero
  int sub_rows, terms;
  size_t term_stride;            // bytes
  float* workspace;              // [depth][kMostBlockRows]
  uint8_t* out[kMostBlockRows];  // each row's first block
};

// ---- Key/value cache ----
//
// One head of one slot is a run of blocks of 64 keys. With D the head size padded to 64:
//   keys [D][64] and values [64][D]; then f32 key scales, value scales and key biases [64]
// In int16, entries i and i + 32 along each product's depth lie side by side:
//   keys [D / 64][32][64][2] and values [32][D][2]
constexpr int kKeyBlock = 64;
constexpr int kMaxQueries = 36;

struct CacheHead {
  uint8_t* blocks;
  size_t block_bytes;
  int head_size;
  int padded_size;
  int entry_bytes;  // 1 and 2 are integers, and 4 is f32
};

// One head of one row, which attends to the first `key_count` keys.
struct Query {
  const float* row;
  float* out;
  int key_count;
};

// One head of integer self-attention, in which every row sees every row.
struct IntegerHead {
  size_t stride;  // between rows of the queries, keys, values and output
  int key_count;
  int head_size;
  int padded_size;
  const float* signs;  // [padded_size], for the rotation
  // Filled by prepare_head. Keys are padded to a whole block.
  uint8_t* keys;  // records made by quantize_row
  size_t key_bytes;
  float* key_bias;
  int8_t* values;  // [key / 4][padded_size][4]
  float* value_means;
  float* value_scales;
};
constexpr int kQueryTile = 32;

// One head's table of distances, in the order of the key's row less the query's. A record is int8
// [padded_size], rotated as keys are; the f32 scale; int32 [padded_size / 64] that cancel the
// queries' offset in short sums, and as many for long sums; and the f32 bias, in units of log 2.
struct DistanceTable {
  const uint8_t* centre;  // the record of distance zero
};
// Records of zeros at each end of the table, which whole tiles of queries reach into.
constexpr int kDistanceMargin = 2 * kQueryTile;

// One head of f32 attention with distances. A table's row is head_size floats and then the bias.
struct FloatHead {
  size_t stride;
  int key_count;
  int head_size;
  const float *queries, *keys, *values, *centre;
};

struct Kernels {
  const char* name;
  int tile_rows, tile_columns;  // of an integer product
  // What a thread takes through a stage at once. Its values and the weights passing through fit the
  // second-level cache, and with under half as many rows it would wait for those weights.
  int block_rows;

  // Multiplies by `input_scales`, rotates and rounds. A record is int8 [depth], then the f32 scale,
  // then int32 [depth / 64] that cancel the weights' `offset`; a tier with long sums writes only
  // the last of them, but for int4. `workspace` holds `depth` floats.
  void (*quantize_row)(const float* x, int width, int depth, const float* input_scales, int offset,
                       float* workspace, uint8_t* record);
  // The same for int7, where only this tier's multiply_i7 can read the record.
  void (*quantize_row_i7)(const float* x, int width, int depth, const float* input_scales,
                          int offset, float* workspace, uint8_t* record);
  void (*multiply_f32)(const Product&);
  void (*multiply_i8)(const Product&);
  void (*multiply_i7)(const Product&);
  void (*multiply_i4)(const Product&);

  void (*layer_norm)(const float* x, int width, const float* weight, const float* bias,
                     float epsilon, float* out);
  void (*rms_norm)(const float* x, int width, const float* weight, float epsilon, float* out);
  // Turns the pairs (x[i], x[half + i]). `turns` holds `half` cosines, then as many sines.
  void (*rope)(const float* x, int half, const float* turns, float* out);
  // out = silu(gates) * x.
  void (*gate)(const float* gates, const float* x, int width, float* out);
  // out += factor * levels.
  void (*add_scaled)(const int16_t* levels, int width, float factor, float* out);
  // Rounds x / divisor to a whole number within the limit, and multiplies that by `step`.
  void (*round_to_steps)(const float* x, int width, float divisor, float limit, float step,
                         float* out);
  // out = activation(bias + the sum of sources[t] * weights[t]).
  void (*depthwise)(const float* const* sources, const float* const* weights, int taps, int width,
                    const float* bias, Activation, float* out);
  // The same with no activation, where source t is made from patches[t] as it is needed. `width`
  // is whole strips.
  void (*expanded_depthwise)(const Expansion&, const float* const* patches,
                             const float* const* weights, int taps, int width, const float* bias,
                             float* out);
  // Each writes a line without its padding, and returns its scale. Levels are within kLineLimit.
  float (*lay_line_f32)(const LineRows&, uint8_t* line);
  float (*lay_line_i16)(const LineRows&, uint8_t* line);
  void (*multiply_patches_f32)(const PatchProduct&);
  void (*multiply_patches_i16)(const PatchProduct&);
  // A leaky ReLU of x * scale + shift, for a slope from 0 to 1. `out` may not be `x`.
  void (*rectify)(const float* x, int rows, int width, const float* scale, const float* shift,
                  float slope, size_t out_stride, float* out);
  // Each channel's largest value, or magnitude, over the rows.
  void (*largest)(const float* x, int rows, int width, bool of_magnitudes, float* out);
  // Each channel's mean, and the sum of its squared distances from that. `squares` may be null.
  void (*moments)(const float* x, int rows, int width, float* means, float* squares);
  void (*magnitude)(const float* x, int width, bool squared, float* out);
  void (*lstm_cell)(const float* gates, int width, float* hidden, float* cell);
  // The largest x[i] + factor * slack[i] in each run of 16. `slack` may be null.
  void (*panel_maxima)(const float* x, const float* slack, float factor, int count, float* out);
  // The sum of exp((x[i] - shift) * factor).
  float (*sum_exp)(const float* x, int count, float shift, float factor);

  // Each returns false if it met a value that it cannot encode. Int8's rows are levels already.
  bool (*encode_bf16)(const OperandRows&);
  bool (*encode_bfp16)(const BlockRows&);
  bool (*encode_int8)(const OperandRows&);
  // out = round(sums * gains) * units, where `sums` holds the bits of int32.
  void (*scale_sums)(const float* sums, int width, const float* gains, const float* units,
                     float* out);
  // One row of what a Product does once it has its sums. `out` may be `sums` or `residual`.
  void (*finish_sums)(const float* sums, int width, const float* bias, Activation,
                      const float* residual, float* out);

  void (*write_key)(const CacheHead&, int position, const float* key, const float* value,
                    float bias);
  // Takes up to kMaxQueries. `workspace` holds 2 * count * padded_size floats.
  void (*attend)(const CacheHead&, const Query* queries, int count, float* workspace);
  // As attend, but each query's `out` gets its softmax weights.
  void (*attention_weights)(const CacheHead&, const Query* queries, int count, float* workspace);

  // `bias` may be null. `workspace` holds padded_size floats for each of the padded keys.
  void (*prepare_head)(const IntegerHead&, const float* keys, const float* values,
                       const float* bias, float* workspace);
  // `workspace` holds 2 * kQueryTile * padded_size floats.
  void (*attend_integer)(const IntegerHead&, const float* queries, int count, float* workspace,
                         float* out);

  // For all the window's queries. `workspace` holds kQueryTile * (2 * padded_size + key_count +
  // 2 * kKeyBlock) floats.
  void (*attend_relative)(const IntegerHead&, const DistanceTable&, const float* queries,
                          float* workspace, float* out);
  // For one query. `weights` holds key_count floats.
  void (*attend_relative_f32)(const FloatHead&, int query, float* weights, float* out);

  // Each returns the operations done, or the bytes read.
  double (*peak_f32)(int rounds, float* sink);
  double (*peak_i8)(int rounds, float* sink);
  double (*peak_read)(const uint8_t* bytes, size_t count, float* sink);
};

}  // namespace wakeful
