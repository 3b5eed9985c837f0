cmake_minimum_required(VERSION 3.18...3.31)
project(samebits LANGUAGES CXX)

if(MSVC)
  message(FATAL_ERROR "samebits needs GCC or Clang on Linux or macOS; on Windows, use WSL.")
endif()

option(SAMEBITS_QUICK_BUILD "On x86, build only the loops that this CPU will pick, and slow ones for any other CPU." OFF)
option(SAMEBITS_BUNDLE_OPENMP "Install a copy of GNU OpenMP, for a wheel that goes to other machines." OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(OpenMP COMPONENTS CXX)

# The error analysis needs each operation rounded as written, whatever CXXFLAGS holds.
set(exact_flags -O3 -fno-fast-math -ffp-contract=off -Wall -Wextra -Wno-psabi)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12's own AVX-512 headers trip this warning.
  list(APPEND exact_flags -Wno-maybe-uninitialized)
endif()

include_directories(native)

# The instruction sets, from the widest down. Ninja starts on them in this order, so the longest jobs come first.
set(instruction_sets baseline)
set(factor_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(is_x86 ON)
  set(instruction_sets avx512 avx2 baseline)
  set(factor_sets avx2 baseline)
endif()
set(avx512_flags -mavx512f -mavx512vl -mavx512dq -mavx512bw -mfma -mf16c)
set(avx2_flags -mavx2 -mfma -mf16c)

if(SAMEBITS_QUICK_BUILD AND is_x86)
  include(CheckCXXSourceRuns)
  check_cxx_source_runs([[int main() { return !__builtin_cpu_supports("avx512vl"); }]] HAS_AVX512)
  if(HAS_AVX512)
    list(REMOVE_ITEM instruction_sets avx2)
  else()
    list(REMOVE_ITEM instruction_sets avx512)
  endif()
  set(baseline_flags -Og)
endif()

# Portable mode's elementwise loops are written from its formulas.
set(portable ${CMAKE_CURRENT_SOURCE_DIR}/src/samebits/kernels/portable)
file(GLOB_RECURSE formula_sources CONFIGURE_DEPENDS ${portable}/formulas/*.py)
add_custom_command(
  OUTPUT formulas.inc double_formulas.inc
  COMMAND ${Python_EXECUTABLE} -I -S -B ${portable}/as_cpp.py formulas.inc double_formulas.inc
  DEPENDS ${portable}/as_cpp.py ${portable}/expressions.py ${formula_sources})
add_custom_target(formulas DEPENDS formulas.inc double_formulas.inc)

set(dense_sources native/dense/instantiate.cpp native/dense/instantiate_formulas.cpp)
# As one unit, they read the header of intrinsics once.
set_source_files_properties(${dense_sources} PROPERTIES UNITY_GROUP dense)
foreach(name IN LISTS instruction_sets)
  add_library(loops_${name} OBJECT native/simd/instantiate.cpp ${dense_sources})
  add_library(double_loops_${name} OBJECT ${dense_sources})
  target_compile_definitions(double_loops_${name} PRIVATE DENSE_DOUBLES)
  foreach(target loops_${name} double_loops_${name})
    add_dependencies(${target} formulas)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
    target_compile_definitions(
      ${target} PRIVATE LOOPS_TABLE=loops_${name} LOOPS_NAME="${name}" DENSE_TABLE=dense_${name}
                        FORMULA_TABLE=formulas_${name} DOUBLE_DENSE_TABLE=double_dense_${name}
                        DOUBLE_FORMULA_TABLE=double_formulas_${name})
    target_compile_options(${target} PRIVATE ${exact_flags} ${${name}_flags})
    list(APPEND loop_libraries ${target})
  endforeach()
endforeach()

# The factorizations have no loops for AVX-512, and take AVX2's there.
foreach(name IN LISTS factor_sets)
  add_library(factor_${name} OBJECT native/dense/instantiate_factor.cpp)
  target_compile_definitions(factor_${name} PRIVATE FACTOR_TABLE=routines_${name})
  target_compile_options(factor_${name} PRIVATE ${exact_flags} ${${name}_flags})
  list(APPEND loop_libraries factor_${name})
endforeach()

# A build for the stable ABI leaves nanobind's own code to the package nanobind-backend. Any other links it in.
set(module_options NOMINSIZE)
if(SKBUILD_SABI_VERSION)
  list(APPEND module_options BACKEND_MODULE nanobind_backend)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS native/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(instantiate[a-z_]*|fresh_memory).cpp$")
nanobind_add_module(_native ${module_options} ${sources})
target_compile_options(_native PRIVATE ${exact_flags})
target_link_libraries(_native PRIVATE ${loop_libraries})
list(TRANSFORM instruction_sets PREPEND HAS_LOOPS_ OUTPUT_VARIABLE built_sets)
set_source_files_properties(native/simd/loops.cpp PROPERTIES COMPILE_DEFINITIONS "${built_sets}")
if(is_x86)
  target_compile_definitions(_native PRIVATE SAMEBITS_X86_LOOPS)
endif()
if(OpenMP_CXX_FOUND)
  target_link_libraries(_native PRIVATE OpenMP::OpenMP_CXX)
else()
  message(WARNING "OpenMP was not found: the kernels will give the same bits on one thread.")
endif()

nanobind_add_module(_fresh_memory ${module_options} native/numpy/fresh_memory.cpp)

# auditwheel would bundle the library under a new name, which gives a process two pools of threads that spin against
# each other. Under its own name there is one: PyTorch's or a conda environment's if that is at hand, and else this copy.
if(SAMEBITS_BUNDLE_OPENMP)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libgomp.so.1 OUTPUT_VARIABLE gomp
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  get_filename_component(gomp ${gomp} REALPATH)
  install(PROGRAMS ${gomp} DESTINATION samebits.libs RENAME libgomp.so.1)
  set_target_properties(
    _native PROPERTIES INSTALL_RPATH "$ORIGIN/../../torch/lib;$ORIGIN/../../../..;$ORIGIN/../../samebits.libs")
  # A RUNPATH would hide the RPATH of conda's Python, and so load a libstdc++ that is too old for conda's PyTorch.
  target_link_options(_native PRIVATE LINKER:--disable-new-dtags)
endif()

install(TARGETS _native LIBRARY DESTINATION samebits/kernels)
install(TARGETS _fresh_memory LIBRARY DESTINATION samebits/recording/sources)
# Python reads this only at the top of site-packages.
install(FILES src/samebits/startup/samebits.pth DESTINATION .)
