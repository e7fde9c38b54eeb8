cmake_minimum_required(VERSION 3.21)
project(batchloom LANGUAGES CXX)

option(BATCHLOOM_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Threads REQUIRED)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3.0 CONFIG REQUIRED)

add_compile_options(
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
  $<$<BOOL:${BATCHLOOM_WERROR}>:-Werror>
  # Fused multiply-add rounds differently, and a seed must give the same batches on every CPU.
  -ffp-contract=off)

# A library of its own, without Python's include path, so that it cannot come to depend on Python.
add_library(batchloom STATIC
  cpp/batchloom/core/argsort.cpp
  cpp/batchloom/core/fork.cpp
  cpp/batchloom/core/permutation.cpp
  cpp/batchloom/core/pool.cpp
  cpp/batchloom/core/random.cpp
  cpp/batchloom/core/simd.cpp
  cpp/batchloom/gather/copy_rows.cpp
  cpp/batchloom/gather/dense.cpp
  cpp/batchloom/gather/row_layout.cpp
  cpp/batchloom/plan/mixture.cpp
  cpp/batchloom/plan/quotas.cpp
  cpp/batchloom/plan/weighted_draws.cpp
  cpp/batchloom/plan/weighted_shuffle.cpp
  cpp/batchloom/run/assembler.cpp
  cpp/batchloom/run/pace.cpp
  cpp/batchloom/run/stream.cpp)
target_include_directories(batchloom PUBLIC cpp)
target_link_libraries(batchloom PUBLIC Threads::Threads)

pybind11_add_module(_core NO_EXTRAS
  cpp/bindings/batches.cpp
  cpp/bindings/columns.cpp
  cpp/bindings/feed.cpp
  cpp/bindings/gil.cpp
  cpp/bindings/module.cpp
  cpp/bindings/outlet.cpp
  cpp/bindings/plans.cpp)
target_link_libraries(_core PRIVATE batchloom)
target_precompile_headers(_core PRIVATE cpp/bindings/bindings.h)
set_source_files_properties(cpp/bindings/module.cpp PROPERTIES COMPILE_DEFINITIONS
  "BATCHLOOM_VERSION=\"${SKBUILD_PROJECT_VERSION_FULL}\";BATCHLOOM_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")

install(TARGETS _core DESTINATION batchloom)
