#pragma once

#include <string>
#include <vector>

namespace frit {

class ByteReader;
class ByteWriter;

// What ptxas reports of a kernel.
struct KernelResources {
  std::string name;
  int registers = 0;
  int shared_bytes = 0;
  int local_bytes = 0;  // the stack frame, spills included
};

// One compiled translation unit.
struct Code {
  std::string key;       // SHA-256, in hexadecimal, of all that decides the rest
  std::string arch;      // "sm_90"
  std::string compiler;  // "NVRTC 13.0"
  std::string ptx;
  std::string cubin;
  std::vector<KernelResources> kernels;
};

void write_code(ByteWriter& writer, const Code& code);
Code read_code(ByteReader& reader);

}  // namespace frit
