#include "python/native/constants.h"

#include <vector>

#include "python/native/arrays.h"
#include "support/error.h"

namespace frit::python {
namespace {

constexpr int kMaxDepth = 32;

std::optional<Argument> constant_at(int depth, std::string_view name, nb::handle value);

Argument item_at(int depth, std::string_view name, nb::handle item) {
  if (depth > kMaxDepth) fail("the tuple '{}' is nested over {} deep", name, kMaxDepth);
  if (std::optional<Argument> number = plain_number(name, item)) return *number;
  if (std::optional<Argument> constant = constant_at(depth, name, item)) return *constant;
  const nb::object number =
      nb::module_::import_("frit._constants").attr("number_in_tuple")(item, std::string(name).c_str());
  return plain_number(name, number).value();
}

std::optional<Argument> constant_at(int depth, std::string_view name, nb::handle value) {
  if (value.is_none()) return Argument(std::nullopt);
  if (nb::isinstance<nb::str>(value)) return Argument(text_of(value));
  if (nb::isinstance<nb::tuple>(value)) {
    std::vector<Argument> items;
    for (const nb::handle item : value) items.push_back(item_at(depth + 1, name, item));
    return Argument::tuple(items);
  }
  const nb::object type_name = nb::module_::import_("frit._constants").attr("type_name")(value);
  if (type_name.is_none()) return std::nullopt;
  const std::optional<DType> type = parse_dtype(text_of(type_name));
  if (!type) fail("'{}' is the type {}, which frit does not have", name, text_of(type_name));
  return Argument(*type);
}

}  // namespace

std::optional<Argument> constant_argument(std::string_view name, nb::handle value) {
  return constant_at(0, name, value);
}

}  // namespace frit::python
