// NVRTC sets signal handlers in a process's first compile only, so each of these runs in a new process.

#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

#include "frit/counters.h"
#include "runtime/nvrtc.h"

namespace frit {
namespace {

using namespace std::chrono_literals;

// It keeps NVRTC's front end, which is what sets the handlers, busy for a while.
void compile_slowly() {
  std::string source;
  for (int i = 0; i < 20000; ++i) source += "struct s" + std::to_string(i) + " { int a, b; };\n";
  Nvrtc::get().compile(source, {}, "sm_80");
}

std::atomic<int> handled = 0;

void count_signal(int, siginfo_t*, void*) { ++handled; }

// The exit status: 0 if the handler took every signal and is still set as it was.
int send_signals_throughout_a_compile(int number) {
  struct sigaction own {};
  own.sa_sigaction = count_signal;
  own.sa_flags = SA_SIGINFO;
  sigaction(number, &own, nullptr);
  int sent = 0;
  {
    const std::jthread sender([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++sent) {
        raise(number);
        std::this_thread::sleep_for(100us);
      }
    });
    compile_slowly();
  }
  struct sigaction after {};
  sigaction(number, nullptr, &after);
  if (sent == 0 || handled != sent) return 1;
  return after.sa_sigaction == count_signal && (after.sa_flags & (SA_SIGINFO | SA_RESTART)) == SA_SIGINFO ? 0 : 2;
}

void send_one_signal_in_a_compile(int number) {
  std::signal(number, SIG_DFL);
  const std::jthread sender([=] {
    while (counters().compiles == 0) std::this_thread::yield();
    std::this_thread::sleep_for(20ms);
    kill(getpid(), number);
  });
  compile_slowly();
}

class FirstCompileDeathTest : public ::testing::TestWithParam<int> {
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

TEST_P(FirstCompileDeathTest, TheHostsHandlerTakesEverySignal) {
  EXPECT_EXIT(_exit(send_signals_throughout_a_compile(GetParam())), ::testing::ExitedWithCode(0), "");
}

TEST_P(FirstCompileDeathTest, WithNoHandlerTheSignalEndsTheProcess) {
  EXPECT_EXIT(send_one_signal_in_a_compile(GetParam()), ::testing::KilledBySignal(GetParam()), "");
}

INSTANTIATE_TEST_SUITE_P(Signals, FirstCompileDeathTest, ::testing::Values(SIGINT, SIGTERM));

}  // namespace
}  // namespace frit
