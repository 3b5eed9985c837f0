// Bindings of the dense kernels, which samebits/kernels/_dense.pyi describes. A small model's step is a few hundred
// calls, so shapes are checked and results are made here and not in Python.
#include "bindings/dense.hpp"

#include <algorithm>
#include <cstdlib>

#include "bindings/complex_operands.hpp"
#include "runtime/parallel.hpp"

namespace samebits::dense {
namespace {

// Each formula's place in the tables, by its name.
PyObject* formula_numbers = nullptr;

// A formula in both types.
struct Named : Formula<float> {
    const Formula<double>& in_doubles;

    // Calls run(kernel) with the one that serves a call which computes in `real`.
    template <class Run> void with_kernel(Type real, Run run_with) const {
        if (real == Type::f64 || !run) run_with(in_doubles);
        else run_with(static_cast<const Formula<float>&>(*this));
    }
};

Named formula_named(nb::handle name, std::size_t inputs) {
    PyObject* number = PyDict_GetItem(formula_numbers, name.ptr());
    if (!number) throw nb::key_error(nb::str(name).c_str());
    const long at = PyLong_AsLong(number);
    const Named formula{loops().formulas[at], loops().double_formulas[at]};
    require(std::size_t(formula.inputs) == inputs, "a formula got the wrong number of inputs");
    require(formula.inputs + formula.outputs <= most_operands, "a formula has too many operands");
    return formula;
}

// Calls run(threads), where `work` counts elements read or written, roughly.
template <class Run> void launch(Index work, Run run) {
    if (threads_for(work, 2) == 1) return run(1);
    int threads = threads_for(work, usable_threads(nb::cast<int>(framework().count_threads())));
    nb::gil_scoped_release release;
    run(threads);
}

template <class Real> Index work_of(const Formula<Real>& formula, const View& shape) {
    return shape.count() * (formula.cost + 12) * Index(sizeof(Real)) / 64;
}

void run_map(const Named& formula, Type real, const View* views) {
    formula.with_kernel(real, [&](const auto& kernel) {
        launch(work_of(kernel, views[kernel.inputs]), [&](int threads) { map(kernel, views, threads); });
    });
}

// Calls make(i, wanted) for each output, and gathers the results as `outs` is gathered.
template <class Make> nb::object each_output(const Named& formula, nb::handle outs, Make make) {
    if (formula.outputs == 1) return make(0, outs);
    require(PyList_Check(outs.ptr()) && nb::len(outs) == std::size_t(formula.outputs),
            "each output needs a destination");
    nb::list results;
    for (int i = 0; i < formula.outputs; ++i) results.append(make(i, nb::handle(PyList_GetItem(outs.ptr(), i))));
    return std::move(results);
}

template <bool takes_integers> nb::object apply(Arguments arguments) {
    const Arguments inputs = arguments.after(2);
    const Named formula = formula_named(arguments[0], inputs.size());
    const nb::handle out = arguments[1];
    const int count = formula.inputs;
    Operands operands;
    View *views = operands.views, &result = views[count];
    if (formula.outputs != 1 || !operands.read(inputs) || !broadcast(views, count, result)) return nb::none();
    // Numbers, and beside a tensor with axes the tensors with none, do not bear on the result's type.
    const View* typed = nullptr;
    for (int i = 0; i < count; ++i) {
        if (operands.is_number(i) || (!views[i].rank && result.rank)) continue;
        if (takes_integers && views[i].type >= Type::boolean) continue;
        if (!is_float(views[i].type) || (typed && typed->type != views[i].type)) return nb::none();
        typed = views + i;
    }
    if (!typed) return nb::none();
    result.type = typed->type;
    nb::object made;
    if (out.is_none()) {
        int order[most_axes];
        order_axes(views, count, result, order);
        made = framework().make(result, order);
    } else {
        const View wanted = result;
        if (!operands.read(count, out) || result.type != wanted.type || !have_one_shape(result, wanted) ||
            is_expanded(result))
            return nb::none();
        for (int i = 0; i < count; ++i)
            if (!may_write(result, views[i])) return nb::none();
        made = nb::borrow(out);
    }
    run_map(formula, result.type, views);
    return made;
}

nb::object apply_complex(Arguments arguments) {
    const Arguments inputs = arguments.after(2);
    const Named formula = formula_named(arguments[0], 2 * inputs.size());
    const nb::handle out = arguments[1];
    const int count = int(inputs.size());
    ComplexOperands operands;
    View result, given;
    for (int i = 0; i < count; ++i)
        if (!operands.read(i, inputs[i])) return nb::none();
    if (formula.outputs > 2 || !operands.has_complex || !operands.real || !broadcast(operands.wholes, count, result))
        return nb::none();
    const Type real = *operands.real;
    result.type = formula.outputs == 1 ? real : real == Type::f32 ? Type::c64 : Type::c128;
    nb::object made = nb::borrow(out);
    if (out.is_none()) {
        int order[most_axes];
        order_axes(operands.wholes, count, result, order);
        made = framework().make(result, order);
    } else {
        if (!framework().is_tensor(out) || !framework().view_of_tensor(out, given, true) || given.type != result.type ||
            !have_one_shape(given, result) || is_expanded(given))
            return nb::none();
        for (int i = 0; i < count; ++i)
            if (!may_write(given, operands.wholes[i])) return nb::none();
    }
    operands.split(out.is_none() ? result : given, formula.inputs);
    run_map(formula, real, operands.parts.views);
    return made;
}

nb::object map_into(Arguments arguments) {
    const Arguments inputs = arguments.after(2);
    const Named formula = formula_named(arguments[0], inputs.size());
    const nb::handle outs = arguments[1];
    Operands operands;
    const View shape = operands.must_read(inputs), *first = operands.views + formula.inputs;
    int order[most_axes];
    order_axes(operands.views, formula.inputs, shape, order);
    nb::object results = each_output(formula, outs, [&](int i, nb::handle wanted) {
        nb::object made = operands.destination(formula.inputs + i, wanted, shape, order);
        require(broadcasts_to(shape, first[i]) && have_one_shape(*first, first[i]),
                "a destination has the wrong shape");
        return made;
    });
    run_map(formula, operands.real_type(formula.inputs + formula.outputs), operands.views);
    return results;
}

template <bool is_sum> nb::object reduce_into(Arguments arguments) {
    const Arguments inputs = arguments.after(4);
    const Named formula = formula_named(arguments[0], inputs.size());
    const bool keeps_axes = arguments[3].is(Py_True);
    nb::handle outs = arguments[1], axes = arguments[2];
    Operands operands;
    if (outs.is_none()) {
        if (!operands.read(0, inputs[0]) || !is_float(operands.views[0].type)) return nb::none();
        outs = framework().dtype_of(operands.views[0].type);
    }
    const View shape = operands.must_read(inputs);
    bool is_reduced[most_axes];
    std::fill_n(is_reduced, most_axes, axes.is_none());
    if (!axes.is_none()) {
        for (nb::handle given : axes) {
            int axis = nb::cast<int>(given), rank = larger(shape.rank, 1);
            if (axis < -rank || axis >= rank || std::exchange(is_reduced[(axis + rank) % rank], true))
                return nb::none();
        }
    }
    View reduced;
    reduced.rank = 0;
    for (int axis = 0; axis < shape.rank; ++axis)
        if (keeps_axes || !is_reduced[axis]) reduced.shape[reduced.rank++] = is_reduced[axis] ? 1 : shape.shape[axis];
    nb::object results = each_output(formula, outs, [&](int i, nb::handle wanted) {
        nb::object made = operands.destination(formula.inputs + i, wanted, reduced, nullptr);
        View &view = operands.views[formula.inputs + i], given = view;
        require(have_one_shape(given, reduced), "a destination has the wrong shape");
        view.rank = shape.rank;
        for (int axis = 0, own = 0; axis < shape.rank; own += keeps_axes || !is_reduced[axis], ++axis) {
            view.shape[axis] = is_reduced[axis] ? 1 : given.shape[own];
            view.strides[axis] = is_reduced[axis] ? 0 : given.strides[own];
        }
        return made;
    });
    formula.with_kernel(operands.real_type(formula.inputs + formula.outputs), [&](const auto& kernel) {
        launch(work_of(kernel, shape),
               [&](int threads) { reduce(kernel, is_sum, operands.views, shape.rank, shape.shape, threads); });
    });
    return results;
}

// Gives `c` the shape of the product. Returns false if the operands have none.
bool shape_of_product(const Contraction& job, View& c) {
    const View &a = *job.a, &b = *job.b;
    const int outer = job.batch_axes + job.m_axes, inner = job.batch_axes + job.k_axes;
    c.rank = outer + b.rank - inner;
    if (a.rank != outer + job.k_axes || b.rank < inner || c.rank > most_axes) return false;
    for (int axis = 0; axis < inner; ++axis)
        if (b.shape[axis] != a.shape[axis < job.batch_axes ? axis : axis + job.m_axes]) return false;
    for (int axis = 0; axis < c.rank; ++axis)
        c.shape[axis] = axis < outer ? a.shape[axis] : b.shape[axis - outer + inner];
    return !job.addend || broadcasts_to(*job.addend, c);
}

void multiply(const Contraction& job, Type real) {
    Index depth = 1;
    for (int axis = job.a->rank - job.k_axes; axis < job.a->rank; ++axis) depth *= job.a->shape[axis];
    Index work = job.c->count() * (depth + 8) / 8 + (job.a->count() + job.b->count()) / 2;
    if (real == Type::f64) launch(2 * work, [&](int threads) { contract<double>(job, threads); });
    else launch(work, [&](int threads) { contract<float>(job, threads); });
}

nb::object matmul(Arguments arguments) {
    const int rank = nb::cast<int>(arguments[0]);
    const nb::handle a = arguments[1], b = arguments[2], addend = arguments.size() > 3 ? arguments[3] : Py_None;
    Operands operands;
    View *views = operands.views, &c = views[3];
    Contraction job{views, views + 1, &c, addend.is_none() ? nullptr : views + 2, rank - 2, 1, 1, false};
    if (!operands.read(0, a) || !operands.read(1, b) || (job.addend && !operands.read(2, addend))) return nb::none();
    c.type = job.a->type;
    bool has_one_type = job.b->type == c.type && (!job.addend || job.addend->type == c.type);
    if (!has_one_type || !is_float(c.type) || job.b->rank != rank || !shape_of_product(job, c)) return nb::none();
    nb::object made = framework().make(c, nullptr);
    multiply(job, c.type);
    return made;
}

nb::object contract_into(nb::handle out, nb::handle a, nb::handle b, int batch, int m, int k, nb::handle addend,
                         bool continues) {
    Operands operands;
    // An absent addend has no say in the type.
    operands.views[2].type = Type::f32;
    Contraction job{&operands.must_read(0, a),
                    &operands.must_read(1, b),
                    operands.views + 3,
                    addend.is_none() ? nullptr : &operands.must_read(2, addend),
                    batch,
                    m,
                    k,
                    continues};
    View shape;
    require(batch >= 0 && m >= 0 && k >= 0 && shape_of_product(job, shape), "the shapes of a product do not agree");
    nb::object made = operands.destination(3, out, shape, nullptr);
    require(have_one_shape(*job.c, shape), "a destination has the wrong shape");
    multiply(job, operands.real_type(4));
    return made;
}

nb::object scan_into(nb::handle dtype, nb::handle x, int axis) {
    Operands operands;
    const View& terms = operands.must_read(0, x);
    require(axis >= 0 && axis < terms.rank, "a scan needs an axis");
    nb::object made = operands.destination(1, dtype, terms, nullptr);
    const auto run = operands.real_type(2) == Type::f64 ? scan<double> : scan<float>;
    require(have_one_shape(operands.views[1], terms), "a destination has the wrong shape");
    launch(4 * terms.count(), [&](int threads) { run(terms, operands.views[1], axis, threads); });
    return made;
}

void fourier_into(nb::handle out, nb::handle x, nb::handle roots, double scale) {
    Operands operands;
    const View &source = operands.must_read(0, x), &table = operands.must_read(1, roots);
    const View& target = operands.must_read(2, out);
    const Type real = operands.real_type(3);
    require(source.type == real && table.type == real && target.type == real, "a transform takes one type of float");
    require(source.rank >= 2 && source.shape[0] == 2 && !is_expanded(target), "a transform takes lines of pairs");
    View lines = target;
    lines.shape[1] = source.shape[1];
    require(have_one_shape(source, lines) && std::abs(source.shape[1] - target.shape[1]) <= 1,
            "a destination has the wrong shape");
    const Index length = smaller(source.shape[1], target.shape[1]);
    Index rest = length;
    for (int factor = 2; factor <= largest_radix && rest > 1; ++factor)
        while (rest % factor == 0) rest /= factor;
    require(rest == 1, "a transform's length must be a product of small primes");
    require(is_row_major(table) && table.count() == (source.shape[1] == target.shape[1] ? 2 : 4) * length,
            "a transform has the wrong roots");
    if (!source.count()) return;
    launch(3 * source.count(), [&](int threads) {
        if (real == Type::f64) fourier(source, target, reinterpret_cast<const double*>(table.data), scale, threads);
        else fourier(source, target, reinterpret_cast<const float*>(table.data), scale, threads);
    });
}

View view_shaped(nb::handle shape, Type type) {
    require(nb::len(shape) <= most_axes, "a portable kernel takes at most 16 axes");
    View view{nullptr, type, 0, {}, {}};
    for (nb::handle size : shape) view.shape[view.rank++] = nb::cast<Index>(size);
    return view;
}

nb::object empty(Arguments arguments) {
    View view = view_shaped(arguments[0], arguments.size() > 1 ? framework().type_of(arguments[1]) : Type::f32);
    if (arguments.size() < 3 || arguments[2].is_none()) return framework().make(view, nullptr);
    int order[most_axes], place = view.rank;
    unsigned seen = 0;
    require(nb::len(arguments[2]) == std::size_t(view.rank), "an order lists each axis once");
    for (nb::handle axis : arguments[2]) seen |= 1u << ((order[--place] = nb::cast<int>(axis)) & 31);
    require(seen + 1 == 1u << view.rank, "an order lists each axis once");
    return framework().make(view, order);
}

// The bits that `kinds` gives.
enum Kind { floats = 1, integers = 2, other_tensors = 4, real_numbers = 8, doubles = 16 };

int kinds_in(nb::handle values) {
    int found = 0;
    for (nb::handle value : values) {
        View view;
        double number;
        if (PyList_Check(value.ptr())) found |= kinds_in(value);
        else if (PyFloat_Check(value.ptr()) || PyComplex_Check(value.ptr())) found |= real_numbers;
        else if (!framework().is_tensor(value)) continue;
        else if (!framework().view(value, view, number)) found |= other_tensors;
        else found |= view.type == Type::f64 ? doubles : is_float(view.type) ? floats : integers;
    }
    return found;
}

nb::object kinds(Arguments arguments) { return nb::int_(kinds_in(arguments[0])); }

nb::object uniform(nb::handle shape, std::uint64_t key, std::uint32_t stream, Index first) {
    require(first >= 0, "random numbers need a position");
    View view = view_shaped(shape, Type::f32);
    nb::object made = framework().make(view, nullptr);
    launch(2 * view.count(),
           [&](int threads) { draw(key, stream, first, view.count(), reinterpret_cast<float*>(view.data), threads); });
    return made;
}

}  // namespace

void bind(nb::module_& m) {
    using namespace nb::literals;
    nb::dict numbers;
    for (int i = 0; formulas_baseline[i].name; ++i) numbers[formulas_baseline[i].name] = i;
    formula_numbers = numbers.release().ptr();

    m.def("connect", [](nb::type_object tensor_class, nb::handle exchange, nb::object describe, nb::object allocate,
                        nb::object count_threads, nb::tuple dtypes, nb::object working_type) {
        require(dtypes.size() > std::size_t(Type::u8), "a dtype for each type's code");
        connected = new Framework{
            Exchange::from(exchange), tensor_class, describe, allocate, count_threads, dtypes, working_type};
    });
    define<apply<false>>(m, "apply");
    define<apply<true>>(m, "apply_mixed");
    define<apply_complex>(m, "apply_complex");
    define<map_into>(m, "map");
    define<reduce_into<true>>(m, "sum");
    define<reduce_into<false>>(m, "maximum");
    define<matmul>(m, "matmul");
    define<empty>(m, "empty");
    define<kinds>(m, "kinds");
    m.def("contract", contract_into, "out"_a, "a"_a, "b"_a, "batch"_a, "m"_a, "k"_a, "addend"_a = nb::none(),
          "continues"_a = false);
    m.def("fourier", fourier_into);
    m.def("scan", scan_into);
    m.def("uniform", uniform, "shape"_a, "key"_a, "stream"_a = 0, "first"_a = 0);
}

}  // namespace samebits::dense
