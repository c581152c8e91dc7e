// A stand-in for the AIE API that mlir-aie 1.4.1 pins, written from its headers. It has only calls
// that reach intrinsics which Peano defines for both aie2 and aie2p, and only for the element
// types that we need, so that any other fails to compile. Read both before adding one.
#pragma once
#include <stdint.h>
#include <string.h>

#include <iterator>
#include <type_traits>

struct bfloat16 {
  uint16_t bits;
};
struct accfloat;
struct acc32;

namespace aie {

enum class rounding_mode { floor, conv_even };
enum class saturation_mode { none, saturate };
inline rounding_mode rounding = rounding_mode::floor;
inline saturation_mode saturation = saturation_mode::none;
inline void set_rounding(rounding_mode mode) { rounding = mode; }
inline void set_saturation(saturation_mode mode) { saturation = mode; }

template <typename T, unsigned N>
struct vector {
  static_assert(sizeof(T) * N >= 16 && sizeof(T) * N <= 128, "128 to 1,024 bits");
  T at[N];

  template <typename U>
  vector<U, N * sizeof(T) / sizeof(U)> cast_to() const {
    return __builtin_bit_cast(vector<U, N * sizeof(T) / sizeof(U)>, *this);
  }
};

template <unsigned N>
struct mask {
  bool at[N];
};

namespace detail {

template <typename Whole, typename Element>
Whole each(Element element) {
  Whole whole;
  for (unsigned i = 0; i < std::size(whole.at); ++i) whole.at[i] = element(i);
  return whole;
}

inline float widened(bfloat16 value) { return __builtin_bit_cast(float, value.bits << 16); }

inline bfloat16 narrowed(float value) {
  uint32_t bits = __builtin_bit_cast(uint32_t, value);
  if (rounding == rounding_mode::conv_even)
    bits += 0x7FFF + (bits >> 16 & 1);
  else if (value < 0)
    bits += 0xFFFF;
  return {static_cast<uint16_t>(bits >> 16)};
}

}  // namespace detail

template <typename Tag, unsigned N>
struct accum {
  using Element = std::conditional_t<std::is_same_v<Tag, accfloat>, float, int32_t>;
  Element at[N];

  accum() = default;
  explicit accum(const vector<Element, N>& v) { memcpy(at, v.at, sizeof at); }
  explicit accum(const vector<bfloat16, N>& v) {
    for (unsigned i = 0; i < N; ++i) at[i] = detail::widened(v.at[i]);
  }

  template <typename T>
  vector<T, N> to_vector() const {
    return detail::each<vector<T, N>>([&](unsigned i) -> T {
      if constexpr (std::is_same_v<T, Element>) {
        return at[i];
      } else if constexpr (std::is_same_v<Tag, accfloat>) {
        return detail::narrowed(at[i]);
      } else {
        static_assert(std::is_same_v<T, int8_t>);
        if (saturation == saturation_mode::none) return at[i];
        return at[i] < -128 ? -128 : at[i] > 127 ? 127 : at[i];
      }
    });
  }
};

template <typename Tag, unsigned N>
accum<Tag, N> zeros() {
  return detail::each<accum<Tag, N>>([](unsigned) { return 0; });
}

template <unsigned N, typename T>
vector<T, N> load_v(const T* at) {
  return detail::each<vector<T, N>>([&](unsigned i) { return at[i]; });
}

template <typename T, unsigned N>
void store_v(T* at, const vector<T, N>& v) {
  memcpy(at, v.at, sizeof v);
}

template <typename T, unsigned N>
vector<T, N> broadcast(T value) {
  return detail::each<vector<T, N>>([&](unsigned) { return value; });
}

template <typename T, unsigned N, typename... Rest>
auto concat(const vector<T, N>& first, const Rest&... rest) {
  const vector<T, N> parts[] = {first, rest...};
  using Whole = vector<T, N * (1 + sizeof...(Rest))>;
  return detail::each<Whole>([&](unsigned i) { return parts[i / N].at[i % N]; });
}

#define ELEMENTWISE(name, Result, allowed, expression)        \
  template <typename T, unsigned N>                           \
  auto name(const vector<T, N>& v1, const vector<T, N>& v2) { \
    static_assert(allowed, #name " of this type");            \
    using Same = vector<T, N>;                                \
    return detail::each<Result>([&](unsigned i) {             \
      const T a = v1.at[i], b = v2.at[i];                     \
      return expression;                                      \
    });                                                       \
  }

template <unsigned N>
using Products = accum<accfloat, N>;

ELEMENTWISE(add, Same, std::is_arithmetic_v<T>, a + b)
ELEMENTWISE(sub, Same, std::is_arithmetic_v<T>, a - b)
ELEMENTWISE(bit_and, Same, std::is_integral_v<T>, (a & b))
ELEMENTWISE(max, Same, std::is_integral_v<T>, a > b ? a : b)
ELEMENTWISE(min, Same, std::is_integral_v<T>, a < b ? a : b)
ELEMENTWISE(lt, mask<N>, std::is_integral_v<T>, a < b)
// Of floats it reaches `mul_elem_16_conf`, which the pinned Peano only declares for aie2.
ELEMENTWISE(mul, Products<N>, (std::is_same_v<T, bfloat16>),
            detail::widened(a) * detail::widened(b))

// A set bit takes the second vector's element.
template <typename T, unsigned N>
vector<T, N> select(const vector<T, N>& v1, const vector<T, N>& v2, const mask<N>& m) {
  return detail::each<vector<T, N>>([&](unsigned i) { return m.at[i] ? v2.at[i] : v1.at[i]; });
}

template <unsigned M, unsigned K, unsigned N, typename A, typename B, typename Tag>
struct mmul;

template <>
struct mmul<4, 8, 8, int8_t, int8_t, acc32> : accum<acc32, 32> {
  explicit mmul(const accum& start) : accum(start) {}

  void mac(const vector<int8_t, 32>& a, const vector<int8_t, 64>& b) {
    for (int i = 0; i < 32; ++i)
      for (int k = 0; k < 8; ++k) at[i] += a.at[i / 8 * 8 + k] * b.at[k * 8 + i % 8];
  }
};

}  // namespace aie
