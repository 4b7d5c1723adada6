// Matches shapes against signatures. onnx_ops/schema/shape_matcher.py is its twin.
#pragma once

#include <optional>

#include "core/call.h"

namespace onnx_ops {

// Learns the named sizes from one input after another, then gives the outputs' shapes.
// It allocates nothing unless it refuses.
class ShapeMatcher {
 public:
  explicit ShapeMatcher(const Call& call) : call_(call) {}

  void Match(size_t input);
  void CheckNonempty() const;

  // Writes the shape that a form stands for into `dims`, if its rank is known.
  std::optional<std::span<const int64_t>> Shape(const Form& form, std::span<int64_t> dims) const;

 private:
  struct Binding {
    int length = -1;        // not bound yet
    size_t input = 0;       // which input set it
    int64_t multiple = -1;  // the symbol seen for `2H`, while `H` is unknown
    std::array<int64_t, kMaxRank> dims{};

    std::span<const int64_t> Dims() const { return {dims.data(), static_cast<size_t>(length)}; }
    bool Unify(std::span<const int64_t> found, size_t from, bool learn);
  };

  int Length(const Term& term) const;
  // Whether the input fits the form. With `learn`, it also binds the sizes.
  bool Walk(const Form& form, size_t input, bool learn);
  std::string Describe(const Port& port) const;
  [[noreturn]] void RefuseShape(size_t input, const std::string& expected) const;

  const Call& call_;
  std::array<Binding, kMaxSizeNames> bindings_;
};

}  // namespace onnx_ops
