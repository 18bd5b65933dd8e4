// NVRTC 12.1 as far as frit can tell: it knows sm_70 to sm_90, and its "PTX" is the options that it was given.

#include <algorithm>
#include <string>

namespace {

constexpr int kArchitectures[] = {70, 75, 80, 86, 89, 90};

int give_size(std::size_t* size, std::size_t value) {
  *size = value;
  return 0;
}

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) {
  *major = 12;
  *minor = 1;
  return 0;
}

const char* nvrtcGetErrorString(int) { return "an error"; }

int nvrtcGetNumSupportedArchs(int* count) {
  *count = std::size(kArchitectures);
  return 0;
}

int nvrtcGetSupportedArchs(int* architectures) {
  std::copy(std::begin(kArchitectures), std::end(kArchitectures), architectures);
  return 0;
}

int nvrtcCreateProgram(std::string** program, const char*, const char*, int, const char* const*, const char* const*) {
  *program = new std::string;
  return 0;
}

int nvrtcDestroyProgram(std::string** program) {
  delete *program;
  return 0;
}

int nvrtcCompileProgram(std::string* program, int count, const char* const* options) {
  for (int i = 0; i < count; ++i) (*program += options[i]) += ' ';
  return 0;
}

int nvrtcGetPTXSize(std::string* program, std::size_t* size) { return give_size(size, program->size() + 1); }

int nvrtcGetPTX(std::string* program, char* text) {
  std::copy_n(program->c_str(), program->size() + 1, text);
  return 0;
}

int nvrtcGetProgramLogSize(std::string*, std::size_t* size) { return give_size(size, 0); }
int nvrtcGetProgramLog(std::string*, char*) { return 0; }
int nvrtcGetCUBINSize(std::string*, std::size_t* size) { return give_size(size, 0); }
int nvrtcGetCUBIN(std::string*, char*) { return 0; }
}
