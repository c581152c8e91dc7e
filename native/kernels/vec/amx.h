// Int8 and int7 products on AMX, whose eight registers each hold up to 16 rows of 64 bytes.
//
// One group of a packed panel is laid out as the instruction's second operand, and one group of 16
// records as its first. The sums are the same integers as the vector tile's.
//
// Registers 0 to 3 hold two by two tiles of sums, 4 and 5 the rows, and 6 and 7 the weights.

constexpr int kAmxRows = 16, kAmxVectors = 2, kAmxColumns = kAmxVectors * kLanes;
// With fewer rows, the vector tile keeps up with memory.
constexpr int kLeastAmxRows = 2 * kIntRows + 1;
// Rows are read again for every 32 columns, so they must stay in the second-level cache.
constexpr int kMostAmxRowBytes = 1 << 20;

// Holds the registers for one product. So another library on this thread may set its own shapes,
// and a thread that is not multiplying has no 8 KB of state to save, or to keep its core awake.
class AmxRegisters {
 public:
  explicit AmxRegisters(int height) {
    struct alignas(64) {
      uint8_t palette = 1, start_row = 0, reserved[14] = {};
      uint16_t row_bytes[16] = {};
      uint8_t rows[16] = {};
    } shapes;
    for (int i = 0; i < 8; ++i) {
      shapes.row_bytes[i] = 64;
      shapes.rows[i] = uint8_t(i < 6 ? height : kGroupSteps);
    }
    publish(&shapes);
    _tile_loadconfig(&shapes);
    publish(&shapes);
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
  }
  ~AmxRegisters() { _tile_release(); }

  // GCC's intrinsics do not tell it what memory they read, and it would drop the writes.
  static WAKEFUL_INLINE void publish(const void* p) { __asm__ volatile("" : : "r"(p) : "memory"); }
};

using AmxSums = int32_t[2 * kAmxRows][kAmxColumns];

// One or two tiles of rows, times two panels. All tiles have one height, so the last may begin
// among the rows of the one before.
struct AmxBlock {
  int upper, lower;  // each tile's first row
  int row, end;      // the rows that no earlier block had
  int column;

  bool is_pair() const { return lower > upper; }
};

// The rows pass through once, with a hint that leaves the weights in the first-level cache.
WAKEFUL_INLINE void add_group(const AmxBlock& block, const Records& rows,
                              const Panels<kAmxVectors>& panels, int group) {
  const size_t step = size_t(group) * kGroupSteps;
  _tile_stream_loadd(4, rows.at(block.upper, step), rows.row_bytes);
  _tile_loadd(6, panels.at(step, 0), 64);
  _tile_dpbsud(0, 4, 6);
  _tile_loadd(7, panels.at(step, 1), 64);
  _tile_dpbsud(1, 4, 7);
  if (!block.is_pair()) return;
  _tile_stream_loadd(5, rows.at(block.lower, step), rows.row_bytes);
  _tile_dpbsud(2, 5, 6);
  _tile_dpbsud(3, 5, 7);
}

WAKEFUL_INLINE void take_sums(const AmxBlock& block, AmxSums& sums) {
  _tile_stored(0, sums[0], sizeof sums[0]);
  _tile_zero(0);
  _tile_stored(1, sums[0] + kLanes, sizeof sums[0]);
  _tile_zero(1);
  if (!block.is_pair()) return;
  _tile_stored(2, sums[block.lower - block.upper], sizeof sums[0]);
  _tile_zero(2);
  _tile_stored(3, sums[block.lower - block.upper] + kLanes, sizeof sums[0]);
  _tile_zero(3);
}

// A block's epilogue can take as long as its sums. So it is done in pieces between the next
// block's groups, where the vector units and AMX work side by side.
constexpr int kPieceRows = 4, kPieces = 2 * kAmxRows / kPieceRows;

WAKEFUL_INLINE Corner corner_of(const Product& p, const AmxBlock& block, int row) {
  return corner_at(p, row, smaller(kPieceRows, block.end - row), block.column, kAmxColumns);
}

