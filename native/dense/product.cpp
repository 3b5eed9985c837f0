// Products of any shape and strides, which serve convolution and attention too.
//
// Each output is a chain of FMAs in ascending k, and belongs to one task. Between slabs of k, a chain waits in memory.
#include <algorithm>

#include "dense/exact_sum.hpp"
#include "dense/product_plan.hpp"
#include "runtime/parallel.hpp"
#include "runtime/scratch.hpp"

namespace samebits::dense {
namespace {

// The columns of `b` that one strip takes.
struct Panel {
    Span columns;
    int vectors;
    const char* data;
};

// One thread's buffers, and the block that it is working on.
template <class Real> class Worker {
public:
    explicit Worker(const ProductPlan& plan)
        : plan_(plan),
          loops_(dense_loops<Real>()),
          pitch_(plan.block_columns + widest),
          reading_(plan.is_by_lanes        ? Reading::by_lanes
                   : plan.reads_b_in_place ? Reading::in_place
                                           : Reading::packed),
          keeps_rows_(plan.slab < plan.a.columns.count()) {
        if (plan.turns_b) whole_block_loop_ = loops_.turning_strip(plan.b.type, int(plan.c.rows.count()));
        else if (plan.is_one_long_row) whole_block_loop_ = loops_.long_row;
        Index a_size = plan.reads_a_in_place ? 0 : (plan.turns_b ? strip_rows : band_rows) * (plan.slab + 2 * widest);
        Index b_size = plan.reads_b_in_place ? 0 : plan.slab * plan.block_columns;
        Index c_size = plan.writes_in_place ? 0 : (keeps_rows_ ? plan.chains() * plan.block_rows : band_rows) * pitch_;
        memory_ = Scratch<Real>(b_size + c_size + strip_rows * pitch_ + a_size);
        b_copy_ = memory_.data(), c_copy_ = b_copy_ + b_size, addends_ = c_copy_ + c_size;
        a_copy_ = addends_ + strip_rows * pitch_;
    }

    void run(Index task) {
        const Index m = plan_.c.rows.count(), n = plan_.c.columns.count(), k = plan_.a.columns.count();
        auto cut = [](Index total, Index unit, Index block, Index blocks) {
            Index units = ceil_div(total, unit), first = share(units, block, blocks) * unit;
            return Span{first, smaller(share(units, block + 1, blocks) * unit, total) - first};
        };
        columns_ = cut(n, loops_.width, task % plan_.column_blocks, plan_.column_blocks);
        task /= plan_.column_blocks;
        rows_ = cut(m, strip_rows, task % plan_.row_blocks, plan_.row_blocks);
        task /= plan_.row_blocks;
        auto start_of = [&](const Matrix& x) { return x.data + x.batch.offset(task); };
        a_ = start_of(plan_.a), b_ = start_of(plan_.b), c_ = start_of(plan_.c), addend_ = start_of(plan_.addend);
        if (rows_.count <= 0 || columns_.count <= 0) return;

        for (Index first = 0; first < k;) {
            Index chain = first / chain_length, chain_end = smaller((chain + 1) * chain_length, k);
            Span depth{first, smaller(plan_.slab, chain_end - first)};
            first += depth.count;
            strip_.depth = depth.count;
            strip_.continues = depth.first % chain_length || (plan_.continues && !chain);
            strip_.ends = first == chain_end;
            if (whole_block_loop_) take_whole_block(depth);
            else if (plan_.reads_b_in_place) find_panels(depth);
            else pack_panels(depth);
            if (plan_.reads_a_in_place) plan_.a.columns.offsets(depth.first, listed(depth), a_offsets_);
            for (Index row = 0; row < rows_.count; row += band_rows) {
                Span band{rows_.first + row, smaller(band_rows, rows_.count - row)};
                Real* sums = plan_.writes_in_place ? nullptr : c_copy_ + (keeps_rows_ ? row * pitch_ : 0);
                if (sums && plan_.continues && !depth.first) plan_.c.load(c_, band, columns_, sums, pitch_);
                multiply(band, depth, sums ? sums + chain * plan_.block_rows * pitch_ : nullptr);
                if (sums && first == k) write_back(band, sums);
            }
        }
    }

private:
    // How many of `a_offsets_` the loops read.
    Index listed(Span depth) const { return plan_.turns_b ? 1 : depth.count; }

    // Adds panels of about equal width for `count` columns from `first`.
    void add_panels(Index first, Index count) {
        Index width = loops_.width, vectors = ceil_div(count, width), panels = ceil_div(vectors, loops_.strip_vectors);
        for (Index i = 0; i < panels; ++i) {
            Index begin = share(vectors, i, panels), end = share(vectors, i + 1, panels);
            panels_[panel_count_++] = {
                {first + begin * width, smaller(end * width, count) - begin * width}, int(end - begin), nullptr};
        }
    }

    void find_panels(Span depth) {
        plan_.b.rows.offsets(depth.first, depth.count, b_offsets_);
        const bool has_next = depth.first + depth.count < plan_.a.columns.count();
        strip_.lead = has_next ? plan_.b.rows.offset(depth.first + depth.count) - b_offsets_[0] : 0;
        if (depth.first) return;
        panel_count_ = 0;
        plan_.b.columns.each_run(columns_.first, columns_.count, [&](Index position, Index offset, Index length) {
            int before = panel_count_;
            add_panels(position, length);
            for (int i = before; i < panel_count_; ++i)
                panels_[i].data = b_ + offset + (panels_[i].columns.first - position) * sizeof(Real);
        });
    }

    void take_whole_block(Span depth) {
        const Index down = plan_.b.rows.stride(), across = plan_.b.columns.stride();
        b_offsets_[0] = plan_.turns_b ? across : down, panel_count_ = 1;
        panels_[0] = {{0, columns_.count}, 0, b_ + depth.first * down + columns_.first * across};
    }

    void pack_panels(Span depth) {
        panel_count_ = 0;
        add_panels(0, columns_.count);
        // Where rows are contiguous, a few are read from end to end before the next.
        Index step = plan_.b.columns.stride() == size_of(plan_.b.type) && panel_count_ > 1 ? 16 : depth.count;
        for (Index row = 0; row < depth.count; row += step) {
            Span down{depth.first + row, smaller(step, depth.count - row)};
            for (int i = 0; i < panel_count_; ++i) {
                Panel& panel = panels_[i];
                Index pitch = panel.vectors * loops_.width;
                Real* start = b_copy_ + panel.columns.first * depth.count;
                panel.data = reinterpret_cast<char*>(start);
                // Spare lanes must not hold subnormals, which are slow.
                if (panel.columns.count < pitch) std::fill_n(start + row * pitch, down.count * pitch, 0);
                plan_.b.load(b_, down, {columns_.first + panel.columns.first, panel.columns.count}, start + row * pitch,
                             pitch);
            }
        }
    }

    // Gives the offset of each row of the band from the address that is returned, and fills in `a_offsets_`.
    const char* find_rows(Span band, Span depth, Index* offsets) {
        if (plan_.reads_a_in_place) {
            plan_.a.rows.offsets(band.first, band.count, offsets);
            return a_;
        }
        Index row_step = sizeof(Real), k_step = sizeof(Real);
        if (plan_.turns_b || plan_.a.columns.stride() == size_of(plan_.a.type)) {
            Index pitch = (ceil_div(depth.count, widest) | 1) * widest;
            plan_.a.load(a_, band, depth, a_copy_, pitch);
            row_step *= pitch;
        } else {
            Matrix turned = plan_.a;
            turned.transpose();
            turned.load(a_, depth, band, a_copy_, band_rows);
            k_step *= band_rows;
        }
        for (Index row = 0; row < band.count; ++row) offsets[row] = row * row_step;
        if (band.first == rows_.first)
            for (Index k = 0; k < listed(depth); ++k) a_offsets_[k] = k * k_step;
        return reinterpret_cast<char*>(a_copy_);
    }

    // Runs a band's chains through one slab, in `sums`, or if that is null in `c`.
    void multiply(Span band, Span depth, Real* sums) {
        Index offsets[band_rows];
        const char* a = find_rows(band, depth, offsets);
        const Real* bias = nullptr;
        strip_.pitch = pitch_;
        if (!sums) {
            sums = reinterpret_cast<Real*>(c_ + band.first * plan_.c.rows.stride()) + columns_.first;
            strip_.pitch = plan_.c.rows.stride() / Index(sizeof(Real));
            if (plan_.has_addend) bias = reinterpret_cast<const Real*>(addend_) + columns_.first;
        }
        strip_.a_offsets = a_offsets_, strip_.b_offsets = b_offsets_;
        for (Index row = 0; row < band.count; row += strip_rows) {
            int rows = int(smaller<Index>(strip_rows, band.count - row));
            for (int i = 0; i < panel_count_; ++i) {
                const Panel& panel = panels_[i];
                Index lanes = plan_.is_by_lanes ? (columns_.first + panel.columns.first) * sizeof(Real) : 0;
                for (int r = 0; r < rows; ++r) strip_.a[r] = a + offsets[row + r] + lanes;
                strip_.b = panel.data, strip_.columns = panel.columns.count;
                strip_.c = sums + row * strip_.pitch + panel.columns.first;
                strip_.bias = bias ? bias + panel.columns.first : nullptr;
                (whole_block_loop_ ? whole_block_loop_ : loops_.strip(reading_, rows, panel.vectors))(strip_);
            }
        }
    }

    void write_back(Span band, Real* sums) {
        for (Index row = 0; plan_.chains() > 1 && row < band.count; ++row)
            for (Index at = 0; at < columns_.count; ++at)
                sums[row * pitch_ + at] = sum_of_chains(sums + row * pitch_ + at);
        for (Index row = 0; plan_.has_addend && row < band.count; row += strip_rows) {
            Index rows = smaller<Index>(strip_rows, band.count - row);
            plan_.addend.load(addend_, {band.first + row, rows}, columns_, addends_, pitch_);
            for (Index r = 0; r < rows; ++r) {
                Real* __restrict to = sums + (row + r) * pitch_;
                for (Index at = 0, end = columns_.count; at < end; ++at) to[at] += addends_[r * pitch_ + at];
            }
        }
        plan_.c.store(c_, band, columns_, sums, pitch_);
    }

    Real sum_of_chains(const Real* first) const {
        const Index chains = plan_.chains(), stride = plan_.block_rows * pitch_;
        ShortSum<Real> quick;
        Index added = 0;
        while (added < chains && quick.add(first[added * stride])) ++added;
        if (added == chains) return quick.rounded();
        ExactSum<Real> sum;
        for (Index chain = 0; chain < chains; ++chain) sum.add(first[chain * stride]);
        return sum.rounded();
    }

    const ProductPlan& plan_;
    const Loops<Real>& loops_;
    const Index pitch_;
    const Reading reading_;
    // Whether the copy of `c` has room for the whole block, and not only for a band.
    const bool keeps_rows_;
    // A loop that takes all the columns of a block at once, if the plan has one.
    StripLoop<Real> whole_block_loop_ = nullptr;
    Scratch<Real> memory_;
    Real *a_copy_, *b_copy_, *c_copy_, *addends_;

    char *a_, *b_, *c_, *addend_;
    Span rows_, columns_;
    Strip<Real> strip_;
    int panel_count_;
    Panel panels_[widest_block / 2 + 2];
    Index a_offsets_[deepest_slab], b_offsets_[deepest_slab];
};

}  // namespace

template <class Real> void contract(const Contraction& job, int threads) {
    if (!job.c->count()) return;
    if (!job.a->count()) {
        // An empty sum is that of one product of zeros.
        Real zero = 0;
        View a = *job.a, b = *job.b;
        for (View* view : {&a, &b}) {
            view->data = reinterpret_cast<char*>(&zero), view->type = real_type<Real>;
            for (int axis = 0; axis < view->rank; ++axis)
                view->shape[axis] = larger<Index>(view->shape[axis], 1), view->strides[axis] = 0;
        }
        return contract<Real>({&a, &b, job.c, job.addend, job.batch_axes, job.m_axes, job.k_axes, job.continues},
                              threads);
    }
    const ProductPlan plan(job, real_type<Real>, threads);
    const Index tasks = plan.c.batch.count() * plan.row_blocks * plan.column_blocks;
    threads = int(smaller<Index>(threads, tasks));
    std::atomic<Index> next{0};
    parallel(threads, threads, [&](Index, int) {
        Worker<Real> worker(plan);
        for (Index task; (task = next++) < tasks;) worker.run(task);
    });
}

template void contract<float>(const Contraction&, int);
template void contract<double>(const Contraction&, int);

}  // namespace samebits::dense
