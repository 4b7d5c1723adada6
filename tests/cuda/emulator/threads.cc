// A fiber for each CUDA thread. This file is built without sanitizers, which cannot follow jumps.
#include "threads.h"

#include <cuda_runtime.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace emulator {
namespace {

constexpr unsigned kWarp = 32;
constexpr size_t kStackBytes = 128 << 10;

enum class Stop { kShuffle, kBarrier, kEnd };
using Place = void* [5];

struct Fiber {
  bool started;
  Place place;
  Stop stop;
  uint32_t offered, received;
  unsigned partner;
};

Fiber fibers[1024];
Place scheduler;
const std::function<void()>* body;

void Require(bool condition, const char* message) {
  if (condition) return;
  std::fprintf(stderr, "emulator: %s, in block %u\n", message, blockIdx.x);
  std::abort();
}

// swapcontext makes a system call each time, and these do not.
[[gnu::noipa]] void Jump(Place to) { __builtin_longjmp(to, 1); }
[[gnu::noipa]] void Switch(Place from, Place to) {
  if (__builtin_setjmp(from) == 0) Jump(to);
}

void Wait(Stop stop) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.stop = stop;
  Switch(fiber.place, scheduler);
}

void Serve() {
  for (;;) {
    (*body)();
    Wait(Stop::kEnd);
  }
}

[[gnu::noipa]] void Start() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {std::malloc(kStackBytes), 0, kStackBytes};
  context.uc_link = nullptr;
  makecontext(&context, Serve, 0);
  setcontext(&context);
}

[[gnu::noipa]] void Resume(unsigned thread) {
  threadIdx = {thread, 0, 0};
  Fiber& fiber = fibers[thread];
  if (__builtin_setjmp(scheduler) != 0) return;
  if (fiber.started) Jump(fiber.place);
  fiber.started = true;
  Start();
}

Stop RunWarp(unsigned first) {
  Fiber* const lanes = fibers + first;
  for (;;) {
    for (unsigned lane = 0; lane < kWarp; ++lane) {
      Resume(first + lane);
      Require(lanes[lane].stop == lanes[0].stop, "a warp's lanes diverge");
    }
    if (lanes[0].stop != Stop::kShuffle) return lanes[0].stop;
    for (unsigned lane = 0; lane < kWarp; ++lane) {
      lanes[lane].received = lanes[lanes[lane].partner].offered;
    }
  }
}

}  // namespace

void RunBlock(const std::function<void()>& thread, bool last_warp_first) {
  Require(blockDim.x % kWarp == 0, "a warp is not full");
  body = &thread;
  const unsigned warps = blockDim.x / kWarp;
  for (unsigned ended = 0; ended == 0;) {
    for (unsigned i = 0; i < warps; ++i) {
      ended += RunWarp((last_warp_first ? warps - 1 - i : i) * kWarp) == Stop::kEnd;
    }
    Require(ended == 0 || ended == warps, "some warps miss a barrier");
  }
}

}  // namespace emulator

void __syncthreads() { emulator::Wait(emulator::Stop::kBarrier); }

uint32_t __shfl_xor_sync(uint32_t members, uint32_t value, int lane_mask) {
  using namespace emulator;
  Require(members == 0xFFFFFFFF && lane_mask < 32, "a shuffle is not over one whole warp");
  Fiber& fiber = fibers[threadIdx.x];
  fiber.offered = value;
  fiber.partner = threadIdx.x % kWarp ^ lane_mask;
  Wait(Stop::kShuffle);
  return fiber.received;
}
