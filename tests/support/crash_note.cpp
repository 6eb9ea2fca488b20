#include "support/crash_note.h"

#include <unistd.h>

#include <array>
#include <csignal>
#include <mutex>
#include <string_view>
#include <utility>

namespace qkiln::testing {
namespace {

thread_local const std::string* current_note = nullptr;
std::array<struct sigaction, NSIG> earlier_actions;

/// Returning runs the faulting instruction again, now under the earlier handler: the default, or a sanitizer's.
void print_note(int signal) {
  if (current_note != nullptr) {
    for (const std::string_view text : std::array<std::string_view, 3>{"\nCrashed in ", *current_note, "\n"}) {
      if (write(STDERR_FILENO, text.data(), text.size()) < 0) break;
    }
  }
  sigaction(signal, &earlier_actions[signal], nullptr);
}

void install_handlers() {
  struct sigaction action{};
  action.sa_handler = print_note;
  for (const int signal : {SIGSEGV, SIGILL, SIGFPE}) sigaction(signal, &action, &earlier_actions[signal]);
}

}  // namespace

CrashNote::CrashNote(std::string text) : text_(std::move(text)), outer_(std::exchange(current_note, &text_)) {
  static std::once_flag installed;
  std::call_once(installed, install_handlers);
}

CrashNote::~CrashNote() { current_note = outer_; }

}  // namespace qkiln::testing
