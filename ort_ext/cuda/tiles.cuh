// How a block's threads share a row. A kernel is written once, for both kinds of tile.
//
// Thread t owns chunks t, t + blockDim.x and so on in either kind, so both give the same bits.
#pragma once

#include "cuda/chunks.cuh"
#include "cuda/team.cuh"

namespace onnx_ops::cuda {

// For an aligned row of at most kSlots chunks a thread. It is read once, into registers.
template <int N, int kSlots>
class ResidentTile : public Team {
 public:
  static constexpr bool kResident = true;
  using At = Whole<N>;

  ONNX_OPS_DEVICE explicit ResidentTile(int width) : width_(width) {}

  // Chunks past the end are visited too, as zeros: with no branch, all loads can be in flight.
  template <class Body>
  ONNX_OPS_DEVICE void ForEach(Body body) const {
    Repeat<kSlots>([&](int slot) {
      const int column = static_cast<int>(slot * blockDim.x + threadIdx.x) * N;
      body(At{column, column < width_, slot});
    });
  }

  template <class T>
  struct Row {
    Packed<T, N> chunks[kSlots];
    ONNX_OPS_DEVICE Floats<N> operator()(At at) const { return Widen(chunks[at.slot]); }
  };

  // Starts reading a row. The thread waits only where it first uses the values.
  template <class T>
  ONNX_OPS_DEVICE Row<T> Fetch(const T* from) const {
    Row<T> row;
    ForEach([&](At at) { row.chunks[at.slot] = Read(from, at); });
    return row;
  }

  struct Held {
    Floats<N> chunks[kSlots];
    ONNX_OPS_DEVICE Floats<N> operator()(At at) const { return chunks[at.slot]; }
  };

  // Values that more than one pass needs.
  template <class Compute>
  ONNX_OPS_DEVICE Held Hold(Compute compute) const {
    Held held;
    ForEach([&](At at) { held.chunks[at.slot] = compute(at); });
    return held;
  }

  // Sums over the block's rows, which are in `to` after Finish. It is null if they are not wanted.
  class Sums {
   public:
    ONNX_OPS_DEVICE Sums(const ResidentTile& /*tile*/, float* to) : to_(to) {}
    ONNX_OPS_DEVICE void Add(At at, const Floats<N>& x) { sums_[at.slot] = sums_[at.slot] + x; }
    ONNX_OPS_DEVICE void Finish(const ResidentTile& tile) const {
      if (to_ != nullptr) tile.ForEach([&](At at) { Store(to_, at, sums_[at.slot]); });
    }

   private:
    float* to_;
    Floats<N> sums_[kSlots] = {};
  };

 private:
  int width_;
};

// For a row of any width and, with Part chunks, any alignment. Each pass reads it again.
template <class Chunk>
class StreamedTile : public Team {
 public:
  static constexpr bool kResident = false;
  using At = Chunk;
  using Values = Floats<At::kLanes>;

  ONNX_OPS_DEVICE explicit StreamedTile(int width) : width_(width) {}

  template <class Body>
  ONNX_OPS_DEVICE void ForEach(Body body) const {
    const int step = static_cast<int>(blockDim.x) * At::kLanes;
#pragma unroll 1
    for (int column = static_cast<int>(threadIdx.x) * At::kLanes; column < width_; column += step) {
      if constexpr (At::kWhole) {
        body(At{column, true});
      } else {
        body(At{column, width_ - column});
      }
    }
  }

  template <class T>
  struct Row {
    const T* from;
    ONNX_OPS_DEVICE Values operator()(At at) const { return Load(from, at); }
  };

  template <class T>
  ONNX_OPS_DEVICE Row<T> Fetch(const T* from) const {
    return {from};
  }

  template <class Compute>
  ONNX_OPS_DEVICE Compute Hold(Compute compute) const {
    return compute;
  }

  class Sums {
   public:
    ONNX_OPS_DEVICE Sums(const StreamedTile& tile, float* to) : to_(to) {
      if (to_ != nullptr) tile.ForEach([&](At at) { Store(to_, at, Values{}); });
    }
    ONNX_OPS_DEVICE void Add(At at, const Values& x) {
      if (to_ != nullptr) Store(to_, at, Load(to_, at) + x);
    }
    ONNX_OPS_DEVICE void Finish(const StreamedTile& /*tile*/) const {}

   private:
    float* to_;
  };

 private:
  int width_;
};

}  // namespace onnx_ops::cuda
