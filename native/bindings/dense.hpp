#pragma once

#include <nanobind/nanobind.h>

namespace samebits::dense {

void bind(nanobind::module_& module);

}  // namespace samebits::dense
