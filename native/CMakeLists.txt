cmake_minimum_required(VERSION 3.18)
project(wakeful LANGUAGES CXX)

option(WAKEFUL_WERROR "Treat warnings as errors" OFF)
option(WAKEFUL_REPLAY "Build the tests' replay program in place of the Python module" OFF)
option(WAKEFUL_FUZZ "With WAKEFUL_REPLAY, build libFuzzer's target too" OFF)
option(WAKEFUL_SIMDE "Emulate the x86 tiers beyond AVX2 with SIMDe, for testing" OFF)
set(WAKEFUL_UNUSED_TIERS "" CACHE STRING "Tiers that a test will not run, to be built quickly")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
# Link-time optimisation could move one tier's instructions into code that every processor runs.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_package(Threads REQUIRED)

add_library(wakeful_options INTERFACE)
target_include_directories(wakeful_options INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
# Contraction is off so that a row's bits do not depend on which tile shape computed it.
if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  set(microsoft ON)  # which contracts only if asked to
elseif(MSVC)
  set(gnu "/clang:")  # clang-cl takes GCC's flags behind this
  target_compile_options(wakeful_options INTERFACE /clang:-ffp-contract=off)
else()
  target_compile_options(wakeful_options INTERFACE -Wall -Wextra -Wshadow -ffp-contract=off
                         $<$<BOOL:${WAKEFUL_WERROR}>:-Werror>)
endif()
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC spills wide vectors with aligned moves, to a stack that it cannot align on Windows.
  target_compile_options(wakeful_options INTERFACE -Wa,-muse-unaligned-vector-move)
  target_link_options(wakeful_options INTERFACE -static)
endif()

add_library(wakeful_core STATIC
  kernels/dispatch.cpp ops/attention.cpp ops/bi_lstm.cpp ops/channels.cpp ops/depthwise_conv.cpp
  ops/draw.cpp ops/line_conv.cpp ops/linear.cpp ops/local_attention.cpp ops/merge_rows.cpp
  ops/narrow.cpp ops/op.cpp ops/operands.cpp ops/relative_attention.cpp ops/rows.cpp ops/shadow.cpp
  ops/short_conv.cpp ops/top_tokens.cpp ops/transducer.cpp
  peak.cpp pool.cpp program.cpp)
target_link_libraries(wakeful_core PUBLIC wakeful_options Threads::Threads)

function(add_tier name vectors)
  cmake_parse_arguments(TIER "VNNI;I8MM;WINOGRAD;AMX" "" "FLAGS" ${ARGN})
  add_library(tier_${name} OBJECT kernels/tier.cpp)
  target_link_libraries(tier_${name} PRIVATE wakeful_options)
  list(TRANSFORM TIER_FLAGS PREPEND "${gnu}" REGEX "^-m")
  target_compile_options(tier_${name} PRIVATE ${TIER_FLAGS})
  if(name IN_LIST WAKEFUL_UNUSED_TIERS)
    target_compile_options(tier_${name} PRIVATE -O0 -g0 -fno-sanitize=all -w)
  endif()
  target_compile_definitions(tier_${name} PRIVATE
    WAKEFUL_TIER=${name} WAKEFUL_VECTORS="kernels/vec/${vectors}.h"
    WAKEFUL_VNNI=$<BOOL:${TIER_VNNI}> WAKEFUL_I8MM=$<BOOL:${TIER_I8MM}>
    WAKEFUL_WINOGRAD=$<BOOL:${TIER_WINOGRAD}> WAKEFUL_AMX=$<BOOL:${TIER_AMX}>)
  target_sources(wakeful_core PRIVATE $<TARGET_OBJECTS:tier_${name}>)
endfunction()

add_tier(portable portable FLAGS $<$<NOT:$<BOOL:${MSVC}>>:-O2>)
if(WAKEFUL_SIMDE)
  target_compile_definitions(wakeful_core PRIVATE WAKEFUL_SIMDE)
  set(emulated -DWAKEFUL_SIMDE -mavx2 -mfma -Wno-psabi)
  add_tier(avx_vnni avx2 VNNI FLAGS ${emulated})
  add_tier(avx512 avx512 FLAGS ${emulated})
  add_tier(avx512_vnni avx512 VNNI WINOGRAD AMX FLAGS ${emulated})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  target_compile_definitions(wakeful_core PRIVATE WAKEFUL_X86)
  if(microsoft)
    set(avx2 /arch:AVX2)
    set(avx512 /arch:AVX512)
  else()
    set(avx2 -mavx2 -mfma -mprfchw)  # which Haswell takes for no operation
    set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    set(avx_vnni -mavxvnni)
    set(avx512_vnni -mavx512vnni)
  endif()
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    set(amx AMX)
    list(APPEND avx512_vnni -mamx-tile -mamx-int8)  # which no compiler uses unasked
    target_compile_definitions(wakeful_core PRIVATE WAKEFUL_AMX)
  endif()
  add_tier(avx2 avx2 FLAGS ${avx2})
  add_tier(avx_vnni avx2 VNNI FLAGS ${avx2} ${avx_vnni})
  add_tier(avx512 avx512 FLAGS ${avx512})
  add_tier(avx512_vnni avx512 VNNI WINOGRAD ${amx} FLAGS ${avx512} ${avx512_vnni})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$" AND
       CMAKE_SYSTEM_NAME MATCHES "Linux|Darwin|Windows")
  target_compile_definitions(wakeful_core PRIVATE WAKEFUL_ARM)
  if(NOT microsoft)  # which takes any intrinsic without a flag
    set(neon -march=armv8.2-a+dotprod)
    set(i8mm -march=armv8.2-a+dotprod+i8mm)
  endif()
  add_tier(neon neon FLAGS ${neon})
  add_tier(i8mm neon I8MM FLAGS ${i8mm})
endif()

if(WAKEFUL_REPLAY)
  add_executable(replay tests/replay.cpp)
  target_link_libraries(replay PRIVATE wakeful_core)
  if(WAKEFUL_FUZZ)
    add_executable(fuzz tests/fuzz.cpp)
    target_link_libraries(fuzz PRIVATE wakeful_core -fsanitize=fuzzer)
  endif()
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_native NB_SUPPRESS_WARNINGS bindings.cpp)
  target_link_libraries(_native PRIVATE wakeful_core)
  install(TARGETS _native LIBRARY DESTINATION wakeful)
  include(silero.cmake)
endif()
