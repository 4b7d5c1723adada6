// Writing a row of codes.
#pragma once

#include "cpu/encoders.h"
#include "cpu/rows.h"

ONNX_OPS_TARGET_BEGIN

// After Narrow, each 16 bytes hold four lanes of each of the four vectors.
inline constexpr int kBlocks = kBytes / 16;
constexpr int GatherFours(int four) { return four % kBlocks * 4 + four / kBlocks; }
constexpr int ZipFours(int byte) { return byte / 8 * 8 + byte % 2 * 4 + byte % 8 / 2; }
constexpr int GatherEights(int eight) { return eight % kBlocks * 2 + eight / kBlocks; }

template <class T>
ONNX_OPS_INLINE U8 InElementOrder(I8 codes) {
  if constexpr (!kEvenOdd<T>) return (U8)Shuffle<GatherFours>((I32)codes, (I32)codes);
  const I64 zipped = (I64)Shuffle<ZipFours>(codes, codes);
  return (U8)Shuffle<GatherEights>(zipped, zipped);
}

template <DType kType>
ONNX_OPS_INLINE void PutCodes(uint8_t* to, U8 codes) {
  if constexpr (kType == DType::kInt4) {
    const U16 pairs = (U16)codes & 0x0F0F;
    StoreBytes(to, __builtin_convertvector(pairs | pairs >> 4, HalfU8));
  } else {
    StoreBytes(to, codes);
  }
}

// Encodes `values(at)` for each step. The values are in the order of T.
template <DType kType, class T, Known kKnown, class Values>
ONNX_OPS_INLINE void EncodeRow(uint8_t* row, int64_t width, const Values& values) {
  constexpr int64_t kPerByte = kType == DType::kInt4 ? 2 : 1;
  int64_t column = 0;
  for (; column + kBytes <= width; column += kBytes, row += kBytes / kPerByte) {
    Prefetch(Whole{0, true}, row);
    const Floats first = values(Whole{column, kBytes >= kLine || column % kLine == 0});
    const Floats second = values(Whole{column + kStep, kStep >= kLine});
    PutCodes<kType>(row, InElementOrder<T>(Encode<kType, kKnown>(first, second)));
  }
  if (column == width) [[likely]]
    return;

  std::array<float, kBytes> rest{};
  for (int64_t start = column; start < width; start += kStep) {
    const Tail at{start, std::min<int64_t>(kStep, width - start)};
    Store(rest.data(), Whole{start - column}, values(at));
  }
  const I8 codes =
      Encode<kType, kKnown>(Load(rest.data(), Whole{0}), Load(rest.data(), Whole{kStep}));
  std::array<uint8_t, kBytes> padded;
  PutCodes<kType>(padded.data(), InElementOrder<T>(codes));
  std::copy_n(padded.data(), (width - column) / kPerByte, row);
}

// Calls `body` with a std::integral_constant of the type, which is one of kTypes.
template <DType... kTypes, class Body>
ONNX_OPS_INLINE void WithCodeType(DType type, const Body& body) {
  ((type == kTypes ? body(std::integral_constant<DType, kTypes>()) : void()), ...);
}

ONNX_OPS_TARGET_END
