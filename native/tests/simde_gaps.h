// The intrinsics that the kernels use and SIMDe 0.7.4 lacks, as Intel's guide defines them.
#pragma once

namespace simde_gaps {

// A vector whose lane i is function(the lanes of x, i).
template <class Out, class OutLane, class InLane, class In, class Function>
static inline Out map(In x, Function function) {
  InLane in[sizeof(In) / sizeof(InLane)];
  OutLane lanes[sizeof(Out) / sizeof(OutLane)];
  memcpy(in, &x, sizeof in);
  for (size_t i = 0; i < sizeof(Out) / sizeof(OutLane); ++i) lanes[i] = OutLane(function(in, i));
  Out out;
  memcpy(&out, lanes, sizeof out);
  return out;
}

template <class Out, class OutLane, class InLane, class In>
static inline Out convert(In x) {
  return map<Out, OutLane, InLane>(x, [](const InLane* in, size_t i) { return in[i]; });
}

// Within each four runs of `run` floats, two bits of `control` choose each run's source.
static inline simde__m512 shuffle(simde__m512 x, int control, size_t run) {
  return map<simde__m512, float, float>(x, [=](const float* in, size_t i) {
    return in[i / (4 * run) * 4 * run + (control >> 2 * (i / run % 4) & 3) * run + i % run];
  });
}

}  // namespace simde_gaps

#undef _mm512_cvtepi32_epi8
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtepi32_ps
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepi16_epi32
#undef _mm512_permute_ps
#undef _mm512_shuffle_f32x4
#undef _mm256_dpbusd_avx_epi32
#undef _mm256_dpwssd_avx_epi32
#define _mm512_cvtepi32_epi8 simde_gaps::convert<simde__m128i, int8_t, int32_t>
#define _mm512_cvtepi32_epi16 simde_gaps::convert<simde__m256i, int16_t, int32_t>
#define _mm512_cvtepi32_ps simde_gaps::convert<simde__m512, float, int32_t>
#define _mm512_cvtepi8_epi32 simde_gaps::convert<simde__m512i, int32_t, int8_t>
#define _mm512_cvtepi16_epi32 simde_gaps::convert<simde__m512i, int32_t, int16_t>
#define _mm512_permute_ps(x, control) simde_gaps::shuffle(x, control, 1)
#define _mm512_shuffle_f32x4(x, same, control) simde_gaps::shuffle(x, control, 4)
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32

// Its own alias for this one takes the masked form's arguments.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
