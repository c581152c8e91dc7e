// Matrix products with their epilogue. One row is the same code with a one-row tile, so a row's
// bits do not depend on its neighbours.

// Bytes from a tile's first panel to its vector `v`. One step of a panel is 64 bytes.
WAKEFUL_INLINE size_t vector_offset(int v, size_t panel_bytes) {
  return size_t(v * kLanes / kPanel) * panel_bytes + size_t(v * kLanes % kPanel) * 4;
}

// A tile's columns, and the place from which later ones are fetched meanwhile. That place is an
// integer because it may lie past the matrix, where a prefetch does no harm.
template <int kVectors>
struct Panels {
  static constexpr int kCount = (kVectors * kLanes + kPanel - 1) / kPanel;

  const uint8_t* first;
  size_t panel_bytes;
  uintptr_t ahead;
  size_t ahead_step;
  int column;  // the first; in its panel, a column takes four bytes a line

  WAKEFUL_INLINE const uint8_t* at(size_t line, int v) const {
    return first + 64 * line + vector_offset(v, panel_bytes);
  }
  WAKEFUL_INLINE void fetch_ahead(int lines = 1) {
    WAKEFUL_UNROLL
    for (int p = 0; p < kCount; ++p) WAKEFUL_PREFETCH(ahead + p * panel_bytes);
    ahead += lines * ahead_step;
  }
};

// With kRunSteps tiles or more to share the fetching, a run moves on by at most a line.
template <int kVectors, bool kFetchesOnceARun>
struct Int8Panels : Panels<kVectors> {
  WAKEFUL_INLINE Ints load(size_t start, int step, int v) const {
    return remove_offset<kInt8Limit>(load_ints(this->at(start + step, v)));
  }
  WAKEFUL_INLINE void prefetch(int step) {
    if (!kFetchesOnceARun || step == 0) this->fetch_ahead(kFetchesOnceARun ? kRunSteps : 1);
  }
};

// LEVELS of formats/int4.py, plus kInt4Limit.
#define WAKEFUL_LEVELS 0, 7, 12, 16, 20, 23, 26, 29, 32, 35, 38, 41, 45, 49, 54, 60
alignas(64) constexpr uint8_t kInt4Levels[64] = {WAKEFUL_LEVELS, WAKEFUL_LEVELS, WAKEFUL_LEVELS,
                                                 WAKEFUL_LEVELS};

template <int kVectors>
struct Int4Panels : Panels<kVectors> {
  Ints levels = remove_offset<kInt4Limit>(load_ints(kInt4Levels));

  WAKEFUL_INLINE Ints load(size_t start, int step, int v) const {
    const Ints both = load_ints(this->at(start / 2 + step / 2, v));
    return look_up(levels, (step % 2 ? shift_right<4>(both) : both) & splat_int(0x0F0F0F0F));
  }
  WAKEFUL_INLINE void prefetch(int step) {
    if (step % 2) this->fetch_ahead();
  }
};

// A tile's sums, on their way to the epilogue that all tile shapes share.
constexpr int kMostTileRows = kFloatRows > kIntRows ? kFloatRows : kIntRows;
using TileSums = float[kMostTileRows][kStrip];

// Where a tile's result goes.
struct Corner {
  int rows, column, columns;
  float* out;
  const float* residual;
};

WAKEFUL_INLINE Corner corner_at(const Product& p, int row, int rows, int column, int most_columns) {
  const size_t at = row * p.out_stride + column;
  return {rows, column, smaller(most_columns, p.end - column), p.out + at,
          p.residual ? p.residual + at : nullptr};
}

template <Activation kActivation, int kVectors>
WAKEFUL_NOINLINE void finish_as(const Product& p, const Corner& corner, TileSums& sums) {
  Vec scales[kVectors], bias[kVectors];
  WAKEFUL_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    scales[v] = p.scales ? load(p.scales + corner.column + v * kLanes) : splat(1.0f);
    bias[v] = load(p.bias + corner.column + v * kLanes);
  }
  // A tile that is cut short by the last column is finished in place, and then copied.
  const bool whole = corner.columns == kVectors * kLanes;
  const size_t stride = whole ? p.out_stride : kStrip;
  const float* residual = whole ? corner.residual : nullptr;
  float* out = whole ? corner.out : sums[0];
  const int rows = corner.rows;
  const auto value = [&](int r, int v) {
    return activated(mul_add(load(&sums[r][v * kLanes]), scales[v], bias[v]), kActivation);
  };
  const auto write = [&](float* to, size_t step, auto source) {
    WAKEFUL_NO_UNROLL
    for (int r = 0; r < rows; ++r) {
      Vec values[kVectors];
      WAKEFUL_UNROLL
      for (int v = 0; v < kVectors; ++v) values[v] = source(r, v);
      WAKEFUL_UNROLL
      for (int v = 0; v < kVectors; ++v) store(to + r * step + v * kLanes, values[v]);
    }
  };
  if (!residual) return write(out, stride, value);
  // Rows are often a multiple of 4 KB apart, and then a load waits for each store before it.
  write(sums[0], kStrip, [&](int r, int v) {
    return join(value(r, v), load(residual + r * stride + v * kLanes), kActivation);
  });
  write(out, stride, [&](int r, int v) { return load(&sums[r][v * kLanes]); });
}

