#include "runtime/code.h"

#include "plan/bytes.h"

namespace frit {

void write_code(ByteWriter& writer, const Code& code) {
  for (const std::string* text : {&code.key, &code.arch, &code.compiler, &code.ptx, &code.cubin}) writer.text(*text);
  writer.list(code.kernels, [&](const KernelResources& kernel) {
    writer.text(kernel.name);
    for (int amount : {kernel.registers, kernel.shared_bytes, kernel.local_bytes}) writer.integer(amount);
  });
}

Code read_code(ByteReader& reader) {
  Code code;
  for (std::string* text : {&code.key, &code.arch, &code.compiler, &code.ptx, &code.cubin}) *text = reader.text();
  code.kernels = reader.list([&] {
    KernelResources kernel{reader.text()};
    for (int* amount : {&kernel.registers, &kernel.shared_bytes, &kernel.local_bytes}) {
      *amount = reader.index(INT32_MAX, "amount of a resource");
    }
    return kernel;
  });
  return code;
}

}  // namespace frit
