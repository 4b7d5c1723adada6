// What an adapter lends a kernel for the length of one call.
#pragma once

#include <cstddef>
#include <cstdint>

namespace onnx_ops {

class Context {
 public:
  // Does tasks `begin` up to `end`. It must not throw.
  using Tasks = void (*)(int64_t begin, int64_t end, void* state);

  virtual ~Context() = default;

  // Does each of `count` tasks once, on the host's threads, and returns when all are done.
  virtual void ParallelFor(int64_t count, Tasks tasks, void* state) = 0;

  // The device's stream, on which kernels launch.
  virtual void* Stream() = 0;

  // Device memory. It is handed back when the kernel returns, to an allocator that may at once
  // give it to later work on the same stream.
  virtual void* DeviceScratch(size_t bytes) = 0;
};

}  // namespace onnx_ops
