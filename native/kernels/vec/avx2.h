// 256-bit vectors: AVX2 with FMA, and AVX-VNNI where WAKEFUL_VNNI is set. See portable.h.

constexpr int kLanes = 8;
constexpr int kFloatRows = 6, kFloatVectors = 2;
constexpr int kIntRows = WAKEFUL_VNNI ? 6 : 4, kIntVectors = 2;
constexpr int kKeyRows = 4, kQueryVectors = 2;
constexpr int kAccumulators = 12;
constexpr bool kShortSums = !WAKEFUL_VNNI;
constexpr bool kSignedWeights = false;

struct Vec {
  __m256 v;
};
struct Ints {
  __m256i v;
};

WAKEFUL_INLINE Vec load(const float* p) { return {_mm256_loadu_ps(p)}; }
WAKEFUL_INLINE Vec load(const int8_t* p) {
  return {_mm256_cvtepi32_ps(
      _mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(p))))};
}
WAKEFUL_INLINE Vec load(const int16_t* p) {
  return {_mm256_cvtepi32_ps(
      _mm256_cvtepi16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(p))))};
}
WAKEFUL_INLINE void store(float* p, Vec x) { _mm256_storeu_ps(p, x.v); }
WAKEFUL_INLINE Vec splat(float x) { return {_mm256_set1_ps(x)}; }
WAKEFUL_INLINE Vec operator+(Vec a, Vec b) { return {_mm256_add_ps(a.v, b.v)}; }
WAKEFUL_INLINE Vec operator-(Vec a, Vec b) { return {_mm256_sub_ps(a.v, b.v)}; }
WAKEFUL_INLINE Vec operator*(Vec a, Vec b) { return {_mm256_mul_ps(a.v, b.v)}; }
WAKEFUL_INLINE Vec operator/(Vec a, Vec b) { return {_mm256_div_ps(a.v, b.v)}; }
WAKEFUL_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return {_mm256_fmadd_ps(a.v, b.v, c.v)}; }
WAKEFUL_INLINE Vec max(Vec a, Vec b) { return {_mm256_max_ps(a.v, b.v)}; }
WAKEFUL_INLINE Vec min(Vec a, Vec b) { return {_mm256_min_ps(a.v, b.v)}; }
WAKEFUL_INLINE Vec abs(Vec x) { return {_mm256_andnot_ps(_mm256_set1_ps(-0.0f), x.v)}; }
WAKEFUL_INLINE Vec sqrt(Vec x) { return {_mm256_sqrt_ps(x.v)}; }
WAKEFUL_INLINE Vec where_greater(Vec a, Vec b, Vec x) {
  return {_mm256_and_ps(_mm256_cmp_ps(a.v, b.v, _CMP_GT_OQ), x.v)};
}
template <int kDistance>
WAKEFUL_INLINE Vec swap(Vec x) {
  if constexpr (kDistance == 1) return {_mm256_shuffle_ps(x.v, x.v, 0xB1)};
  if constexpr (kDistance == 2) return {_mm256_shuffle_ps(x.v, x.v, 0x4E)};
  return {_mm256_permute2f128_ps(x.v, x.v, 1)};
}
WAKEFUL_INLINE float first(Vec x) { return _mm_cvtss_f32(_mm256_castps256_ps128(x.v)); }

WAKEFUL_INLINE Ints bits(Vec x) { return {_mm256_castps_si256(x.v)}; }
WAKEFUL_INLINE Vec from_bits(Ints x) { return {_mm256_castsi256_ps(x.v)}; }
WAKEFUL_INLINE Vec to_float(Ints x) { return {_mm256_cvtepi32_ps(x.v)}; }
WAKEFUL_INLINE Ints load_ints(const void* p) {
  return {_mm256_loadu_si256(static_cast<const __m256i*>(p))};
}
WAKEFUL_INLINE void store_ints(void* p, Ints x) {
  _mm256_storeu_si256(static_cast<__m256i*>(p), x.v);
}
WAKEFUL_INLINE void store_low_bytes(void* p, Ints x) {
  const __m256i low = _mm256_shuffle_epi8(x.v, _mm256_set1_epi32(0x0C080400));
  _mm_storel_epi64(static_cast<__m128i*>(p), _mm_unpacklo_epi32(_mm256_castsi256_si128(low),
                                                                _mm256_extracti128_si256(low, 1)));
}
WAKEFUL_INLINE void store_low_halves(void* p, Ints x) {
  const __m256i low = _mm256_shuffle_epi8(x.v, _mm256_set1_epi64x(0x0D0C090805040100));
  _mm_storeu_si128(static_cast<__m128i*>(p),
                   _mm256_castsi256_si128(_mm256_permute4x64_epi64(low, 0x08)));
}
WAKEFUL_INLINE Ints splat_int(uint32_t x) { return {_mm256_set1_epi32(int(x))}; }
WAKEFUL_INLINE Ints operator+(Ints a, Ints b) { return {_mm256_add_epi32(a.v, b.v)}; }
WAKEFUL_INLINE Ints operator&(Ints a, Ints b) { return {_mm256_and_si256(a.v, b.v)}; }
WAKEFUL_INLINE Ints operator|(Ints a, Ints b) { return {_mm256_or_si256(a.v, b.v)}; }
template <int kBits>
WAKEFUL_INLINE Ints shift_left(Ints x) {
  return {_mm256_slli_epi32(x.v, kBits)};
}
template <int kBits>
WAKEFUL_INLINE Ints shift_right(Ints x) {
  return {_mm256_srli_epi32(x.v, kBits)};
}
WAKEFUL_INLINE Ints look_up(Ints table, Ints x) { return {_mm256_shuffle_epi8(table.v, x.v)}; }
template <int kOffset>
WAKEFUL_INLINE Ints remove_offset(Ints weights) {
  return weights;
}

#if WAKEFUL_VNNI
WAKEFUL_INLINE Ints dot(Ints sum, Ints weights, Ints row) {
#ifdef WAKEFUL_DOT_IN_PLACE
  __m256i total = sum.v;
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(total) : "x"(weights.v), "x"(row.v));
  return {total};
#else
  return {_mm256_dpbusd_avx_epi32(sum.v, weights.v, row.v)};
#endif
}
WAKEFUL_INLINE Ints widen(Ints sum) { return sum; }
#else
WAKEFUL_INLINE Ints dot(Ints sum, Ints weights, Ints row) {
  __m256i halves = _mm256_add_epi16(sum.v, _mm256_maddubs_epi16(weights.v, row.v));
  WAKEFUL_PIN(halves);
  return {halves};
}
WAKEFUL_INLINE Ints widen(Ints sum) { return {_mm256_madd_epi16(sum.v, _mm256_set1_epi16(1))}; }
#endif
WAKEFUL_INLINE Ints dot_pairs(Ints sum, Ints a, Ints b) {
#if WAKEFUL_VNNI && defined(WAKEFUL_DOT_IN_PLACE)
  __m256i total = sum.v;
  __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(total) : "x"(a.v), "x"(b.v));
  return {total};
#elif WAKEFUL_VNNI
  return {_mm256_dpwssd_avx_epi32(sum.v, a.v, b.v)};
#elif defined(WAKEFUL_DOT_IN_PLACE)
  __m256i total = sum.v;
  __asm__("vpaddd %1, %0, %0" : "+v"(total) : "v"(_mm256_madd_epi16(a.v, b.v)));
  return {total};
#else
  return {_mm256_add_epi32(sum.v, _mm256_madd_epi16(a.v, b.v))};
#endif
}
