#include "cpu/backend.h"

#include <cstdlib>
#include <cstring>
#include <string_view>

#include "core/backend.h"
#include "generated/operators.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace onnx_ops::cpu {

// Each file in kernels/ defines its overload of Run once in each instruction set's namespace.
#define ONNX_OPS_DECLARE(Op) void Run(const Op& op, Context& context);
#define ONNX_OPS_REGISTER(Op) Register<Op, Run>(Device::kCpu);
#define ONNX_OPS_KERNEL_SET(isa)                                          \
  namespace isa {                                                         \
  ONNX_OPS_FOR_EACH_OPERATOR(ONNX_OPS_DECLARE)                            \
  inline void Install() { ONNX_OPS_FOR_EACH_OPERATOR(ONNX_OPS_REGISTER) } \
  }

#if defined(__x86_64__)
ONNX_OPS_KERNEL_SET(avx512)
ONNX_OPS_KERNEL_SET(avx2)
#elif defined(__aarch64__)
ONNX_OPS_KERNEL_SET(neon)
#endif
ONNX_OPS_KERNEL_SET(baseline)

namespace {

struct InstructionSet {
  const char* name;
  void (*install)();
};

// Best first.
std::vector<InstructionSet> Available() {
  std::vector<InstructionSet> sets;
#if defined(__x86_64__)
  std::array<unsigned, 4> leaf{};
  __get_cpuid(1, leaf.data(), &leaf[1], &leaf[2], &leaf[3]);
  const bool f16c = (leaf[2] & bit_F16C) != 0;
  if (f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      sets.push_back({"avx512", avx512::Install});
    }
    sets.push_back({"avx2", avx2::Install});
  }
#elif defined(__aarch64__)
  sets.push_back({"neon", neon::Install});
#endif
  sets.push_back({"baseline", baseline::Install});
  return sets;
}

const char* Install() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): read once, and there is no other way to read it
  const char* const variable = std::getenv("ONNX_OPS_ISA");
  const std::string wanted = variable != nullptr ? variable : "";
  std::string names;
  for (const InstructionSet& set : Available()) {
    if (wanted.empty() || wanted == set.name) {
      set.install();
      BackendOf(Device::kCpu).zero = [](void* data, size_t bytes, Context&) {
        std::memset(data, 0, bytes);
      };
      return set.name;
    }
    Append(names, " or ", set.name);
  }
  Refuse("ONNX_OPS_ISA", "an instruction set that this CPU has, " + names, "'" + wanted + "'");
}

}  // namespace

const char* LoadBackend() {
  static const char* const name = Install();
  return name;
}

}  // namespace onnx_ops::cpu
