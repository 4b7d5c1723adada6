#include "ascend/cann.h"

#include <dlfcn.h>

#include "core/error.h"

namespace onnx_ops::ascend {
namespace {

// Libraries stay open: CANN's threads and the provider outlive any session.
void* TryOpen(const char* library) { return dlopen(library, RTLD_LAZY | RTLD_LOCAL); }

[[noreturn]] void CannotLoad() {
  const char* const reason = dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc
  throw Error(std::string("cannot load CANN (") + (reason != nullptr ? reason : "no reason given") +
              "): install the toolkit and the ops package for this chip, and source set_env.sh");
}

void* Open(const char* library) {
  void* const handle = TryOpen(library);
  if (handle == nullptr) CannotLoad();
  return handle;
}

template <class Function>
void Find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) CannotLoad();
}

const char* Meaning(Status status) {
  switch (status) {
    case 161001:
      return "a required argument is null";
    case 161002:
      return "this chip or CANN version does not take the arguments";
    case 361001:
      return "the NPU runtime failed";
    case 561002:
      return "the kernel cannot tile these shapes";
    case 561003:
      return "no kernel is installed for this chip";
    default:
      return "see CANN's log in ~/ascend/log";
  }
}

}  // namespace

const Cann& LoadCann() {
  static const Cann loaded = [] {
    Cann cann{};
    void* const runtime = Open("libascendcl.so");
    Find(runtime, "aclGetRecentErrMsg", cann.aclGetRecentErrMsg);
    Find(runtime, "aclrtMemcpy", cann.aclrtMemcpy);
    Find(runtime, "aclrtMemsetAsync", cann.aclrtMemsetAsync);
    Find(runtime, "aclrtSynchronizeStream", cann.aclrtSynchronizeStream);
    void* const base = Open("libnnopbase.so");
    Find(base, "aclCreateTensor", cann.aclCreateTensor);
    Find(base, "aclCreateBoolArray", cann.aclCreateBoolArray);
    Find(base, "aclDestroyTensor", cann.aclDestroyTensor);
    Find(base, "aclDestroyBoolArray", cann.aclDestroyBoolArray);
    Find(base, "aclDestroyAclOpExecutor", cann.aclDestroyAclOpExecutor);
    return cann;
  }();
  return loaded;
}

void* FindOperatorEntry(const std::string& name) {
  static void* const operators = [] {
    void* const own = TryOpen("libopapi_nn.so");  // older releases have one library for all
    return own != nullptr ? own : Open("libopapi.so");
  }();
  void* const entry = dlsym(operators, name.c_str());
  if (entry == nullptr) {
    throw Error("this CANN has no " + name + ": install a newer one, or use the route 'split'");
  }
  return entry;
}

void Check(Status status, const std::string& function) {
  if (status == 0) return;
  std::string message =
      function + " failed with status " + std::to_string(status) + " (" + Meaning(status) + ")";
  const char* const detail = LoadCann().aclGetRecentErrMsg();
  if (detail != nullptr && *detail != '\0') Append(message, ": ", detail);
  throw Error(message);
}

}  // namespace onnx_ops::ascend