WAKEFUL_NOINLINE void copy_short_tile(const Product& p, const Corner& corner,
                                      const TileSums& values) {
  for (int r = 0; r < corner.rows; ++r) {
    WAKEFUL_NO_UNROLL
    for (int i = 0; i < corner.columns; i += kLanes) {
      const size_t at = r * p.out_stride + i;
      Vec value = load(&values[r][i]);
      if (corner.residual) {
        const Vec residual = load_some(corner.residual + at, corner.columns - i);
        value = join(value, residual, p.activation);
      }
      store_some(corner.out + at, corner.columns - i, value);
    }
  }
}

template <int kVectors>
WAKEFUL_INLINE void finish_tile(const Product& p, const Corner& corner, TileSums& sums) {
  with_constant<int(Activation::kSigmoidGate) + 1>(int(p.activation) + 1, [&](auto number) {
    finish_as<Activation(decltype(number)::value - 1), kVectors>(p, corner, sums);
  });
  if (corner.columns < kVectors * kLanes) copy_short_tile(p, corner, sums);
}

// Fetched while the tile is computed, so that the epilogue waits for no memory.
template <int kColumns>
WAKEFUL_INLINE void fetch_corner(const Product& p, const Corner& corner) {
  for (size_t r = 0; r < size_t(corner.rows); ++r) {
    WAKEFUL_UNROLL
    for (size_t i = 0; i < kColumns; i += 16) {
      const size_t at = (r * p.out_stride + i) * sizeof(float);
      WAKEFUL_CLAIM(reinterpret_cast<uintptr_t>(corner.out) + at);
      if (corner.residual) WAKEFUL_PREFETCH(reinterpret_cast<uintptr_t>(corner.residual) + at);
    }
  }
}

struct FloatTile {
  static constexpr int kMostRows = kFloatRows, kMostVectors = kFloatVectors;
  static constexpr bool kTakesOnePanel = false;
  static size_t panel_bytes(size_t depth) { return depth * kPanel * sizeof(float); }

  template <int kRows, int kVectors>
  WAKEFUL_NOINLINE static void run(const Product& p, int row, const Panels<kVectors>& panels,
                                   TileSums& out) {
    const size_t stride = p.row_bytes / sizeof(float);
    const float* rows = static_cast<const float*>(p.rows) + row * stride;
    Panels<kVectors> columns = panels;
    Vec sums[kRows][kVectors];
    for_tile<kRows, kVectors>([&](int r, int v) { sums[r][v] = splat(0.0f); });
    for (size_t k = 0; k < size_t(p.depth); ++k) {
      Vec weights[kVectors];
      WAKEFUL_UNROLL
      for (int v = 0; v < kVectors; ++v)
        weights[v] = load(reinterpret_cast<const float*>(columns.at(k, v)));
      columns.fetch_ahead();
      for_tile<kRows, kVectors>([&](int r, int v) {
        sums[r][v] = mul_add(splat(rows[r * stride + k]), weights[v], sums[r][v]);
      });
    }
    for_tile<kRows, kVectors>([&](int r, int v) { store(&out[r][v * kLanes], sums[r][v]); });
  }
};

template <bool kIsOneOfMany>
struct Int8Tile {
  static constexpr int kMostRows = kIntRows, kMostVectors = kIntVectors;
  static constexpr bool kTakesOnePanel = true;
  static size_t panel_bytes(size_t depth) { return depth * kPanel; }

  template <int kRows, int kVectors>
  WAKEFUL_NOINLINE static void run(const Product& p, int row, const Panels<kVectors>& panels,
                                   TileSums& out) {
    const Records rows{static_cast<const uint8_t*>(p.rows) + row * p.row_bytes, p.row_bytes,
                       p.depth};
    Ints totals[kRows][kVectors];
    dot_tile(totals, rows, Int8Panels<kVectors, kIsOneOfMany>{panels}, p.depth / kGroup);
    for_tile<kRows, kVectors>([&](int r, int v) {
      store(&out[r][v * kLanes], to_float(totals[r][v]) * splat(rows.scale(r)));
    });
  }
};

struct Int4Tile {
  static constexpr int kMostRows = kIntRows, kMostVectors = kIntVectors;
  static constexpr bool kTakesOnePanel = false;
  static size_t scale_lines(size_t depth) { return (depth / kGroup * kPanel + 63) / 64; }
  static size_t panel_bytes(size_t depth) { return 64 * scale_lines(depth) + depth * kPanel / 2; }

