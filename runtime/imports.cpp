// A library calls what it imports through pointers, which the loader fills in as its relocations say. The layout read
// here is that of 64-bit ELF with addends, as on x86-64 and AArch64.

#include "runtime/imports.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <span>
#include <system_error>

#include "support/error.h"

namespace frit {
namespace {

class LoadedLibrary {
 public:
  explicit LoadedLibrary(void* library) {
    if (dlinfo(library, RTLD_DI_LINKMAP, &map_) != 0) fail_system("{}", dlerror());
  }

  std::span<const Elf64_Rela> relocations(Elf64_Sxword table_tag, Elf64_Sxword size_tag) const {
    return {table<Elf64_Rela>(table_tag), value(size_tag) / sizeof(Elf64_Rela)};
  }

  std::string_view symbol_of(const Elf64_Rela& relocation) const {
    return table<char>(DT_STRTAB) + table<Elf64_Sym>(DT_SYMTAB)[ELF64_R_SYM(relocation.r_info)].st_name;
  }

  // The page is read-only if the library was linked with `-z now`. It stays writable, as it would be without that.
  void overwrite(const Elf64_Rela& relocation, void* pointer) const {
    const Elf64_Addr place = map_->l_addr + relocation.r_offset;
    const Elf64_Addr page_bytes = getpagesize();
    if (mprotect(reinterpret_cast<void*>(place - place % page_bytes), page_bytes, PROT_READ | PROT_WRITE) != 0) {
      fail_system("cannot change its imports: {}", std::generic_category().message(errno));
    }
    *reinterpret_cast<void**>(place) = pointer;
  }

 private:
  // An entry of the dynamic section, or 0.
  Elf64_Xword value(Elf64_Sxword tag) const {
    for (const Elf64_Dyn* entry = map_->l_ld; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  }

  // glibc has added the load address to these entries already.
  template <class Item>
  const Item* table(Elf64_Sxword tag) const {
    return reinterpret_cast<const Item*>(value(tag));
  }

  const link_map* map_ = nullptr;
};

}  // namespace

void redirect_import(void* library, std::string_view name, void* replacement) {
  const LoadedLibrary loaded(library);
  for (const auto table : {loaded.relocations(DT_JMPREL, DT_PLTRELSZ), loaded.relocations(DT_RELA, DT_RELASZ)}) {
    for (const Elf64_Rela& relocation : table) {
      if (loaded.symbol_of(relocation) == name) loaded.overwrite(relocation, replacement);
    }
  }
}

}  // namespace frit
