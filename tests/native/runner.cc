// Runs calls on the plain C entry, so that the case tables reach builds that Python cannot load:
// sanitised, cross-compiled or emulated. runner.py writes the calls to stdin, and reads stdout.
//
// usage: runner [THREADS]
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "capi/onnx_ops.h"

namespace {

int thread_count = 1;

[[noreturn]] void Fail(const char* message) {
  std::fprintf(stderr, "runner: %s\n", message);
  std::exit(1);
}

void Read(void* data, size_t size) {
  if (std::fread(data, 1, size, stdin) != size) Fail("the input ends inside a call");
}

int64_t ReadNumber() {
  int64_t number = 0;
  Read(&number, sizeof number);
  return number;
}

void WriteNumber(int64_t number) { std::fwrite(&number, sizeof number, 1, stdout); }

void Write(std::string_view bytes) {
  WriteNumber(std::ssize(bytes));
  std::fwrite(bytes.data(), 1, bytes.size(), stdout);
}

// Exactly sized to AddressSanitizer. Without it, the margins show a write out of bounds, and the
// filler an output that was not written. It is kept off vector alignment.
class Buffer {
 public:
  explicit Buffer(size_t size) : bytes_(size + 2 * kMargin, kFiller), size_(size) {
    const auto address = reinterpret_cast<uintptr_t>(bytes_.data());
    start_ = kMargin - address % 64 + 8;
    for (const std::span<char> margin : Margins()) {
      ASAN_POISON_MEMORY_REGION(margin.data(), margin.size());
    }
  }

  ~Buffer() {
    for (const std::span<char> margin : Margins()) {
      ASAN_UNPOISON_MEMORY_REGION(margin.data(), margin.size());
      if (std::ranges::count(margin, kFiller) != std::ssize(margin)) {
        Fail("a kernel wrote outside a buffer");
      }
    }
  }

  char* Data() { return bytes_.data() + start_; }
  std::string_view Bytes() { return {Data(), size_}; }

 private:
  static constexpr size_t kMargin = 256;
  static constexpr char kFiller = 0x5A;

  std::array<std::span<char>, 2> Margins() {
    return {std::span(bytes_).first(start_), std::span(bytes_).subspan(start_ + size_)};
  }

  std::vector<char> bytes_;
  size_t size_;
  size_t start_;
};

Buffer& ReadBuffer(std::deque<Buffer>& owner) {
  Buffer& buffer = owner.emplace_back(ReadNumber());
  Read(buffer.Data(), buffer.Bytes().size());
  return buffer;
}

// Outputs come with a size, but no contents.
std::vector<OnnxOpsTensor> ReadTensors(std::deque<Buffer>& shapes, std::deque<Buffer>& contents,
                                       bool filled) {
  std::vector<OnnxOpsTensor> tensors(ReadNumber());
  for (OnnxOpsTensor& tensor : tensors) {
    tensor.type = static_cast<int32_t>(ReadNumber());
    if (tensor.type == kOnnxOpsAbsent) continue;
    Buffer& dims = ReadBuffer(shapes);
    tensor.dims = reinterpret_cast<const int64_t*>(dims.Data());
    tensor.rank = static_cast<int32_t>(dims.Bytes().size() / sizeof(int64_t));
    tensor.data = (filled ? ReadBuffer(contents) : contents.emplace_back(ReadNumber())).Data();
  }
  return tensors;
}

std::vector<OnnxOpsAttribute> ReadAttributes(std::deque<Buffer>& owner) {
  std::vector<OnnxOpsAttribute> attributes(ReadNumber());
  for (OnnxOpsAttribute& attribute : attributes) {
    attribute.name = ReadBuffer(owner).Data();
    attribute.kind = static_cast<int32_t>(ReadNumber());
    attribute.count = ReadNumber();
    attribute.value = ReadBuffer(owner).Data();
  }
  return attributes;
}

int32_t ParallelFor(int64_t begin, int64_t end, int64_t /*grain*/,
                    void (*tasks)(int64_t, int64_t, void*), void* state) {
  const int64_t share = (end - begin + thread_count - 1) / thread_count;
  std::vector<std::jthread> threads;
  for (int64_t first = begin; first < end; first += share) {
    threads.emplace_back(tasks, first, std::min(first + share, end), state);
  }
  return 0;
}

// Writes the error message, which is empty on success, then the outputs.
void RunOneCall() {
  std::deque<Buffer> arguments;
  std::deque<Buffer> results;
  OnnxOpsCall call{};
  call.op_type = ReadBuffer(arguments).Data();
  const auto inputs = ReadTensors(arguments, arguments, true);
  const auto outputs = ReadTensors(arguments, results, false);
  const auto attributes = ReadAttributes(arguments);
  call.inputs = inputs.data();
  call.input_count = inputs.size();
  call.outputs = outputs.data();
  call.output_count = outputs.size();
  call.attributes = attributes.data();
  call.attribute_count = attributes.size();
  call.parallel_for = thread_count > 1 ? ParallelFor : nullptr;
  const char* message = OnnxOpsRun(&call);
  Write(message != nullptr ? message : "");
  WriteNumber(std::ssize(results));
  for (Buffer& result : results) Write(result.Bytes());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1) thread_count = std::stoi(argv[1]);
  const char* name = nullptr;
  if (const char* message = OnnxOpsInstructionSet(&name)) Fail(message);
  Write(name);
  for (int64_t calls = ReadNumber(); calls > 0; --calls) RunOneCall();
}
