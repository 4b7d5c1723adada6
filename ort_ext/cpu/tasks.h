// Splitting work among threads. No split depends on how many there are.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>

#include "core/context.h"

namespace onnx_ops::cpu {

// Fewer elements than this are done before another thread could start on them.
inline constexpr int64_t kElementsPerTask = 1 << 15;

// `items` split into `parts` nearly equal runs.
struct Split {
  int64_t items;
  int64_t parts;

  int64_t Start(int64_t part) const { return items / parts * part + std::min(part, items % parts); }
};

// Calls `body(first, last)` on ranges that cover `count` tasks, and rethrows a failure.
template <class Body>
void ParallelFor(Context& context, int64_t count, const Body& body) {
  if (count <= 1) {
    body(0, count);
    return;
  }
  struct Job {
    const Body& body;
    std::atomic<bool> failed = false;
    std::exception_ptr failure = nullptr;
  } job{body};
  const auto tasks = [](int64_t first, int64_t last, void* state) {
    Job& job = *static_cast<Job*>(state);
    try {
      job.body(first, last);
    } catch (...) {
      if (!job.failed.exchange(true)) job.failure = std::current_exception();
    }
  };
  context.ParallelFor(count, tasks, &job);
  if (job.failure) std::rethrow_exception(job.failure);
}

// Calls `body(first_row, last_row)` on ranges that cover the rows.
template <class Body>
void ParallelRows(Context& context, int64_t rows, int64_t width, const Body& body) {
  constexpr int64_t kMostTasks = 256;
  if (rows == 0) return;
  const int64_t worthwhile = std::clamp<int64_t>(rows * width / kElementsPerTask, 1, kMostTasks);
  const Split split{rows, std::min(rows, worthwhile)};
  ParallelFor(context, split.parts,
              [&](int64_t first, int64_t last) { body(split.Start(first), split.Start(last)); });
}

}  // namespace onnx_ops::cpu
