// 512-bit vectors: AVX-512 F, BW, DQ and VL, and VNNI where WAKEFUL_VNNI is set. See portable.h.

constexpr int kLanes = 16;
constexpr int kFloatRows = 6, kFloatVectors = 4;
constexpr int kIntRows = 6, kIntVectors = WAKEFUL_VNNI ? 4 : 2;
constexpr int kKeyRows = 8, kQueryVectors = 2;
constexpr int kAccumulators = 24;
constexpr bool kShortSums = !WAKEFUL_VNNI;
constexpr bool kSignedWeights = false;

struct Vec {
  __m512 v;
};
struct Ints {
  __m512i v;
};

WAKEFUL_INLINE Vec load(const float* p) { return {_mm512_loadu_ps(p)}; }
WAKEFUL_INLINE Vec load(const int8_t* p) {
  return {_mm512_cvtepi32_ps(
      _mm512_cvtepi8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(p))))};
}
WAKEFUL_INLINE Vec load(const int16_t* p) {
  return {_mm512_cvtepi32_ps(
      _mm512_cvtepi16_epi32(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(p))))};
}
WAKEFUL_INLINE void store(float* p, Vec x) { _mm512_storeu_ps(p, x.v); }
WAKEFUL_INLINE Vec splat(float x) { return {_mm512_set1_ps(x)}; }
WAKEFUL_INLINE Vec operator+(Vec a, Vec b) { return {_mm512_add_ps(a.v, b.v)}; }
WAKEFUL_INLINE Vec operator-(Vec a, Vec b) { return {_mm512_sub_ps(a.v, b.v)}; }
WAKEFUL_INLINE Vec operator*(Vec a, Vec b) { return {_mm512_mul_ps(a.v, b.v)}; }
WAKEFUL_INLINE Vec operator/(Vec a, Vec b) { return {_mm512_div_ps(a.v, b.v)}; }
WAKEFUL_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return {_mm512_fmadd_ps(a.v, b.v, c.v)}; }
WAKEFUL_INLINE Vec max(Vec a, Vec b) { return {_mm512_max_ps(a.v, b.v)}; }
WAKEFUL_INLINE Vec min(Vec a, Vec b) { return {_mm512_min_ps(a.v, b.v)}; }
WAKEFUL_INLINE Vec abs(Vec x) { return {_mm512_abs_ps(x.v)}; }
WAKEFUL_INLINE Vec sqrt(Vec x) { return {_mm512_sqrt_ps(x.v)}; }
WAKEFUL_INLINE Vec where_greater(Vec a, Vec b, Vec x) {
  return {_mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a.v, b.v, _CMP_GT_OQ), x.v)};
}
template <int kDistance>
WAKEFUL_INLINE Vec swap(Vec x) {
  if constexpr (kDistance == 1) return {_mm512_permute_ps(x.v, 0xB1)};
  if constexpr (kDistance == 2) return {_mm512_permute_ps(x.v, 0x4E)};
  if constexpr (kDistance == 4) return {_mm512_shuffle_f32x4(x.v, x.v, 0xB1)};
  return {_mm512_shuffle_f32x4(x.v, x.v, 0x4E)};
}
WAKEFUL_INLINE float first(Vec x) { return _mm_cvtss_f32(_mm512_castps512_ps128(x.v)); }

WAKEFUL_INLINE Ints bits(Vec x) { return {_mm512_castps_si512(x.v)}; }
WAKEFUL_INLINE Vec from_bits(Ints x) { return {_mm512_castsi512_ps(x.v)}; }
WAKEFUL_INLINE Vec to_float(Ints x) { return {_mm512_cvtepi32_ps(x.v)}; }
WAKEFUL_INLINE Ints load_ints(const void* p) { return {_mm512_loadu_si512(p)}; }
WAKEFUL_INLINE void store_ints(void* p, Ints x) { _mm512_storeu_si512(p, x.v); }
WAKEFUL_INLINE void store_low_bytes(void* p, Ints x) {
  _mm_storeu_si128(static_cast<__m128i*>(p), _mm512_cvtepi32_epi8(x.v));
}
WAKEFUL_INLINE void store_low_halves(void* p, Ints x) {
  _mm256_storeu_si256(static_cast<__m256i*>(p), _mm512_cvtepi32_epi16(x.v));
}
WAKEFUL_INLINE Ints splat_int(uint32_t x) { return {_mm512_set1_epi32(int(x))}; }
WAKEFUL_INLINE Ints operator+(Ints a, Ints b) { return {_mm512_add_epi32(a.v, b.v)}; }
WAKEFUL_INLINE Ints operator&(Ints a, Ints b) { return {_mm512_and_si512(a.v, b.v)}; }
WAKEFUL_INLINE Ints operator|(Ints a, Ints b) { return {_mm512_or_si512(a.v, b.v)}; }
template <int kBits>
WAKEFUL_INLINE Ints shift_left(Ints x) {
  return {_mm512_slli_epi32(x.v, kBits)};
}
template <int kBits>
WAKEFUL_INLINE Ints shift_right(Ints x) {
  return {_mm512_srli_epi32(x.v, kBits)};
}
WAKEFUL_INLINE Ints look_up(Ints table, Ints x) { return {_mm512_shuffle_epi8(table.v, x.v)}; }
template <int kOffset>
WAKEFUL_INLINE Ints remove_offset(Ints weights) {
  return weights;
}

#if WAKEFUL_VNNI
WAKEFUL_INLINE Ints dot(Ints sum, Ints weights, Ints row) {
#ifdef WAKEFUL_DOT_IN_PLACE
  __m512i total = sum.v;
  __asm__("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(weights.v), "v"(row.v));
  return {total};
#else
  return {_mm512_dpbusd_epi32(sum.v, weights.v, row.v)};
#endif
}
WAKEFUL_INLINE Ints widen(Ints sum) { return sum; }
#else
WAKEFUL_INLINE Ints dot(Ints sum, Ints weights, Ints row) {
  __m512i halves = _mm512_add_epi16(sum.v, _mm512_maddubs_epi16(weights.v, row.v));
  WAKEFUL_PIN(halves);
  return {halves};
}
WAKEFUL_INLINE Ints widen(Ints sum) { return {_mm512_madd_epi16(sum.v, _mm512_set1_epi16(1))}; }
#endif
WAKEFUL_INLINE Ints dot_pairs(Ints sum, Ints a, Ints b) {
#if WAKEFUL_VNNI && defined(WAKEFUL_DOT_IN_PLACE)
  __m512i total = sum.v;
  __asm__("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(a.v), "v"(b.v));
  return {total};
#elif WAKEFUL_VNNI
  return {_mm512_dpwssd_epi32(sum.v, a.v, b.v)};
#elif defined(WAKEFUL_DOT_IN_PLACE)
  __m512i total = sum.v;
  __asm__("vpaddd %1, %0, %0" : "+v"(total) : "v"(_mm512_madd_epi16(a.v, b.v)));
  return {total};
#else
  return {_mm512_add_epi32(sum.v, _mm512_madd_epi16(a.v, b.v))};
#endif
}
