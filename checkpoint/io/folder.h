#pragma once

#include <set>
#include <string>

namespace frit {

// The names in a folder, except those that start with a dot.
std::set<std::string> list_folder(const std::string& path);

// A folder that appears whole or not at all. Its path must be free, or hold an empty folder.
class AtomicFolder {
 public:
  explicit AtomicFolder(std::string path);
  AtomicFolder(const AtomicFolder&) = delete;
  ~AtomicFolder();

  // Where to write the file of this name.
  std::string path_of(const std::string& name) const { return temporary_ + "/" + name; }
  // Copies a file or a whole folder, following links. A pipe or a device is passed over.
  void copy(const std::string& source, const std::string& name) const;
  void commit();

 private:
  std::string path_;
  std::string target_;  // past any links
  std::string temporary_;
};

}  // namespace frit
