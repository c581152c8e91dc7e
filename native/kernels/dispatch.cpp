#include "kernels/dispatch.h"

#include <stdexcept>

#if defined(WAKEFUL_X86) && defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#elif defined(WAKEFUL_X86)
#include <cpuid.h>
#elif defined(WAKEFUL_ARM) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(WAKEFUL_ARM) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(WAKEFUL_ARM) && defined(_WIN32)
#include <windows.h>
#endif
#if defined(WAKEFUL_AMX)
#include <sys/syscall.h>
#include <unistd.h>
#endif

#define WAKEFUL_DECLARE(tier)    \
  namespace tier {               \
  extern const Kernels kKernels; \
  }

namespace wakeful {

WAKEFUL_DECLARE(portable)
WAKEFUL_DECLARE(avx2)
WAKEFUL_DECLARE(avx_vnni)
WAKEFUL_DECLARE(avx512)
WAKEFUL_DECLARE(avx512_vnni)
WAKEFUL_DECLARE(avx512_zen)
WAKEFUL_DECLARE(amx)
WAKEFUL_DECLARE(neon)
WAKEFUL_DECLARE(i8mm)

namespace {

using Tiers = std::vector<const Kernels*>;

#if defined(WAKEFUL_SIMDE)

Tiers vector_tiers() {
  return {&avx_vnni::kKernels, &avx512::kKernels, &avx512_vnni::kKernels, &avx512_zen::kKernels,
          &amx::kKernels};
}

#elif defined(WAKEFUL_X86)

struct Registers {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

#if defined(_MSC_VER) && !defined(__clang__)
Registers cpuid(unsigned leaf, unsigned subleaf) {
  int r[4];
  __cpuidex(r, int(leaf), int(subleaf));
  return {unsigned(r[0]), unsigned(r[1]), unsigned(r[2]), unsigned(r[3])};
}
unsigned saved_state() { return unsigned(_xgetbv(0)); }
#else
Registers cpuid(unsigned leaf, unsigned subleaf) {
  Registers r;
  __cpuid_count(leaf, subleaf, r.eax, r.ebx, r.ecx, r.edx);
  return r;
}
unsigned saved_state() {
  unsigned low, high;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}
#endif

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

#if defined(WAKEFUL_AMX)
// Linux lets a process use AMX only once it has asked, since the registers add 8 KB to a signal's
// frame. It refuses if a thread's alternate signal stack is too small for that, and afterwards
// refuses such stacks. The permission covers all threads, and is kept across fork.
bool may_use_amx() {
  constexpr unsigned kTileInt8 = 1u << 24 | 1u << 25, kTileState = 1u << 17 | 1u << 18;
  constexpr long kRequestPermission = 0x1023, kTileData = 18;  // which older headers lack
  return has_all(cpuid(7, 0).edx, kTileInt8) && has_all(saved_state(), kTileState) &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#endif

Tiers vector_tiers() {
  constexpr unsigned kFmaOsxsaveAvx = 1u << 12 | 1u << 27 | 1u << 28;
  constexpr unsigned kAvx2 = 1u << 5, kAvxVnni = 1u << 4, kAvx512Vnni = 1u << 11;
  constexpr unsigned kAvx512FDqBwVl = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
  constexpr unsigned kYmmState = 0x06, kZmmState = 0xE6;  // what the operating system saves
  if (cpuid(0, 0).eax < 7 || !has_all(cpuid(1, 0).ecx, kFmaOsxsaveAvx)) return {};
  const Registers extended = cpuid(7, 0);
  if (!has_all(saved_state(), kYmmState) || !has_all(extended.ebx, kAvx2)) return {};
  Tiers tiers{&avx2::kKernels};
  if (extended.eax >= 1 && has_all(cpuid(7, 1).eax, kAvxVnni)) tiers.push_back(&avx_vnni::kKernels);
  if (has_all(saved_state(), kZmmState) && has_all(extended.ebx, kAvx512FDqBwVl)) {
    tiers.push_back(&avx512::kKernels);
    if (has_all(extended.ecx, kAvx512Vnni)) {
      // Any processor that runs the one runs the other. The last is preferred.
      const bool is_amd = cpuid(0, 0).ebx == 0x68747541;  // "Auth", of "AuthenticAMD"
      tiers.push_back(&avx512_vnni::kKernels);
      tiers.insert(tiers.end() - !is_amd, &avx512_zen::kKernels);
#if defined(WAKEFUL_AMX)
      // It has never been timed, so it is not preferred.
      if (may_use_amx()) tiers.insert(tiers.end() - 1, &amx::kKernels);
#endif
    }
  }
  return tiers;
}

#elif defined(WAKEFUL_ARM)

#if defined(__APPLE__)
bool has_feature(const char* name) {
  int present = 0;
  size_t size = sizeof present;
  return sysctlbyname(name, &present, &size, nullptr, 0) == 0 && present;
}
bool has_dotprod() { return has_feature("hw.optional.arm.FEAT_DotProd"); }
bool has_i8mm() { return has_feature("hw.optional.arm.FEAT_I8MM"); }
#elif defined(_WIN32)
// PF_ARM_V82_DP_ and PF_ARM_V82_I8MM_INSTRUCTIONS_AVAILABLE, which older headers lack. Windows
// reports the second from 11 24H2 on.
bool has_dotprod() { return IsProcessorFeaturePresent(43); }
bool has_i8mm() { return IsProcessorFeaturePresent(66); }
#else
bool has_dotprod() { return getauxval(AT_HWCAP) & (1ul << 20); }  // HWCAP_ASIMDDP
bool has_i8mm() { return getauxval(AT_HWCAP2) & (1ul << 13); }    // HWCAP2_I8MM
#endif

Tiers vector_tiers() {
  if (!has_dotprod()) return {};
  if (!has_i8mm()) return {&neon::kKernels};
  return {&neon::kKernels, &i8mm::kKernels};
}

#else

Tiers vector_tiers() { return {}; }

#endif

}  // namespace

const Tiers& supported_tiers() {
  static const Tiers tiers = [] {
    Tiers all = vector_tiers();
    all.insert(all.begin(), &portable::kKernels);
    return all;
  }();
  return tiers;
}

const Kernels& find_tier(const std::string& name) {
  for (const Kernels* tier : supported_tiers()) {
    if (name == tier->name) return *tier;
  }
  throw std::invalid_argument("this processor cannot run the tier '" + name + "'");
}

}  // namespace wakeful
