// 128-bit Arm vectors with the dot-product extension. See portable.h.

constexpr int kLanes = 4;
constexpr int kFloatRows = 6, kFloatVectors = 4;
constexpr int kIntRows = 6, kIntVectors = 4;
constexpr int kKeyRows = 4, kQueryVectors = 4;
constexpr int kAccumulators = 24;
constexpr bool kShortSums = false;
constexpr bool kSignedWeights = true;

struct Vec {
  float32x4_t v;
};
struct Ints {
  uint32x4_t v;
};

WAKEFUL_INLINE Vec load(const float* p) { return {vld1q_f32(p)}; }
WAKEFUL_INLINE Vec load(const int8_t* p) {
  uint32_t four;
  memcpy(&four, p, sizeof four);
  return {vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u32(vdup_n_u32(four))))))};
}
WAKEFUL_INLINE Vec load(const int16_t* p) { return {vcvtq_f32_s32(vmovl_s16(vld1_s16(p)))}; }
WAKEFUL_INLINE void store(float* p, Vec x) { vst1q_f32(p, x.v); }
WAKEFUL_INLINE Vec splat(float x) { return {vdupq_n_f32(x)}; }
WAKEFUL_INLINE Vec operator+(Vec a, Vec b) { return {vaddq_f32(a.v, b.v)}; }
WAKEFUL_INLINE Vec operator-(Vec a, Vec b) { return {vsubq_f32(a.v, b.v)}; }
WAKEFUL_INLINE Vec operator*(Vec a, Vec b) { return {vmulq_f32(a.v, b.v)}; }
WAKEFUL_INLINE Vec operator/(Vec a, Vec b) { return {vdivq_f32(a.v, b.v)}; }
WAKEFUL_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return {vfmaq_f32(c.v, a.v, b.v)}; }
WAKEFUL_INLINE Vec max(Vec a, Vec b) { return {vmaxq_f32(a.v, b.v)}; }
WAKEFUL_INLINE Vec min(Vec a, Vec b) { return {vminq_f32(a.v, b.v)}; }
WAKEFUL_INLINE Vec abs(Vec x) { return {vabsq_f32(x.v)}; }
WAKEFUL_INLINE Vec sqrt(Vec x) { return {vsqrtq_f32(x.v)}; }
WAKEFUL_INLINE Vec where_greater(Vec a, Vec b, Vec x) {
  return {vbslq_f32(vcgtq_f32(a.v, b.v), x.v, vdupq_n_f32(0))};
}
template <int kDistance>
WAKEFUL_INLINE Vec swap(Vec x) {
  if constexpr (kDistance == 1) return {vrev64q_f32(x.v)};
  return {vextq_f32(x.v, x.v, 2)};
}
WAKEFUL_INLINE float first(Vec x) { return vgetq_lane_f32(x.v, 0); }

WAKEFUL_INLINE Ints bits(Vec x) { return {vreinterpretq_u32_f32(x.v)}; }
WAKEFUL_INLINE Vec from_bits(Ints x) { return {vreinterpretq_f32_u32(x.v)}; }
WAKEFUL_INLINE Vec to_float(Ints x) { return {vcvtq_f32_s32(vreinterpretq_s32_u32(x.v))}; }
WAKEFUL_INLINE Ints load_ints(const void* p) {
  return {vreinterpretq_u32_u8(vld1q_u8(static_cast<const uint8_t*>(p)))};
}
WAKEFUL_INLINE void store_ints(void* p, Ints x) {
  vst1q_u8(static_cast<uint8_t*>(p), vreinterpretq_u8_u32(x.v));
}
WAKEFUL_INLINE void store_low_bytes(void* p, Ints x) {
  const uint16x4_t narrow = vmovn_u32(x.v);
  const uint32_t four =
      vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(narrow, narrow))), 0);
  memcpy(p, &four, sizeof four);
}
WAKEFUL_INLINE void store_low_halves(void* p, Ints x) {
  vst1_u16(static_cast<uint16_t*>(p), vmovn_u32(x.v));
}
WAKEFUL_INLINE Ints splat_int(uint32_t x) { return {vdupq_n_u32(x)}; }
WAKEFUL_INLINE Ints operator+(Ints a, Ints b) { return {vaddq_u32(a.v, b.v)}; }
WAKEFUL_INLINE Ints operator&(Ints a, Ints b) { return {vandq_u32(a.v, b.v)}; }
WAKEFUL_INLINE Ints operator|(Ints a, Ints b) { return {vorrq_u32(a.v, b.v)}; }
template <int kBits>
WAKEFUL_INLINE Ints shift_left(Ints x) {
  return {vshlq_n_u32(x.v, kBits)};
}
template <int kBits>
WAKEFUL_INLINE Ints shift_right(Ints x) {
  return {vshrq_n_u32(x.v, kBits)};
}
WAKEFUL_INLINE Ints look_up(Ints table, Ints x) {
  return {
      vreinterpretq_u32_u8(vqtbl1q_u8(vreinterpretq_u8_u32(table.v), vreinterpretq_u8_u32(x.v)))};
}
template <int kOffset>
WAKEFUL_INLINE Ints remove_offset(Ints weights) {
  return {vreinterpretq_u32_u8(vsubq_u8(vreinterpretq_u8_u32(weights.v), vdupq_n_u8(kOffset)))};
}

WAKEFUL_INLINE Ints dot(Ints sum, Ints weights, Ints row) {
  return {vreinterpretq_u32_s32(vdotq_s32(
      vreinterpretq_s32_u32(sum.v), vreinterpretq_s8_u32(weights.v), vreinterpretq_s8_u32(row.v)))};
}
WAKEFUL_INLINE Ints widen(Ints sum) { return sum; }
WAKEFUL_INLINE Ints dot_pairs(Ints sum, Ints a, Ints b) {
  const int16x8_t x = vreinterpretq_s16_u32(a.v), y = vreinterpretq_s16_u32(b.v);
  const int32x4_t pairs =
      vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
  return {vaddq_u32(sum.v, vreinterpretq_u32_s32(pairs))};
}
