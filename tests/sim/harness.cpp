#include "tests/sim/harness.h"

#include <nvrtc.h>

#include <random>
#include <sstream>
#include <stdexcept>

namespace frit::sim::testing {

void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error("error " + std::to_string(result) + ": " + fritSimLastError());
}

std::string compile(const std::string& source, int capability, bool specific) {
  int major = 0;
  int minor = 0;
  nvrtcVersion(&major, &minor);
  const std::string target = "-arch=compute_" + std::to_string(capability) + (capability >= 100 || specific ? "a" : "");
  std::vector<const char*> options{target.c_str(), "-I" FRIT_CUDA_INCLUDE_DIR, "--fmad=false", "-default-device"};
  if (major * 100 + minor >= 1209) options.push_back("--no-cache");
  nvrtcProgram program = nullptr;
  nvrtcCreateProgram(&program, source.c_str(), "test.cu", 0, nullptr, nullptr);
  const bool compiled = nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data()) == NVRTC_SUCCESS;
  size_t size = 0;
  (compiled ? nvrtcGetPTXSize : nvrtcGetProgramLogSize)(program, &size);
  std::string text(size, 0);
  (compiled ? nvrtcGetPTX : nvrtcGetProgramLog)(program, text.data());
  nvrtcDestroyProgram(&program);
  if (!compiled) throw std::runtime_error(text);
  return text;
}

CUcontext use_device(int capability) {
  check(cuInit(0));
  for (CUdevice device = 0;; ++device) {
    int major = 0;
    int minor = 0;
    check(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    check(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
    if (major * 10 + minor != capability) continue;
    CUcontext context = nullptr;
    check(cuDevicePrimaryCtxRetain(&context, device));
    check(cuCtxSetCurrent(context));
    return context;
  }
}

CUresult launch(CUfunction function, const Shape& shape, void** parameters) {
  if (shape.cluster == 0 && !shape.dependent) {
    return cuLaunchKernel(function, shape.blocks, 1, 1, shape.threads, 1, 1, shape.shared_bytes, shape.stream,
                          parameters, nullptr);
  }
  CUlaunchAttribute attributes[2] = {};
  attributes[0].id = shape.cluster != 0 ? CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION : CU_LAUNCH_ATTRIBUTE_IGNORE;
  attributes[0].value.clusterDim = {shape.cluster, 1, 1};
  attributes[1].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  attributes[1].value.programmaticStreamSerializationAllowed = shape.dependent;
  const CUlaunchConfig config{shape.blocks, 1, 1, shape.threads, 1, 1, shape.shared_bytes, shape.stream, attributes, 2};
  return cuLaunchKernelEx(&config, function, parameters, nullptr);
}

Program::Program(const std::string& ptx, int capability) {
  use_device(capability);
  check(cuModuleLoadData(&module_, ptx.c_str()));
}

CUfunction Program::function(const char* name) const {
  CUfunction function = nullptr;
  check(cuModuleGetFunction(&function, module_, name));
  return function;
}

std::vector<std::vector<uint64_t>> evaluate(const std::string& prelude, const std::vector<std::string>& expressions,
                                            const std::vector<Inputs>& inputs, int capability) {
  std::string source = R"(
    typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t;
    typedef unsigned long long uint64_t;
    typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long long int64_t;
    template <class T> T as(uint64_t bits) { T value; memcpy(&value, &bits, sizeof(T)); return value; }
    template <class T> uint64_t bits(T value) { uint64_t r = 0; memcpy(&r, &value, sizeof(T)); return r; }
  )" + prelude + R"(
    extern "C" __global__ void evaluate(const uint64_t* in, uint64_t* out, size_t n) {
      size_t i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i >= n) return;
      uint64_t a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2];
      out += i;
  )";
  for (const std::string& expression : expressions) source += "*out = " + expression + "; out += n;\n";
  const Program program(compile(source + "}", capability), capability);
  const size_t count = inputs.size();
  const Buffer<Inputs> in(inputs);
  const Buffer<uint64_t> out(count * expressions.size());
  check(
      program.launch("evaluate", {static_cast<unsigned>(count + 127) / 128, 128}, in.address(), out.address(), count));
  const std::vector<uint64_t> flat = out.read();
  std::vector<std::vector<uint64_t>> results;
  for (size_t first = 0; first < flat.size(); first += count) results.emplace_back(&flat[first], &flat[first] + count);
  return results;
}

std::string differences(const std::string& prelude, const std::vector<Case>& cases, const std::vector<Inputs>& inputs,
                        int capability) {
  std::vector<std::string> expressions;
  expressions.reserve(cases.size());
  for (const Case& each : cases) expressions.emplace_back(each.device);
  const auto results = evaluate(prelude, expressions, inputs, capability);
  std::ostringstream report;
  for (size_t row = 0; row < cases.size(); ++row) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto [a, b, c] = inputs[i];
      const uint64_t expected = cases[row].host(a, b, c);
      if (results[row][i] == expected) continue;
      report << std::hex << cases[row].device << " of " << a << ", " << b << ", " << c << " is " << results[row][i]
             << ", not " << expected << "\n";
      break;
    }
  }
  return report.str();
}

std::vector<Inputs> mixed_inputs(const std::vector<uint64_t>& edges, size_t random_count) {
  std::vector<Inputs> inputs;
  for (const uint64_t a : edges) {
    for (const uint64_t b : edges) {
      for (const uint64_t c : edges) inputs.push_back({a, b, c});
    }
  }
  std::mt19937_64 random(1);
  for (size_t i = 0; i < random_count; ++i) inputs.push_back({random(), random(), random()});
  return inputs;
}

}  // namespace frit::sim::testing
