#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <new>
#include <span>

#include "support/error.h"
#include "tools/cli/command.h"

namespace frit::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadInput = 2;

// CLI11 would take a program such as "-log(x)" for an option. A NUL in front, which no real word has, hides its dash.
std::vector<std::string> words_of(int argc, char** argv, std::span<const Command> commands) {
  std::vector<std::string> words(argv + 1, argv + argc);
  for (const Command& command : commands) {
    const bool takes_program = !command.options.empty() && command.options[0].names.starts_with("PROGRAM");
    if (!takes_program || words.size() < 2 || words[0] != command.name) continue;
    std::string& word = words[1];
    if (word.starts_with('-') && !word.starts_with("--") && word != "-h" && word != "-o") word.insert(0, 1, '\0');
  }
  return {words.rbegin(), words.rend()};  // CLI11 reads from the back
}

std::string unhide(std::string word) { return word.erase(0, word.starts_with('\0') ? 1 : 0); }

void add_option(CLI::App& app, const Option& option) {
  if (bool* const* flag = std::get_if<bool*>(&option.target)) {
    app.add_flag(option.names, **flag, option.help);
    return;
  }
  std::string* const* single = std::get_if<std::string*>(&option.target);
  CLI::Option* added = single ? app.add_option(option.names, **single, option.help)
                              : app.add_option(option.names, *std::get<2>(option.target), option.help);
  added->type_name(option.value_name)->required(option.required)->transform(unhide);
  // An empty value, as from a variable that is not set, must not pass for leaving the option out.
  if (option.names.starts_with('-'))
    added->check([](const std::string& word) { return word.empty() ? "its value is empty" : ""; });
  if (option.one_word_each_time) added->allow_extra_args(false);  // else CLI11 takes "[a,b]" for two words
}

int dispatch(int argc, char** argv) {
  const Command commands[] = {run_command(), bench_command(), tune_command(),    emit_command(),  explain_command(),
                              aot_command(), audit_command(), convert_command(), cache_command(), doctor_command()};

  CLI::App app("Compiles tensor expressions to fused CUDA kernels, and runs them.", "frit");
  app.set_version_flag("--version", "frit " FRIT_VERSION);
  app.require_subcommand(0, 1);
  for (const Command& command : commands) {
    CLI::App* subcommand = app.add_subcommand(command.name, command.summary)->callback(command.run);
    for (const Option& option : command.options) add_option(*subcommand, option);
  }
  // Set last, or each command would inherit it.
  app.footer("Example:\n  frit run 'y = e4m3(x * s)' --in 'x=f16([1, 2.5, 900])' s=0.5");

  try {
    app.parse(words_of(argc, argv, commands));
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    const std::string command = app.get_subcommands().empty() ? "" : " " + app.get_subcommands()[0]->get_name();
    fail("{}; see 'frit{} --help'", error.what(), command);
  }
  if (app.get_subcommands().empty()) fail("no command was given\n\n{}", app.help());
  return 0;
}

}  // namespace
}  // namespace frit::cli

int main(int argc, char** argv) {
  using namespace frit::cli;
  try {
    return dispatch(argc, argv);
  } catch (const frit::Error& error) {
    note(error.what());
    return error.kind() == frit::Error::Kind::input ? kBadInput : kFailure;
  } catch (const std::bad_alloc&) {
    note("out of memory");
  } catch (const std::exception& error) {
    note(fmt::format("internal error: {}", error.what()));
  }
  return kFailure;
}
