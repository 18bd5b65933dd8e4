#include "python/native/audit.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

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

// Without this, Ctrl-C would wait for the whole checkpoint.
void check_signals(double /*fraction*/) {
  const nb::gil_scoped_acquire lock;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

Audit audit_paths(const nb::list& encoded_paths, const std::string& to) {
  std::vector<std::string> paths;
  for (const nb::handle path : encoded_paths) paths.push_back(path_of(path));
  const nb::gil_scoped_release unlocked;
  return audit_files(paths, type_named(to), check_signals);
}

TensorAudit audit_bytes(const std::string& name, const Bytes& bytes, const std::string& type_name,
                        const std::string& to) {
  const DType type = type_named(type_name);
  const auto count = static_cast<std::int64_t>(bytes.size() * 8 / dtype_bits(type));
  const nb::gil_scoped_release unlocked;
  return audit_tensor(name, TensorView(static_cast<const void*>(bytes.data()), type, {count}), type_named(to));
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
  const nb::class_<TensorAudit> opaque(module, "TensorAudit");
  nb::class_<Audit>(module, "Audit")
      .def("json", &Audit::json)
      .def("table", [](const Audit& audit) { return text_of(audit.table()); })
      .def("html", [](const Audit& audit) { return text_of(audit.html()); });
  nb::class_<Conversion>(module, "Conversion")
      .def_ro("kept", &Conversion::kept)
      .def_ro("overflow", &Conversion::overflow);
  module.def("audit_paths", audit_paths);
  module.def("audit_bytes", audit_bytes);
  module.def("gather_audits", [](const std::vector<TensorAudit>& tensors, const std::string& to) {
    return Audit(type_named(to), tensors);
  });
  module.def("convert", convert);
}

}  // namespace frit::python
