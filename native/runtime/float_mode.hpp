// The thread's floating-point mode, and its sticky "inexact" flag.
#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace samebits {

// While one lives, the thread rounds to nearest, keeps subnormals and traps nothing.
// The flag is only read and cleared between calls through function pointers, which the
// compiler cannot move arithmetic across.
class IeeeMode {
public:
    IeeeMode(const IeeeMode&) = delete;
#if defined(__x86_64__)
    IeeeMode() : saved_(_mm_getcsr()) { _mm_setcsr(standard); }
    ~IeeeMode() { _mm_setcsr(saved_); }
    static bool inexact() { return _mm_getcsr() & _MM_EXCEPT_INEXACT; }
    static void clear_inexact() { _mm_setcsr(standard); }

private:
    static constexpr unsigned standard = 0x1f80;
    unsigned saved_;
#else
    IeeeMode() {
        std::fegetenv(&saved_);
        std::fesetenv(FE_DFL_ENV);
    }
    ~IeeeMode() { std::fesetenv(&saved_); }
    static bool inexact() { return std::fetestexcept(FE_INEXACT); }
    static void clear_inexact() { std::feclearexcept(FE_INEXACT); }

private:
    std::fenv_t saved_;
#endif
};

// Whether anything may have rounded since the flag was cleared. Emulators such as Valgrind never raise it.
inline bool may_have_rounded() {
    static const bool flag_works = [] {
        IeeeMode mode;
        volatile double x = 1;
        x = x + 0x1p-60;
        return IeeeMode::inexact();
    }();
    return IeeeMode::inexact() || !flag_works;
}

}  // namespace samebits
