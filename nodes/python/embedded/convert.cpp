#include "nodes/python/embedded/convert.h"

#include <torch/csrc/autograd/python_variable.h>

namespace flowrun {
namespace {

template <class Elements>
py::object to_python_list(const Elements& elements) {
  py::list list;
  for (const auto& element : elements) list.append(to_python(element));
  return list;
}

}  // namespace

py::object to_python(const Literal& literal) {
  if (literal.is<Literal::None>()) return py::none();
  if (literal.is<bool>()) return py::bool_(literal.as<bool>());
  if (literal.is<std::int64_t>()) return py::int_(literal.as<std::int64_t>());
  if (literal.is<double>()) return py::float_(literal.as<double>());
  if (literal.is<Literal::List>()) return to_python_list(literal.as<Literal::List>());
  if (literal.is<std::string>()) {
    // As Python decodes file names, which need not be UTF-8.
    return py::bytes(literal.as<std::string>()).attr("decode")("utf-8", "surrogateescape");
  }
  py::dict table;
  for (const Literal::Entry& entry : literal.as<Literal::Table>())
    table[py::str(entry.key)] = to_python(entry.value);
  return table;
}

py::object to_python(const Value& value) {
  if (value.is_tensor()) return py::cast(value.tensor());
  return value.is_list() ? to_python_list(value.list()) : to_python(value.literal());
}

Value from_python(py::handle object) {
  if (object.is_none()) return {};
  if (THPVariable_Check(object.ptr())) return THPVariable_Unpack(object.ptr());
  if (py::isinstance<py::bool_>(object)) return object.cast<bool>();
  if (py::isinstance<py::int_>(object)) return object.cast<std::int64_t>();
  if (py::isinstance<py::float_>(object)) return object.cast<double>();
  if (py::isinstance<py::str>(object)) return object.cast<std::string>();
  if (!py::isinstance<py::list>(object) && !py::isinstance<py::tuple>(object)) {
    throw std::invalid_argument("it returned a " +
                                py::type::of(object).attr("__name__").cast<std::string>() +
                                ", but a wire carries tensors, numbers, text and lists of them");
  }
  Value::List list;
  for (const py::handle element : object) list.push_back(from_python(element));
  return list;
}

}  // namespace flowrun
