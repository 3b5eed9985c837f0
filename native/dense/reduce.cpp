// Exact sums and maxima of a formula's outputs. Neither depends on the order of its terms, so any split will do.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "dense/exact_sum.hpp"
#include "dense/walk.hpp"
#include "runtime/parallel.hpp"
#include "runtime/scratch.hpp"

namespace samebits::dense {
namespace {

constexpr int most_outputs = 4;
// Down a column, sums settle after this many terms.
constexpr Index longest_chain = 1024;

template <class Real> void clear(Totals<Real>& totals, Index count) {
    count = ceil_div(count, widest) * widest;
    for (double* entries : {totals.recent, totals.high, totals.low, totals.size}) std::fill_n(entries, count, 0);
    std::fill_n(totals.recent_size, count, 0);
    std::fill_n(totals.least, count, ~Word<Real>(0));
}

template <class Real> void merge(Totals<Real>& totals, const Totals<Real>& more, Index count) {
    for (Index i = 0; i < count; ++i) {
        double high = totals.high[i] + more.high[i];
        for (double part : {more.low[i], rounding_error(totals.high[i], more.high[i], high)}) {
            double low = totals.low[i] + part;
            if (is_double<Real>) totals.size[i] += __builtin_fabs(rounding_error(totals.low[i], part, low));
            totals.low[i] = low;
        }
        totals.high[i] = high;
        totals.size[i] += more.size[i];
        totals.least[i] = smaller(totals.least[i], more.least[i]);
    }
}

// The results are cut into blocks along one axis, and their terms into pieces along another. A tile is one of each.
template <class Real> class Reduction {
    using Totals = dense::Totals<Real>;
    using Stage = dense::Stage<Real>;

public:
    Reduction(const Formula<Real>& formula, bool is_sum, const View* views, int rank, const Index* shape)
        : formula_(formula),
          views_(views),
          loops_(is_sum ? dense_loops<Real>().sum : dense_loops<Real>().maximum),
          blocks_(formula.inputs + formula.outputs),
          pieces_(blocks_.operands) {
        for (int axis = rank - 1; axis >= 0; --axis)
            (views[formula.inputs].shape[axis] == 1 ? pieces_ : blocks_).add(views, rank, axis, shape[axis]);
        int leader = 0;
        for (int i = 1; i < formula.inputs; ++i)
            if (views[i].count() > views[leader].count()) leader = i;
        blocks_.arrange(leader), pieces_.arrange(leader);
        results_ = blocks_.of[0], terms_ = pieces_.of[0];
        bool results_are_nearer = results_.strides[leader] && results_.strides[leader] < terms_.strides[leader];
        is_by_columns_ = results_.size >= 4 && (results_are_nearer || terms_.size < 8);
        is_plain_ = !std::strcmp(formula.name, "copy") && views[0].type == real_type<Real> &&
                    (is_by_columns_ ? results_ : terms_).strides[0] == sizeof(Real);
        if (is_by_columns_) {
            Index even = ceil_div(results_.size, ceil_div(results_.size, Totals::capacity));
            block_ = smaller(ceil_div(even, widest) * widest, results_.size);
            piece_ = is_plain_ ? larger<Index>(tile_size / block_, 16) : tile_size / block_;
        } else {
            piece_ = std::clamp<Index>(terms_.size, 1, tile_size);
            block_ = is_plain_ ? 16 : piece_ < 256 ? smaller<Index>(tile_size / piece_, Totals::capacity) : 1;
        }
        blocks_.cut(0, block_), pieces_.cut(0, piece_);
    }

    void run(int threads) {
        Index blocks = blocks_.total(), pieces = pieces_.total();
        if (blocks >= 4 * threads || blocks % threads == 0) {
            return parallel(threads, threads, [&](Index part, int) {
                Stage stage(formula_, views_);
                Totals totals[most_outputs];
                Index block = share(blocks, part, threads), end = share(blocks, part + 1, threads);
                for (Cursor cursor(blocks_, block); block < end; ++block, cursor.advance()) {
                    add(stage, cursor, 0, pieces, totals);
                    finish(stage, cursor, totals);
                }
            });
        }
        Scratch<Totals> all(blocks * threads * formula_.outputs);
        auto totals_of = [&](Index block, Index part) { return &all[(block * threads + part) * formula_.outputs]; };
        parallel(threads, threads, [&](Index part, int) {
            Stage stage(formula_, views_);
            for (Index block = 0; block < blocks; ++block)
                add(stage, Cursor(blocks_, block), share(pieces, part, threads), share(pieces, part + 1, threads),
                    totals_of(block, part));
        });
        IeeeMode mode;
        Stage stage(formula_, views_);
        for (Index block = 0; block < blocks; ++block) {
            Cursor cursor(blocks_, block);
            for (Index part = 1; part < threads; ++part)
                for (int i = 0; i < formula_.outputs; ++i)
                    merge(totals_of(block, 0)[i], totals_of(block, part)[i], results_in(cursor));
            finish(stage, cursor, totals_of(block, 0));
        }
    }

private:
    Index results_in(const Cursor& block) const { return smaller(block_, results_.size - block.place[0] * block_); }

    // Adds pieces `first` to `end` of a block's terms to new totals.
    void add(Stage& stage, const Cursor& block, Index first, Index end, Totals* totals) const {
        Index results = results_in(block), recent = 0, offsets[most_operands];
        for (int i = 0; i < formula_.outputs; ++i) clear(totals[i], results);
        if (first == end) return;
        const Axis &down = is_by_columns_ ? terms_ : results_, &across = is_by_columns_ ? results_ : terms_;
        for (Cursor piece(pieces_, first); first < end; ++first, piece.advance()) {
            Index terms = smaller(piece_, terms_.size - piece.place[0] * piece_);
            Index rows = is_by_columns_ ? terms : results, columns = is_by_columns_ ? results : terms;
            for (int i = 0; i < blocks_.operands; ++i) offsets[i] = block.offsets[i] + piece.offsets[i];
            const Real* plain = reinterpret_cast<const Real*>(views_[0].data + offsets[0]);
            const Real* const* tiles = is_plain_ ? &plain : stage.run(offsets, down, rows, across, columns, false);
            Index pitch = is_plain_ ? down.strides[0] / Index(sizeof(Real)) : columns;
            for (int i = 0; i < formula_.outputs; ++i)
                (is_by_columns_ ? loops_.add_columns : loops_.add_rows)(totals[i], tiles[i], pitch, rows, columns);
            if (is_by_columns_ && ((recent += terms) + piece_ > longest_chain || first + 1 == end)) {
                for (int i = 0; i < formula_.outputs; ++i) loops_.settle(totals[i], results);
                recent = 0;
            }
        }
    }

    void finish(Stage& stage, const Cursor& block, const Totals* totals) const {
        Index count = results_in(block),
              chain = is_by_columns_ ? longest_chain : piece_ / dense_loops<Real>().width + widest;
        Real results[Totals::capacity];
        std::int32_t is_unsure[Totals::capacity];
        for (int i = 0; i < formula_.outputs; ++i) {
            if (loops_.finish(totals[i], count, chain, results, is_unsure))
                for (Index at = 0; at < count; ++at)
                    if (is_unsure[at])
                        results[at] = is_double<Real> ? sum_slowly(stage, block, at, i)
                                                      : sum_again(stage, block, at, i, totals[i].size[at]);
            int out = formula_.inputs + i;
            Tile tile{views_[out].data + block.offsets[out], views_[out].type, 1, count, 0, results_.strides[out]};
            dense_loops<Real>().store(tile, results, 0);
        }
    }

    // Calls visit(row, count) on all the terms of one result.
    template <class Visit>
    void each_piece(Stage& stage, const Cursor& block, Index result, int output, Visit visit) const {
        Index offsets[most_operands], pieces = pieces_.total();
        for (Cursor piece(pieces_, 0); pieces--; piece.advance()) {
            Index terms = smaller(piece_, terms_.size - piece.place[0] * piece_);
            for (int i = 0; i < blocks_.operands; ++i)
                offsets[i] = block.offsets[i] + piece.offsets[i] + result * results_.strides[i];
            visit(stage.run(offsets, results_, 1, terms_, terms, false)[output], terms);
        }
    }

    // For terms that nearly cancel, as a gradient's do below a norm layer. `size` is the sum of their magnitudes.
    Real sum_again(Stage& stage, const Cursor& block, Index result, int output, double size) const {
        // Doubles hold every sum of the large terms exactly, so only the few small ones count towards the bound.
        const Real least_large = Real(size * 0x1p-27);
        Totals parts;
        clear(parts, 2);
        each_piece(stage, block, result, output, [&](const Real* row, Index terms) {
            Real split[2][tile_size];
            for (Index at = 0; at < terms; ++at) {
                Real large = std::abs(row[at]) >= least_large ? row[at] : 0;
                split[0][at] = large, split[1][at] = row[at] - large;
            }
            loops_.add_rows(parts, split[0], tile_size, 2, terms);
        });
        double high = parts.high[0] + parts.high[1];
        parts.low[0] = parts.low[1] + rounding_error(parts.high[0], parts.high[1], high);
        parts.high[0] = high, parts.size[0] = parts.size[1] + __builtin_fabs(high), parts.least[0] = 0;
        Real sum;
        std::int32_t is_unsure;
        if (!loops_.finish(parts, 1, tile_size / dense_loops<Real>().width + widest, &sum, &is_unsure)) return sum;
        return sum_slowly(stage, block, result, output);
    }

    Real sum_slowly(Stage& stage, const Cursor& block, Index result, int output) const {
        ExactSum<Real> exact;
        each_piece(stage, block, result, output, [&](const Real* row, Index terms) {
            for (Index at = 0; at < terms; ++at) exact.add(row[at]);
        });
        return exact.rounded();
    }

    const Formula<Real>& formula_;
    const View* views_;
    const ReductionLoops<Real>& loops_;
    Axes blocks_, pieces_;
    // The two axes of a tile before they were cut, and the lengths that they were cut to.
    Axis results_, terms_;
    Index block_, piece_;
    // Whether vectors go across results and not across terms, and whether the terms are read where they lie.
    bool is_by_columns_, is_plain_;
};

}  // namespace

template <class Real>
void reduce(const Formula<Real>& formula, bool is_sum, const View* views, int rank, const Index* shape, int threads) {
    if (formula.outputs > most_outputs) throw std::invalid_argument("a reduction has too many outputs");
    if (views[formula.inputs].count()) Reduction<Real>(formula, is_sum, views, rank, shape).run(threads);
}

template void reduce(const Formula<float>&, bool, const View*, int, const Index*, int);
template void reduce(const Formula<double>&, bool, const View*, int, const Index*, int);

}  // namespace samebits::dense
