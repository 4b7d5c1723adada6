#pragma once

#include <functional>

namespace emulator {

// Runs `thread` once for each of blockDim.x threads, and aborts if they diverge at a shuffle or
// a barrier. Each warp runs alone from one barrier to the next, so a missing barrier shows.
void RunBlock(const std::function<void()>& thread, bool last_warp_first);

}  // namespace emulator
