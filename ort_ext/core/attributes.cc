#include "core/attributes.h"

#include <algorithm>

namespace onnx_ops {
namespace {

bool IsFlag(int64_t value) { return value == 0 || value == 1; }

std::string TypeName(const AttributeValue& value) {
  return std::array{"INT", "FLOAT", "STRING", "INTS"}[value.index()];
}

[[noreturn]] void RefuseValue(const Attribute& attribute, const std::string& expected,
                              const std::string& found) {
  Refuse(std::string("attribute ") + attribute.name, expected, found);
}

void CheckValue(const Attribute& attribute, int64_t value) {
  if (attribute.holds_flags && !IsFlag(value)) {
    RefuseValue(attribute, "0 or 1", std::to_string(value));
  }
  const auto selected = [&](DType type) { return static_cast<int64_t>(type) == value; };
  if (attribute.selects.empty() || std::ranges::any_of(attribute.selects, selected)) return;
  std::string valid;
  for (const DType type : attribute.selects) {
    Append(valid, " or ", std::to_string(static_cast<int>(type)) + " (" + Facts(type).name + ")");
  }
  RefuseValue(attribute, valid + " in CANN's numbering, not ONNX's", std::to_string(value));
}

void CheckValue(const Attribute& /*attribute*/, float /*value*/) {}

void CheckValue(const Attribute& attribute, const std::string& value) {
  if (attribute.choices.empty() || std::ranges::count(attribute.choices, value) != 0) return;
  std::string valid;
  for (const std::string& choice : attribute.choices) Append(valid, " or ", "'" + choice + "'");
  RefuseValue(attribute, valid, "'" + value + "'");
}

void CheckValue(const Attribute& attribute, const std::vector<int64_t>& values) {
  if (attribute.holds_flags && !std::ranges::all_of(values, IsFlag)) {
    RefuseValue(attribute, "flags of 0 or 1", FormatList(values));
  }
}

}  // namespace

Attributes DefaultAttributes(const Signature& signature) {
  Attributes values;
  values.reserve(signature.attributes.size());
  for (const Attribute& attribute : signature.attributes) values.push_back(attribute.default_value);
  return values;
}

void CheckAttributes(const Signature& signature, const Attributes& attributes) {
  for (size_t i = 0; i < attributes.size(); ++i) {
    const Attribute& attribute = signature.attributes[i];
    if (attributes[i].index() != attribute.default_value.index()) {
      RefuseValue(attribute, "type " + TypeName(attribute.default_value), TypeName(attributes[i]));
    }
    std::visit([&](const auto& value) { CheckValue(attribute, value); }, attributes[i]);
  }
}

}  // namespace onnx_ops
