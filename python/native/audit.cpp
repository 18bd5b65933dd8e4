#include "python/native/audit.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "checkpoint/audit/floats.h"
#include "checkpoint/audit/plan.h"
#include "checkpoint/audit/roles.h"
#include "checkpoint/audit/shell.h"
#include "frit/audit.h"
#include "support/error.h"

namespace frit::python {
namespace {

namespace nb = nanobind;
using Bytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

DType type_named(const std::string& name) {
  const std::optional<DType> type = parse_dtype(name);
  if (!type) fail("'{}' is not a type that frit knows", name);
  return *type;
}

std::string path_of(nb::handle bytes) { return nb::bytes(bytes).c_str(); }

std::vector<std::string> strings_of(const nb::list& encoded) {
  std::vector<std::string> strings;
  for (const nb::handle bytes : encoded) strings.push_back(path_of(bytes));
  return strings;
}

// Without this, Ctrl-C would wait for the whole checkpoint.
void check_signals(double /*fraction*/) {
  const nb::gil_scoped_acquire lock;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

Audit audit_paths(const nb::list& encoded_paths, const std::string& to) {
  const std::vector<std::string> paths = strings_of(encoded_paths);
  const nb::gil_scoped_release unlocked;
  return audit_files(paths, type_named(to), check_signals);
}

HostTensor borrow(const Bytes& bytes, DType type, std::vector<std::int64_t> shape) {
  const std::optional<std::int64_t> count = element_count(shape);
  const std::string_view view(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (!count || byte_count(type, *count) != std::ssize(view)) {
    fail("{} bytes cannot hold {}", view.size(), describe(type, shape));
  }
  return {type, std::move(shape), {view, nullptr}};
}

TensorAudit audit_bytes(const std::string& name, const Bytes& bytes, const std::string& type,
                        const std::vector<std::int64_t>& shape, const std::string& to) {
  const HostTensor tensor = borrow(bytes, type_named(type), shape);
  const nb::gil_scoped_release unlocked;
  const TensorView flat(tensor.data(), tensor.type, {element_count(shape).value()});
  TensorAudit row = audit_tensor(name, flat, type_named(to));
  audit::apply_role(tensor, row);
  return row;
}

// The casts of `convert`, for f32 values in a format that Python writes.
class Cast {
 public:
  Cast(const std::string& to, const std::string& underflow, bool saturate)
      : encoder_(type_named(to),
                 {saturate ? Overflow::saturate : Overflow::by_type, audit::underflow_named(underflow)}) {}

  nb::bytes operator()(const nb::ndarray<const float, nb::ndim<1>, nb::c_contig, nb::device::cpu>& values) const {
    const std::string bytes = encoder_.encode({values.data(), values.size()});
    return nb::bytes(bytes.data(), bytes.size());
  }

 private:
  audit::Encoder encoder_;
};

// An enumeration's field, as the word that JSON has for it.
template <class Enum, std::size_t kCount>
void define_word(nb::class_<TensorAudit>& row, const char* name, Enum TensorAudit::*field,
                 const std::array<const char*, kCount>& words) {
  row.def_prop_rw(
      name, [=](const TensorAudit& self) { return words[static_cast<int>(self.*field)]; },
      [=](TensorAudit& self, const std::string& word) {
        const auto found = std::find(words.begin(), words.end(), word);
        if (found == words.end()) fail_internal("'{}' is not a {}", word, name);
        self.*field = static_cast<Enum>(found - words.begin());
      });
}

Conversion convert(const nb::bytes& path, const std::string& to, const nb::bytes& output_path,
                   const std::string& scaling, const std::string& underflow, bool saturate,
                   const std::vector<std::string>& keep) {
  const std::string input = path_of(path), output = path_of(output_path);
  const nb::gil_scoped_release unlocked;
  return convert_file(input, type_named(to), output, {scaling, underflow, saturate, keep, check_signals});
}

// A file's name need not be UTF-8.
nb::object text_of(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

}  // namespace

void define_audit(nb::module_& module) {
  nb::class_<TensorAudit> row(module, "TensorAudit");
  row.def_rw("name", &TensorAudit::name)
      .def_rw("reason", &TensorAudit::reason)
      .def_ro("count", &TensorAudit::count)
      .def_ro("underflow", &TensorAudit::underflow)
      .def_ro("overflow", &TensorAudit::overflow)
      .def_ro("largest", &TensorAudit::largest)
      .def_ro("error", &TensorAudit::error);
  define_word(row, "role", &TensorAudit::role, audit::kRoleNames);
  define_word(row, "verdict", &TensorAudit::verdict, audit::kVerdictNames);
  nb::class_<Cast>(module, "Cast")
      .def(nb::init<const std::string&, const std::string&, bool>())
      .def("__call__", &Cast::operator());
  nb::class_<Audit>(module, "Audit")
      .def("json", &Audit::json)
      .def("table", [](const Audit& audit) { return text_of(audit.table()); })
      .def("brief", [](const Audit& audit) { return text_of(audit.brief()); })
      .def("html", [](const Audit& audit) { return text_of(audit.html()); });
  nb::class_<Conversion>(module, "Conversion")
      .def_ro("kept", &Conversion::kept)
      .def_ro("overflow", &Conversion::overflow);
  module.def("audit_paths", audit_paths);
  module.def("audit_bytes", audit_bytes);
  module.def("gather_audits", [](const std::vector<TensorAudit>& tensors, const std::string& to,
                                 const std::string& advice, const nb::list& encoded_commands) {
    return Audit(type_named(to), tensors, {advice, strings_of(encoded_commands)});
  });
  module.def("target_name", [](const std::string& to) {
    audit::check_target(type_named(to));
    return std::string(dtype_name(type_named(to)));
  });
  module.def("float_limits", [](const std::string& to) {
    const FloatFormat& format = float_format(type_named(to));
    return nb::make_tuple(format.max, format.mantissa_bits);
  });
  module.def("shell_path", [](const nb::bytes& path) {
    const std::string word = audit::shell_path(path_of(path));
    return nb::bytes(word.data(), word.size());
  });
  module.def("printable", audit::printable);
  module.def("check_output",
             [](const nb::bytes& path, const nb::list& inputs) { check_output(path_of(path), strings_of(inputs)); });
  module.def("write_file", [](const nb::bytes& path, const nb::bytes& data) {
    write_file(path_of(path), std::string_view(data.c_str(), data.size()));
  });
  module.def("matches", audit::matches);
  module.def("convert", convert);
}

}  // namespace frit::python
