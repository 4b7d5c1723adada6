/* Runs a DynamicQuant model of float16 x[2, 4] through onnxruntime's C API, with no Python.
 *
 * usage: run_model LIBRARY MODEL */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi* ort;

static void Check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
  exit(1);
}

static int Holds(OrtValue* value, const void* expected, size_t size) {
  void* data;
  Check(ort->GetTensorMutableData(value, &data));
  return memcmp(data, expected, size) == 0;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv* env;
  OrtSessionOptions* options;
  OrtSession* session;
  Check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "run_model", &env));
  Check(ort->CreateSessionOptions(&options));
  Check(ort->RegisterCustomOpsLibrary_V2(options, argv[1]));
  Check(ort->CreateSession(env, argv[2], options, &session));
  ort->ReleaseSessionOptions(options);

  _Float16 x[] = {127, 2.5, -3.5, 0, -254, 100, 3, 1};
  const int8_t codes[] = {127, 2, -4, 0, -127, 50, 2, 0};
  const float scales[] = {1, 2};
  const int64_t shape[] = {2, 4};
  const char* input_names[] = {"x"};
  const char* output_names[] = {"y_out", "scale_out"};
  OrtMemoryInfo* memory;
  OrtValue* input;
  OrtValue* outputs[] = {NULL, NULL};
  Check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
  Check(ort->CreateTensorWithDataAsOrtValue(memory, x, sizeof x, shape, 2,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, &input));
  Check(ort->Run(session, NULL, input_names, (const OrtValue* const*)&input, 1, output_names, 2,
                 outputs));
  const int right =
      Holds(outputs[0], codes, sizeof codes) && Holds(outputs[1], scales, sizeof scales);
  printf("onnxruntime %s from C: %s\n", OrtGetApiBase()->GetVersionString(),
         right ? "right" : "wrong");

  ort->ReleaseValue(outputs[1]);
  ort->ReleaseValue(outputs[0]);
  ort->ReleaseValue(input);
  ort->ReleaseMemoryInfo(memory);
  ort->ReleaseSession(session);
  ort->ReleaseEnv(env);
  return !right;
}
