cmake_minimum_required(VERSION 3.18...3.31)
project(samebits LANGUAGES CXX)

if(MSVC)
  message(FATAL_ERROR "samebits needs GCC or Clang on Linux or macOS; on Windows, use WSL.")
endif()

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
file(GLOB_RECURSE sources CONFIGURE_DEPENDS native/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(instantiate[a-z_]*|fresh_memory).cpp$")
nanobind_add_module(_native NOMINSIZE ${sources})
target_compile_options(_native PRIVATE ${exact_flags})
if(OpenMP_CXX_FOUND)
  target_link_libraries(_native PRIVATE OpenMP::OpenMP_CXX)
else()
  message(WARNING "OpenMP was not found: the kernels will give the same bits on one thread.")
endif()

# Portable mode's elementwise loops are written from its formulas.
set(portable ${CMAKE_CURRENT_SOURCE_DIR}/src/samebits/kernels/portable)
file(GLOB_RECURSE formula_sources CONFIGURE_DEPENDS ${portable}/formulas/*.py)
add_custom_command(
  OUTPUT formulas.inc double_formulas.inc
  COMMAND ${Python_EXECUTABLE} -I -S -B ${portable}/as_cpp.py formulas.inc double_formulas.inc
  DEPENDS ${portable}/as_cpp.py ${portable}/expressions.py ${formula_sources})
add_custom_target(formulas DEPENDS formulas.inc double_formulas.inc)

function(add_loops name)
  set(dense_sources native/dense/instantiate.cpp native/dense/instantiate_formulas.cpp)
  add_library(loops_${name} OBJECT native/simd/instantiate.cpp ${dense_sources})
  add_library(double_loops_${name} OBJECT ${dense_sources})
  target_compile_definitions(double_loops_${name} PRIVATE DENSE_DOUBLES)
  foreach(target loops_${name} double_loops_${name})
    add_dependencies(${target} formulas)
    target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
    target_compile_definitions(
      ${target} PRIVATE LOOPS_TABLE=loops_${name} LOOPS_NAME="${name}" DENSE_TABLE=dense_${name}
                        FORMULA_TABLE=formulas_${name} DOUBLE_DENSE_TABLE=double_dense_${name}
                        DOUBLE_FORMULA_TABLE=double_formulas_${name})
    target_compile_options(${target} PRIVATE ${exact_flags} ${ARGN})
    target_link_libraries(_native PRIVATE ${target})
  endforeach()
endfunction()

add_loops(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  add_loops(avx2 -mavx2 -mfma -mf16c)
  add_loops(avx512 -mavx512f -mavx512vl -mavx512dq -mavx512bw -mfma -mf16c)
  target_compile_definitions(_native PRIVATE SAMEBITS_X86_LOOPS)
endif()

function(add_factorizations name)
  add_library(factor_${name} OBJECT native/dense/instantiate_factor.cpp)
  target_compile_definitions(factor_${name} PRIVATE FACTOR_TABLE=routines_${name})
  target_compile_options(factor_${name} PRIVATE ${exact_flags} ${ARGN})
  target_link_libraries(_native PRIVATE factor_${name})
endfunction()

add_factorizations(baseline)
if(TARGET loops_avx2)
  add_factorizations(avx2 -mavx2 -mfma)
endif()

nanobind_add_module(_fresh_memory NOMINSIZE native/numpy/fresh_memory.cpp)

install(TARGETS _native LIBRARY DESTINATION samebits/kernels)
install(TARGETS _fresh_memory LIBRARY DESTINATION samebits/recording/sources)
# Python reads this only at the top of site-packages.
install(FILES src/samebits/startup/samebits.pth DESTINATION .)
