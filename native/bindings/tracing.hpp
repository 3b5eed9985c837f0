#pragma once

#include <nanobind/nanobind.h>

namespace samebits::tracing {

void bind(nanobind::module_ m);

}  // namespace samebits::tracing
