// AMX's intrinsics in software, as Intel's manual defines them. Where the processor would raise an
// exception, these abort.
#pragma once

#include <stdlib.h>

namespace amx_stand_in {
namespace {

constexpr int kTiles = 8, kMostRows = 16, kMostRowBytes = 64;

struct Tile {
  int rows, row_bytes;
  uint8_t bytes[kMostRows][kMostRowBytes];
};
thread_local Tile tiles[kTiles];

inline void fault_unless(bool condition) {
  if (!condition) abort();
}

inline Tile& configured(int number) {
  fault_unless(number < kTiles && tiles[number].rows > 0 && tiles[number].row_bytes % 4 == 0);
  return tiles[number];
}

inline void release() { memset(tiles, 0, sizeof tiles); }

// Byte 0 is the palette. Each tile's bytes per row are from byte 16 on, and its rows from 48 on.
inline void configure(const void* configuration) {
  const uint8_t* bytes = static_cast<const uint8_t*>(configuration);
  fault_unless(bytes[0] == 1);
  for (int i = 1; i < 64; ++i)
    fault_unless(!bytes[i] || (i >= 16 && i < 16 + 2 * kTiles) || (i >= 48 && i < 48 + kTiles));
  release();
  for (int i = 0; i < kTiles; ++i) {
    const int rows = tiles[i].rows = bytes[48 + i];
    const int row_bytes = tiles[i].row_bytes = bytes[16 + 2 * i] | bytes[17 + 2 * i] << 8;
    fault_unless(rows <= kMostRows && row_bytes <= kMostRowBytes && !rows == !row_bytes);
  }
}

inline void zero(int number) { memset(configured(number).bytes, 0, sizeof Tile::bytes); }

inline void load(int number, const void* base, size_t stride) {
  Tile& tile = configured(number);
  for (int row = 0; row < tile.rows; ++row)
    memcpy(tile.bytes[row], static_cast<const uint8_t*>(base) + row * stride, tile.row_bytes);
}

inline void store(int number, void* base, size_t stride) {
  const Tile& tile = configured(number);
  for (int row = 0; row < tile.rows; ++row)
    memcpy(static_cast<uint8_t*>(base) + row * stride, tile.bytes[row], tile.row_bytes);
}

inline void dot_signed_by_unsigned(int sums, int left, int right) {
  Tile &c = configured(sums), &a = configured(left), &b = configured(right);
  fault_unless(sums != left && sums != right && left != right);
  fault_unless(c.rows == a.rows && c.row_bytes == b.row_bytes && a.row_bytes == 4 * b.rows);
  for (int m = 0; m < c.rows; ++m) {
    for (int n = 0; n < c.row_bytes; n += 4) {
      uint32_t sum;
      memcpy(&sum, &c.bytes[m][n], sizeof sum);
      for (int k = 0; k < a.row_bytes; ++k)
        sum += int8_t(a.bytes[m][k]) * b.bytes[k / 4][n + k % 4];
      memcpy(&c.bytes[m][n], &sum, sizeof sum);
    }
  }
}

}  // namespace
}  // namespace amx_stand_in

#undef _tile_zero
#undef _tile_loadd
#undef _tile_stream_loadd
#undef _tile_stored
#undef _tile_dpbsud
#define _tile_loadconfig amx_stand_in::configure
#define _tile_release amx_stand_in::release
#define _tile_zero amx_stand_in::zero
#define _tile_loadd amx_stand_in::load
#define _tile_stream_loadd amx_stand_in::load
#define _tile_stored amx_stand_in::store
#define _tile_dpbsud amx_stand_in::dot_signed_by_unsigned
