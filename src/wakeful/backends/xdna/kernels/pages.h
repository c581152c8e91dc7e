// What a core of the decoder's design is sent, keeps and sends back. `decoder/pages.py` mirrors it.
// Every array starts on a multiple of 64 bytes.
#pragma once
#include "vectors.h"

constexpr int kMostWidth = 3072, kMostOutputs = 128, kBlock = 64, kMostHidden = 512;
constexpr int kPayload = 8192, kTableSteps = 256, kShortlist = 64;

// Up to kLanes rows, which every core gets.
struct Order {
  int32_t lows[kLanes], highs[kLanes];  // each row's range of tokens, or of keys
  int32_t wants_scores, unused[7];
  float table[kTableSteps + 16];  // a function from -12 to 12
  float scales[kMostWidth / kGroup * kLanes];
  int8_t levels[kMostWidth * kLanes];
};

enum Program : int32_t { kProjection, kFeedForward, kAttention, kTopK };
enum Then : int32_t { kKeep, kHoldGate, kHide, kSelect, kEmit };
enum Activation : int32_t { kLinear, kByTable, kByGate };

// A block of weights or of a cache, and what to do with it. It stays in the host's memory.
struct Page {
  int32_t number;  // in its column's work
  Program program;
  int32_t outputs, depth;
  int32_t source;  // the first channel that it reads
  int32_t begins;  // whether its sums start afresh
  Activation activation;
  Then then;
  int32_t target;        // the first hidden channel, token or key
  int32_t ends;          // whether its core's candidates or attention are then complete
  int32_t reads_hidden;  // in place of the order's rows
  int32_t unused[5];
  float scales[kMostOutputs], biases[kMostOutputs];
  int8_t weights[kPayload];  // [outputs / kSide][depth][kSide]
};

// What a core keeps from page to page. No run reads what an earlier one left.
struct Memory {
  float sums[kMostOutputs * kLanes];
  float held[kBlock * kLanes];  // gates, or a page's attention weights
  float peak[kTile], total[kTile];
  float scales[kMostHidden / kGroup * kLanes];
  int8_t levels[kMostHidden * kLanes];
  int32_t best_scores[kLanes * kShortlist], best_tokens[kLanes * kShortlist];  // best first
};

struct Result {
  int32_t number;  // of the last page that went into it
  int32_t unused[15];
  float peak[kTile], total[kTile];
  union {
    float values[kMostOutputs * kLanes];
    int32_t tokens[kLanes * kShortlist];
  };
};

static_assert(sizeof(Order) == ORDER_BYTES && sizeof(Page) == PAGE_BYTES);
static_assert(sizeof(Memory) == MEMORY_BYTES && sizeof(Result) == RESULT_BYTES);
