// What a tier's source file includes before it opens its own namespace.
#pragma once

#include <math.h>
#include <string.h>

#include "kernels/kernels.h"

#if defined(WAKEFUL_SIMDE) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
// Emulated and instrumented code is so large that forced inlining would take minutes to compile.
#define WAKEFUL_INLINE inline
#define WAKEFUL_NOINLINE
#define WAKEFUL_UNROLL
#define WAKEFUL_NO_UNROLL
#define WAKEFUL_PREFETCH(address) static_cast<void>(address)
#define WAKEFUL_CLAIM(address) static_cast<void>(address)
#elif defined(__GNUC__) || defined(__clang__)
#define WAKEFUL_INLINE inline __attribute__((always_inline))
#define WAKEFUL_NOINLINE __attribute__((noinline))
#define WAKEFUL_UNROLL _Pragma("GCC unroll 32")
#define WAKEFUL_NO_UNROLL _Pragma("GCC unroll 1")
#define WAKEFUL_PREFETCH(address) __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2)
// Fetches a line that is to be written, which also takes it from any other core that has read it.
#define WAKEFUL_CLAIM(address) __builtin_prefetch(reinterpret_cast<const void*>(address), 1, 2)
#else
// Microsoft's compiler has no way to ask for unrolling, which is why the wheels use clang-cl.
#include <intrin.h>
#define WAKEFUL_INLINE __forceinline
#define WAKEFUL_NOINLINE __declspec(noinline)
#define WAKEFUL_UNROLL
#define WAKEFUL_NO_UNROLL
#define WAKEFUL_CLAIM(address) WAKEFUL_PREFETCH(address)
#if defined(_M_ARM64)
#define WAKEFUL_PREFETCH(address) __prefetch(reinterpret_cast<const void*>(address))
#else
#define WAKEFUL_PREFETCH(address) _mm_prefetch(reinterpret_cast<const char*>(address), _MM_HINT_T1)
#endif
#endif

#if defined(WAKEFUL_SIMDE)
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/fma.h>

#include "tests/amx_stand_in.h"
#include "tests/simde_gaps.h"
#elif defined(__x86_64__) || defined(_M_X64)
#if defined(__GNUC__) && !defined(__clang__)
// GCC 12 warns about the deliberately undefined operands inside its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop
#else
#include <immintrin.h>
#endif
#elif defined(__aarch64__) || defined(_M_ARM64)
#include <arm_neon.h>
#endif

// Keeps a running sum in its register. Without it the compiler reorders an unrolled chain of
// additions and spills every product. VNNI's dot product is written as assembly to the same end:
// given the intrinsic, gcc and clang copy a tile's sums about and spill over half of them.
#if (defined(__GNUC__) || defined(__clang__)) && defined(__x86_64__) && !defined(WAKEFUL_SIMDE)
#define WAKEFUL_PIN(sum) __asm__("" : "+v"(sum))
#define WAKEFUL_DOT_IN_PLACE
#else
#define WAKEFUL_PIN(sum) static_cast<void>(sum)
#endif
