// Reductions over the threads of a block. Their order is fixed, and every thread gets the result.
#pragma once

#include "cuda/floats.cuh"

namespace onnx_ops::cuda {

inline constexpr int kWarp = 32;

template <class Value, class Combine>
ONNX_OPS_DEVICE Value ReduceWarp(Value value, Combine combine) {
  struct Words {
    uint32_t words[sizeof(Value) / 4];
  };
  Repeat<5>([&](int step) {
    Words other = BitCast<Words>(value);
    Repeat<sizeof(Value) / 4>(
        [&](int i) { other.words[i] = __shfl_xor_sync(0xFFFFFFFF, other.words[i], 1 << step); });
    value = combine(value, BitCast<Value>(other));
  });
  return value;
}

// A block has one Team, and all of its threads make the same calls.
class Team {
 public:
  template <class Value, class Combine>
  ONNX_OPS_DEVICE Value Reduce(Value value, Value identity, Combine combine) {
    static_assert(sizeof(Value) <= sizeof(uint64_t));
    value = ReduceWarp(value, combine);
    if (blockDim.x == kWarp) return value;
    uint64_t* const slots = NextSlots();
    const unsigned lane = threadIdx.x % kWarp;
    if (lane == 0) memcpy(slots + threadIdx.x / kWarp, &value, sizeof value);
    __syncthreads();
    if (lane < blockDim.x / kWarp) memcpy(&identity, slots + lane, sizeof identity);
    return ReduceWarp(identity, combine);
  }

  template <class Value>
  ONNX_OPS_DEVICE Value Sum(Value value) {
    return Reduce(value, Value{}, [](Value a, Value b) { return a + b; });
  }

 private:
  // With two sets in turn, one barrier is enough: a thread comes back to a set only after the
  // next reduction's barrier, by when all have read it.
  ONNX_OPS_DEVICE uint64_t* NextSlots() {
    __shared__ uint64_t slots[2][kWarp];
    turn_ ^= 1;
    return slots[turn_];
  }

  int turn_ = 0;
};

}  // namespace onnx_ops::cuda