WAKEFUL_INLINE void fetch_piece(const Product& p, const AmxBlock& block, int piece) {
  const int row = block.row + piece * kPieceRows;
  if (row < block.end) fetch_corner<kAmxColumns>(p, corner_of(p, block, row));
}

WAKEFUL_INLINE void finish_piece(const Product& p, const Records& rows, const AmxBlock& block,
                                 const AmxSums& sums, int piece) {
  const int row = block.row + piece * kPieceRows;
  if (row >= block.end) return;
  const Corner corner = corner_of(p, block, row);
  alignas(64) TileSums scaled;
  for (int r = 0; r < corner.rows; ++r) {
    const Ints correction = splat_int(rows.correction(row + r, p.depth / kGroup - 1));
    WAKEFUL_UNROLL
    for (int i = 0; i < kAmxColumns; i += kLanes) {
      const Ints total = load_ints(&sums[row + r - block.upper][i]) + correction;
      store(&scaled[r][i], to_float(total) * splat(rows.scale(row + r)));
    }
  }
  finish_tile<kAmxVectors>(p, corner, scaled);
}

void multiply_rows_by_amx(const Product& p, int first_row, int end_row) {
  const int tiles = divide_up(end_row - first_row, kAmxRows), blocks = divide_up(tiles, 2);
  const int height = divide_up(end_row - first_row, tiles), groups = p.depth / kGroup;
  // The blocks share the fetching of the next two panels, so that memory is read at an even pace.
  const int fetches = divide_up(kGroupSteps, blocks);
  const size_t ahead_step = divide_up(64 * kGroupSteps, blocks * fetches);
  const size_t panel_bytes = size_t(p.depth) * kPanel;
  const Records rows{static_cast<const uint8_t*>(p.rows), p.row_bytes, p.depth};
  const AmxRegisters registers(height);
  alignas(64) AmxSums sums;
  AmxBlock summed{};
  for (int column = p.begin; column < p.end; column += kAmxColumns) {
    const uint8_t* first = static_cast<const uint8_t*>(p.matrix) + column / kPanel * panel_bytes;
    const uintptr_t next = reinterpret_cast<uintptr_t>(first) + kAmxVectors * panel_bytes;
    Panels<kAmxVectors> panels{first, panel_bytes, next, ahead_step, column};
    fetch_floats(p.scales, column, kAmxColumns);
    fetch_floats(p.bias, column, kAmxColumns);
    for (int row = first_row; row < end_row; row += 2 * height) {
      const AmxBlock block{smaller(row, end_row - height), smaller(row + height, end_row - height),
                           row, smaller(row + 2 * height, end_row), column};
      for (int group = 0, piece = 0; group < groups; ++group) {
        add_group(block, rows, panels, group);
        for (int i = 0; i < fetches; ++i) panels.fetch_ahead();
        for (; (piece + 1) * groups <= (group + 1) * kPieces; ++piece) {
          finish_piece(p, rows, summed, sums, piece);
          fetch_piece(p, block, piece);
        }
      }
      take_sums(block, sums);
      summed = block;
    }
  }
  for (int piece = 0; piece < kPieces; ++piece) finish_piece(p, rows, summed, sums, piece);
}

void multiply_by_amx(const Product& p) {
  if (p.row_count < kLeastAmxRows || p.end - p.begin <= kPanel) return multiply_bytes<Int8Tile>(p);
  const int passes = int((p.row_count * p.row_bytes - 1) / kMostAmxRowBytes) + 1;
  const int each = divide_up(p.row_count, passes * 2 * kAmxRows) * 2 * kAmxRows;
  for (int row = 0; row < p.row_count; row += each)
    multiply_rows_by_amx(p, row, smaller(row + each, p.row_count));
}

// The bare instruction, with its operands in the registers.
double peak_amx(int rounds, float*) {
  constexpr int kRepeats = 4;
  const AmxRegisters registers(kAmxRows);
  for (int round = 0; round < kRepeats * rounds; ++round) {
    _tile_dpbsud(0, 4, 6);
    _tile_dpbsud(1, 4, 7);
    _tile_dpbsud(2, 5, 6);
    _tile_dpbsud(3, 5, 7);
  }
  return 2.0 * kRepeats * kGroup * 2 * kAmxRows * kAmxColumns * rounds;
}
