#include "scatter/scatter.hpp"

namespace samebits {

void scatter(Scatter job, Reduction reduction, const char* empty, Strategy strategy) {
    if (!job.width) {
        check_ids(job);
        return;
    }
    if (job.start == Start::fresh) prefer_huge_pages(job.dst, job.segments * job.dst_stride);
    if (reduction == Reduction::sum && is_complex(job.type)) {
        job.type = job.type == Type::c64 ? Type::f32 : Type::f64;
        job.width *= 2;
    }
    if (reduction == Reduction::sum && is_float(job.type)) sum_floats(job, strategy);
    else if (reduction == Reduction::prod && is_float(job.type)) multiply_floats(job);
    else fold(job, reduction, empty);
}

}  // namespace samebits
