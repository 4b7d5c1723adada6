// Compiles only if ort/abi.h agrees with onnxruntime's own header.
#include <onnxruntime_c_api.h>

#include <cstddef>
#include <type_traits>

#include "ort/abi.h"

#pragma GCC diagnostic ignored "-Wignored-attributes"  // nonnull and warn_unused_result

namespace onnx_ops::ort::abi {

// One of onnxruntime's types as abi.h spells it. `noexcept` is no part of the ABI.
template <class T>
struct Spelling : std::type_identity<T> {};
template <class T>
using Ours = typename Spelling<T>::type;
template <class T>
struct Spelling<T*> : std::type_identity<Ours<T>*> {};
template <class Result, class... Parameters, bool kNoexcept>
struct Spelling<Result(Parameters...) noexcept(kNoexcept)>
    : std::type_identity<Ours<Result>(Ours<Parameters>...)> {};

#define ENUM(ours, theirs)                                    \
  template <>                                                 \
  struct Spelling<theirs> : std::type_identity<abi::ours> {}; \
  static_assert(sizeof(abi::ours) == sizeof(theirs))

ENUM(ElementType, ONNXTensorElementDataType);
ENUM(ErrorCode, OrtErrorCode);
ENUM(Characteristic, OrtCustomOpInputOutputCharacteristic);
ENUM(MemoryType, OrtMemType);
ENUM(AttributeType, OrtOpAttrType);

// .ci/native checks that every constant of abi.h is named here.
#define CONSTANT(ours, theirs) \
  static_assert(static_cast<int>(abi::ours) == static_cast<int>(theirs))

CONSTANT(kVersion, ORT_API_VERSION);
CONSTANT(kUndefinedType, ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED);
CONSTANT(kInvalidArgument, ORT_INVALID_ARGUMENT);
CONSTANT(kRequired, INPUT_OUTPUT_REQUIRED);
CONSTANT(kOptional, INPUT_OUTPUT_OPTIONAL);
CONSTANT(kDefaultMemory, OrtMemTypeDefault);
CONSTANT(kInt, ORT_OP_ATTR_INT);
CONSTANT(kInts, ORT_OP_ATTR_INTS);
CONSTANT(kFloat, ORT_OP_ATTR_FLOAT);
CONSTANT(kString, ORT_OP_ATTR_STRING);

#define FUNCTION(position, name, Result, ...)                               \
  static_assert(offsetof(OrtApi, name) == (position) * sizeof(void (*)())); \
  static_assert(std::is_same_v<Ours<decltype(OrtApi::name)>, Result (*)(__VA_ARGS__)>);

ONNX_OPS_FOR_EACH_ORT_FUNCTION(FUNCTION)

// Each field yields the room that it takes, and the sum shows that none was left out.
template <class Field, class Theirs, size_t kOffset, size_t kTheirOffset>
constexpr size_t Room() {
  static_assert(std::is_same_v<Field, Ours<Theirs>>);
  static_assert(kOffset == kTheirOffset);
  return sizeof(void*);
}

#define FIELD(Struct, name)                                                                   \
  Room<decltype(abi::Struct::name), decltype(Ort##Struct::name), offsetof(abi::Struct, name), \
       offsetof(Ort##Struct, name)>()

static_assert(sizeof(abi::ApiBase) == sizeof(OrtApiBase));
static_assert(sizeof(abi::ApiBase) == FIELD(ApiBase, GetApi) + FIELD(ApiBase, GetVersionString));

#define OP(name) FIELD(CustomOp, name)

static_assert(sizeof(abi::CustomOp) == sizeof(OrtCustomOp));
static_assert(
    sizeof(abi::CustomOp) ==
    OP(version) + OP(CreateKernel) + OP(GetName) + OP(GetExecutionProviderType) + OP(GetInputType) +
        OP(GetInputTypeCount) + OP(GetOutputType) + OP(GetOutputTypeCount) + OP(KernelCompute) +
        OP(KernelDestroy) + OP(GetInputCharacteristic) + OP(GetOutputCharacteristic) +
        OP(GetInputMemoryType) + OP(GetVariadicInputMinArity) + OP(GetVariadicInputHomogeneity) +
        OP(GetVariadicOutputMinArity) + OP(GetVariadicOutputHomogeneity) + OP(CreateKernelV2) +
        OP(KernelComputeV2) + OP(InferOutputShapeFn) + OP(GetStartVersion) + OP(GetEndVersion) +
        OP(GetMayInplace) + OP(ReleaseMayInplace) + OP(GetAliasMap) + OP(ReleaseAliasMap));

}  // namespace onnx_ops::ort::abi
