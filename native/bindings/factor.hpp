#pragma once

#include <nanobind/nanobind.h>

namespace samebits::factor {

void bind(nanobind::module_ module);

}  // namespace samebits::factor
