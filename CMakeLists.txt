cmake_minimum_required(VERSION 3.21)
project(batchloom LANGUAGES CXX)

option(BATCHLOOM_WERROR "Treat compiler warnings as errors" OFF)
option(BATCHLOOM_JPEG "Decode JPEG files with libjpeg-turbo, if it is installed" ON)
set(BATCHLOOM_JPEG_LICENSES "" CACHE PATH "libjpeg-turbo's licences, for a wheel that contains it")
set(BATCHLOOM_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize names them")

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

if(BATCHLOOM_SANITIZE)
  add_compile_options(-fsanitize=${BATCHLOOM_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer -g1 -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${BATCHLOOM_SANITIZE})
endif()

# A library of its own, without Python's include path, so that it cannot come to depend on Python.
add_library(batchloom STATIC
  cpp/batchloom/compat/torchvision/torch_draws.cpp
  cpp/batchloom/core/argsort.cpp
  cpp/batchloom/core/background.cpp
  cpp/batchloom/core/file_guard.cpp
  cpp/batchloom/core/fork.cpp
  cpp/batchloom/core/mapped_file.cpp
  cpp/batchloom/core/memory.cpp
  cpp/batchloom/core/parallel.cpp
  cpp/batchloom/core/permutation.cpp
  cpp/batchloom/core/pool.cpp
  cpp/batchloom/core/random.cpp
  cpp/batchloom/core/selection.cpp
  cpp/batchloom/core/shared_pool.cpp
  cpp/batchloom/core/shared_segment.cpp
  cpp/batchloom/core/simd.cpp
  cpp/batchloom/gather/bytes/file.cpp
  cpp/batchloom/gather/bytes/tar.cpp
  cpp/batchloom/gather/cast.cpp
  cpp/batchloom/gather/copy/conversion.cpp
  cpp/batchloom/gather/copy/convert_rows.cpp
  cpp/batchloom/gather/copy/copy_rows.cpp
  cpp/batchloom/gather/copy/offsets.cpp
  cpp/batchloom/gather/copy/row_layout.cpp
  cpp/batchloom/gather/copy/run_copier.cpp
  cpp/batchloom/gather/dense.cpp
  cpp/batchloom/gather/image/arrangement.cpp
  cpp/batchloom/gather/image/axis.cpp
  cpp/batchloom/gather/image/canvas.cpp
  cpp/batchloom/gather/image/copy_pixels.cpp
  cpp/batchloom/gather/image/crop.cpp
  cpp/batchloom/gather/image/effects/blur.cpp
  cpp/batchloom/gather/image/effects/box_blur.cpp
  cpp/batchloom/gather/image/effects/effect.cpp
  cpp/batchloom/gather/image/effects/enhance.cpp
  cpp/batchloom/gather/image/effects/hue.cpp
  cpp/batchloom/gather/image/effects/matrices.cpp
  cpp/batchloom/gather/image/effects/tones.cpp
  cpp/batchloom/gather/image/effects/warp.cpp
  cpp/batchloom/gather/image/image_batch.cpp
  cpp/batchloom/gather/image/images.cpp
  cpp/batchloom/gather/image/jpeg_index.cpp
  cpp/batchloom/gather/image/jpeg_layout.cpp
  cpp/batchloom/gather/image/jpeg_markers.cpp
  cpp/batchloom/gather/image/jpeg_scan.cpp
  cpp/batchloom/gather/image/jpeg_skipper.cpp
  cpp/batchloom/gather/image/jpeg_splice.cpp
  cpp/batchloom/gather/image/key_draws.cpp
  cpp/batchloom/gather/image/levels.cpp
  cpp/batchloom/gather/image/operations.cpp
  cpp/batchloom/gather/image/painter.cpp
  cpp/batchloom/gather/image/palette.cpp
  cpp/batchloom/gather/image/pixels.cpp
  cpp/batchloom/gather/image/placement.cpp
  cpp/batchloom/gather/image/reader.cpp
  cpp/batchloom/gather/image/resize.cpp
  cpp/batchloom/gather/image/steps.cpp
  cpp/batchloom/gather/image/taps.cpp
  cpp/batchloom/gather/image/warp_planes.cpp
  cpp/batchloom/gather/joined.cpp
  cpp/batchloom/gather/ragged.cpp
  cpp/batchloom/gather/segments.cpp
  cpp/batchloom/gather/sparse/csr.cpp
  cpp/batchloom/gather/sparse/densified.cpp
  cpp/batchloom/gather/sparse/sparse_rows.cpp
  cpp/batchloom/order/blend.cpp
  cpp/batchloom/order/block_shuffled.cpp
  cpp/batchloom/order/halving.cpp
  cpp/batchloom/order/mixer.cpp
  cpp/batchloom/order/weighted_draws.cpp
  cpp/batchloom/order/weighted_shuffle.cpp
  cpp/batchloom/plan/buckets.cpp
  cpp/batchloom/plan/budget.cpp
  cpp/batchloom/plan/by_shard.cpp
  cpp/batchloom/plan/chunks/corpora.cpp
  cpp/batchloom/plan/chunks/corpus.cpp
  cpp/batchloom/plan/chunks/pass.cpp
  cpp/batchloom/plan/chunks.cpp
  cpp/batchloom/plan/detail/bin_packing.cpp
  cpp/batchloom/plan/detail/bucket_boundaries.cpp
  cpp/batchloom/plan/detail/bucket_rules.cpp
  cpp/batchloom/plan/detail/draw_chances.cpp
  cpp/batchloom/plan/detail/histogram.cpp
  cpp/batchloom/plan/detail/lane_schedule.cpp
  cpp/batchloom/plan/detail/packed_lines.cpp
  cpp/batchloom/plan/grouped.cpp
  cpp/batchloom/plan/lanes.cpp
  cpp/batchloom/plan/mixed_buckets.cpp
  cpp/batchloom/plan/mixed_packed.cpp
  cpp/batchloom/plan/packed.cpp
  cpp/batchloom/plan/shards/bucketed.cpp
  cpp/batchloom/plan/shards/chunked.cpp
  cpp/batchloom/plan/shards/packed.cpp
  cpp/batchloom/plan/shards/tape.cpp
  cpp/batchloom/run/assembler.cpp
  cpp/batchloom/run/epoch.cpp
  cpp/batchloom/run/epoch_stats.cpp
  cpp/batchloom/run/sharding.cpp
  cpp/batchloom/run/sharding_by_class.cpp
  cpp/batchloom/run/sharding_by_host.cpp
  cpp/batchloom/run/stream.cpp
  cpp/batchloom/run/threading.cpp)
target_include_directories(batchloom PUBLIC cpp)
target_link_libraries(batchloom PUBLIC Threads::Threads)
# Lets gcc vectorise loops that choose between floats. It changes no value, and is clang's default.
set_source_files_properties(cpp/batchloom/gather/image/effects/warp.cpp PROPERTIES
  COMPILE_OPTIONS -fno-trapping-math)
if(BATCHLOOM_SANITIZE)
  target_compile_options(batchloom PRIVATE -O1)  # the bindings would only take longer to build
endif()

# JPEG crops need libjpeg-turbo's partial decoding. Without it, Pillow decodes whole files.
if(BATCHLOOM_JPEG)
  find_package(JPEG QUIET)
endif()
if(JPEG_FOUND)
  include(CheckCXXSymbolExists)
  set(CMAKE_REQUIRED_LIBRARIES JPEG::JPEG)
  check_cxx_symbol_exists(jpeg_crop_scanline "cstdio;jpeglib.h" JPEG_DECODES_CROPS)
endif()
if(JPEG_FOUND AND JPEG_DECODES_CROPS)
  include(tools/link_jpeg.cmake)
  target_sources(batchloom PRIVATE cpp/batchloom/gather/image/jpeg.cpp)
  link_jpeg(batchloom)
else()
  target_sources(batchloom PRIVATE cpp/batchloom/gather/image/jpeg_absent.cpp)
  if(BATCHLOOM_JPEG)
    string(CONCAT advice "batchloom: libjpeg-turbo's headers were not found, so Pillow will decode "
      "JPEG files, several times as slowly. Install them (libjpeg62-turbo-dev on Debian, "
      "libjpeg-turbo8-dev on Ubuntu, libjpeg-turbo-devel on Fedora, jpeg-turbo in Homebrew), and "
      "then batchloom again, with pip's --no-cache-dir and --force-reinstall --no-deps.")
    message(WARNING "${advice}")
    if(SKBUILD)  # pip hides a build's output, but cannot hide the terminal, if there is one
      execute_process(COMMAND sh -c "printf '\\n%s\\n' \"$0\" > /dev/tty" "${advice}" ERROR_QUIET)
    endif()
  endif()
endif()

pybind11_add_module(_core NO_EXTRAS
  cpp/bindings/by_shard.cpp
  cpp/bindings/bytes.cpp
  cpp/bindings/chunks.cpp
  cpp/bindings/columns.cpp
  cpp/bindings/compat/deepks.cpp
  cpp/bindings/compat/mxnet_states.cpp
  cpp/bindings/effects.cpp
  cpp/bindings/epochs.cpp
  cpp/bindings/frame_decoder.cpp
  cpp/bindings/image/images.cpp
  cpp/bindings/image/painting.cpp
  cpp/bindings/image/steps.cpp
  cpp/bindings/mapped_files.cpp
  cpp/bindings/module.cpp
  cpp/bindings/objects.cpp
  cpp/bindings/python/errors.cpp
  cpp/bindings/python/from_threads.cpp
  cpp/bindings/python/gil.cpp
  cpp/bindings/python/parking.cpp
  cpp/bindings/row_plans.cpp
  cpp/bindings/runtime/batch_iterator.cpp
  cpp/bindings/runtime/batch_maker.cpp
  cpp/bindings/runtime/exporter.cpp
  cpp/bindings/runtime/selection.cpp
  cpp/bindings/runtime/stream_source.cpp
  cpp/bindings/sequence_plans.cpp
  cpp/bindings/sparse.cpp
  cpp/bindings/vision.cpp
  cpp/bindings/runtime/tensors.cpp
  cpp/bindings/python/exit_status.cpp
  cpp/bindings/shared_pool.cpp
  cpp/bindings/torch/collate.cpp
  cpp/bindings/torch/gather.cpp
  cpp/bindings/torch/graphs.cpp
  cpp/bindings/torch/route.cpp)
target_link_libraries(_core PRIVATE batchloom)
target_compile_definitions(_core PRIVATE
  BATCHLOOM_VERSION="${SKBUILD_PROJECT_VERSION_FULL}"
  BATCHLOOM_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
# Most of the build's time goes on pybind11's templates, which each compiler run instantiates anew.
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)
set_source_files_properties(cpp/bindings/python/parking.cpp PROPERTIES
  COMPILE_OPTIONS -fno-exceptions SKIP_UNITY_BUILD_INCLUSION ON)

install(TARGETS _core DESTINATION batchloom)
if(BATCHLOOM_JPEG_LICENSES)
  install(FILES ${BATCHLOOM_JPEG_LICENSES}/LICENSE.md ${BATCHLOOM_JPEG_LICENSES}/README.ijg
    DESTINATION ${SKBUILD_METADATA_DIR}/licenses/libjpeg-turbo)
endif()
