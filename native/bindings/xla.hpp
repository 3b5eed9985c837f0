// The entry point that XLA calls from compiled JAX programs.
#pragma once

namespace samebits {

// Of the installed XLA's interface. XLA asks a handler for it, and older ones do not say their own.
extern int xla_minor_version;

// Takes XLA's call frame. Returns null, or an error that XLA owns.
void* xla_handler(void* frame);

}  // namespace samebits
