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
    if (!is_float(job.type) || reduction == Reduction::overwrite) fold(job, check_ids(job), reduction, empty);
    else if (reduction == Reduction::sum) sum_floats(job, strategy);
    else if (reduction == Reduction::prod) multiply_floats(job, strategy);
    else extreme_floats(job, reduction, empty, strategy);
}

}  // namespace samebits