  template <int kRows, int kVectors>
  WAKEFUL_NOINLINE static void run(const Product& p, int row, const Panels<kVectors>& panels,
                                   TileSums& out) {
    const Records rows{static_cast<const uint8_t*>(p.rows) + row * p.row_bytes, p.row_bytes,
                       p.depth};
    const int8_t* scales =
        reinterpret_cast<const int8_t*>(panels.first - panels.column % kPanel * 3);
    Int4Panels<kVectors> columns{panels};
    for (size_t line = scale_lines(p.depth); line > 0; --line, columns.first += 64)
      columns.fetch_ahead();
    Vec sums[kRows][kVectors];
    for_tile<kRows, kVectors>([&](int r, int v) { sums[r][v] = splat(0.0f); });
    for (int group = 0; group < p.depth / kGroup; ++group) {
      Ints totals[kRows][kVectors];
      dot_tile(totals, RecordGroup{rows, group}, columns, 1);
      WAKEFUL_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec scale =
            load(scales + v * kLanes / kPanel * panels.panel_bytes + v * kLanes % kPanel);
        WAKEFUL_UNROLL
        for (int r = 0; r < kRows; ++r)
          sums[r][v] = mul_add(to_float(totals[r][v]), scale, sums[r][v]);
      }
      scales += kPanel;
      columns.first += kGroup * kPanel / 2;
    }
    for_tile<kRows, kVectors>(
        [&](int r, int v) { store(&out[r][v * kLanes], sums[r][v] * splat(rows.scale(r))); });
  }
};

// Rows are cut into tiles of nearly equal height, which share the fetching of the next columns
// so that memory is read at an even pace.
struct RowTiles {
  int count, height, taller;  // the first `taller` tiles have one more row
  size_t panel_bytes, share_bytes, ahead_step;
};

template <class Tile, int kVectors, int kMostRows = Tile::kMostRows>
WAKEFUL_INLINE void multiply_columns(const Product& p, const RowTiles& tiles, int column) {
  constexpr int kColumns = kVectors * kLanes;
  const uint8_t* first = static_cast<const uint8_t*>(p.matrix) +
                         column / kPanel * tiles.panel_bytes + column % kPanel * 4;
  // The columns past the last are another thread's. Fetching them would waste the bandwidth that
  // a product of few rows is short of, so the last columns fetch just ahead of themselves. So
  // does a tile of one row, which has no arithmetic to hide a longer lead behind.
  const bool is_near = kMostRows == 1 || (column + kColumns >= p.end && tiles.count <= 2);
  const size_t lead = is_near ? 512 : (kColumns + kPanel - 1) / kPanel * tiles.panel_bytes;
  const uintptr_t next = reinterpret_cast<uintptr_t>(first) + lead;
  if (p.scales) fetch_floats(p.scales, column, kColumns);
  fetch_floats(p.bias, column, kColumns);
  if (p.column_terms)
    fetch_floats(reinterpret_cast<const float*>(p.column_terms), column, kColumns);
  alignas(64) TileSums sums;
  for (int tile = 0, row = 0; tile < tiles.count; ++tile) {
    const int height = tiles.height + (tile < tiles.taller);
    const Panels<kVectors> panels{first, tiles.panel_bytes, next + tile * tiles.share_bytes,
                                  tiles.ahead_step, column};
    const Corner corner = corner_at(p, row, height, column, kColumns);
    fetch_corner<kColumns>(p, corner);
    with_constant<kMostRows>(height, [&](auto rows) {
      Tile::template run<decltype(rows)::value, kVectors>(p, row, panels, sums);
    });
    finish_tile<kVectors>(p, corner, sums);
    row += height;
  }
}

template <class Tile>
void multiply(const Product& p) {
  const int count = (p.row_count + Tile::kMostRows - 1) / Tile::kMostRows;
  const size_t panel_bytes = Tile::panel_bytes(p.depth);
  const RowTiles tiles{count,       p.row_count / count, p.row_count % count,
                       panel_bytes, panel_bytes / count, size_t(64 + count - 1) / count};
  constexpr int kWide = Tile::kMostVectors * kLanes;
  if constexpr (kWide > kPanel && Tile::kTakesOnePanel) {
    if (p.end - p.begin <= kPanel)
      return multiply_columns<Tile, kPanel / kLanes>(p, tiles, p.begin);
  }
  int column = p.begin;
  // One row is bound by memory, which gives a third more to four streams than to one.
  constexpr int kWidest = kStrip < 8 * kLanes ? kStrip : 8 * kLanes;
  if constexpr (kWide < kWidest) {
    for (; p.row_count == 1 && column + kWidest <= p.end; column += kWidest)
      multiply_columns<Tile, kWidest / kLanes, 1>(p, tiles, column);
  }
  for (; column < p.end; column += kWide)
    multiply_columns<Tile, Tile::kMostVectors>(p, tiles, column);
}

template <template <bool> class Tile>
void multiply_bytes(const Product& p) {
  p.row_count > (kRunSteps - 1) * Tile<true>::kMostRows ? multiply<Tile<true>>(p)
                                                        : multiply<Tile<false>>(p);
}
