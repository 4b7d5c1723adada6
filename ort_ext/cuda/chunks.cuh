// Moving a chunk of a row, N neighbouring elements, between memory and registers.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <type_traits>

#include "cuda/floats.cuh"

namespace onnx_ops::cuda {

inline constexpr int kAccessBytes = 16;

template <class T>
inline constexpr int kLanesOf = kAccessBytes / sizeof(T);

// A chunk that is known to be aligned, and lies wholly inside the row or wholly past its end.
template <int N>
struct Whole {
  static constexpr int kLanes = N;
  static constexpr bool kWhole = true;
  int column;
  bool inside;
  int slot = 0;  // its place among the chunks that the thread holds

  ONNX_OPS_DEVICE bool Has(int /*lane*/) const { return inside; }
  ONNX_OPS_DEVICE bool InOneAccess(const void* /*address*/, int /*alignment*/) const {
    return inside;
  }
};

// A chunk at any address, which the end of the row may cut short.
template <int N>
struct Part {
  static constexpr int kLanes = N;
  static constexpr bool kWhole = false;
  int column;
  int remaining;

  ONNX_OPS_DEVICE bool Has(int lane) const { return lane < remaining; }
  ONNX_OPS_DEVICE bool InOneAccess(const void* address, int alignment) const {
    return remaining >= N && reinterpret_cast<uintptr_t>(address) % alignment == 0;
  }
};

// A chunk as memory has it. The alignment makes a copy one wide access.
template <class T, int kCount>
struct alignas(std::min<size_t>(kCount * sizeof(T), kAccessBytes)) Packed {
  static constexpr int kPerWord = 4 / sizeof(T);
  static constexpr int kWords = kCount / kPerWord;
  using Bits = std::conditional_t<kPerWord == 1, uint32_t,
                                  std::conditional_t<kPerWord == 2, uint16_t, uint8_t>>;
  uint32_t words[kWords];

  static ONNX_OPS_DEVICE int Shift(int item) { return item % kPerWord * 8 * sizeof(T); }
};

// Lanes past the end of the row are zero.
template <class T, class At>
ONNX_OPS_DEVICE Packed<T, At::kLanes> Read(const T* row, At at) {
  using Chunk = Packed<T, At::kLanes>;
  const T* const from = row + at.column;
  Chunk chunk{};
  if (at.InOneAccess(from, alignof(Chunk))) {
    chunk = *reinterpret_cast<const Chunk*>(from);
  } else if constexpr (!At::kWhole) {
    const auto* const items = reinterpret_cast<const typename Chunk::Bits*>(from);
    Repeat<At::kLanes>([&](int i) {
      if (at.Has(i)) chunk.words[i / Chunk::kPerWord] |= uint32_t{items[i]} << Chunk::Shift(i);
    });
  }
  return chunk;
}

// An item holds one lane, or two in int4.
template <class T, int kCount, class At>
ONNX_OPS_DEVICE void Write(T* row, At at, const Packed<T, kCount>& chunk) {
  using Chunk = Packed<T, kCount>;
  constexpr unsigned kPerItem = At::kLanes / kCount;
  T* const to = row + at.column / kPerItem;
  if (at.InOneAccess(to, alignof(Chunk))) {
    if constexpr (sizeof(Chunk) == sizeof(uint4)) {
      // The compiler splits some plain assignments into four stores.
      __stwb(reinterpret_cast<uint4*>(to), BitCast<uint4>(chunk));
    } else {
      *reinterpret_cast<Chunk*>(to) = chunk;
    }
  } else if constexpr (!At::kWhole) {
    auto* const items = reinterpret_cast<typename Chunk::Bits*>(to);
    Repeat<kCount>([&](int i) {
      if (at.Has(i * kPerItem)) items[i] = chunk.words[i / Chunk::kPerWord] >> Chunk::Shift(i);
    });
  }
}

template <class T, int N>
ONNX_OPS_DEVICE Floats<N> Widen(const Packed<T, N>& chunk) {
  Floats<N> x;
  Repeat<Packed<T, N>::kWords>([&](int i) {
    const uint32_t word = chunk.words[i];
    if constexpr (std::is_same_v<T, float>) {
      x.lanes[i] = BitCast<float>(word);
    } else if constexpr (std::is_same_v<T, __half>) {
      const float2 pair = __half22float2(BitCast<__half2>(word));
      x.lanes[2 * i] = pair.x;
      x.lanes[2 * i + 1] = pair.y;
    } else {
      x.lanes[2 * i] = BitCast<float>(word << 16);
      x.lanes[2 * i + 1] = BitCast<float>(word & 0xFFFF0000);
    }
  });
  return x;
}

template <class T, class At>
ONNX_OPS_DEVICE Floats<At::kLanes> Load(const T* row, At at) {
  return Widen(Read(row, at));
}

template <class T, class At>
ONNX_OPS_DEVICE void Store(T* row, At at, const Floats<At::kLanes>& x) {
  Packed<T, At::kLanes> chunk;
  Repeat<Packed<T, At::kLanes>::kWords>([&](int i) {
    if constexpr (std::is_same_v<T, float>) {
      chunk.words[i] = BitCast<uint32_t>(x.lanes[i]);
    } else if constexpr (std::is_same_v<T, __half>) {
      chunk.words[i] = BitCast<uint32_t>(__floats2half2_rn(x.lanes[2 * i], x.lanes[2 * i + 1]));
    } else {
      chunk.words[i] = BitCast<uint32_t>(__floats2bfloat162_rn(x.lanes[2 * i], x.lanes[2 * i + 1]));
    }
  });
  Write(row, at, chunk);
}

}  // namespace onnx_ops::cuda
