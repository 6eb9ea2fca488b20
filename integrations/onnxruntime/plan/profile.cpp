#include "plan/profile.h"

#include <iomanip>
#include <locale>

#include "qkiln/error.h"

namespace qkiln::ort {
namespace {

auto field(const std::string& text) { return std::quoted(text, '"', '"'); }

}  // namespace

Profile::Profile(const std::filesystem::path& path) : file_(path) {
  if (!file_) throw Error(Status::invalid_argument, "qkiln's option profile: cannot write " + path.string());
  file_.imbue(std::locale::classic());
}

Profile::~Profile() {
  file_ << "node,operator,kernel,calls,nanoseconds,left_because,is_integer_product\n";
  for (const auto& [key, time] : times_) {
    const auto& [node, kernel] = key;
    file_ << field(node.name) << ',' << field(node.op) << ',' << field(kernel) << ',' << time.calls << ','
          << time.total.count() << ",,\n";
  }
  for (const auto& [node, left] : left_) {
    file_ << field(node.name) << ',' << field(node.op) << ",,,," << field(left.reason) << ',' << left.is_integer_product
          << '\n';
  }
}

void Profile::add_time(const Origin& node, std::string kernel, std::chrono::nanoseconds time) {
  const std::scoped_lock lock(mutex_);
  Time& known = times_[{node, std::move(kernel)}];
  ++known.calls;
  known.total += time;
}

void Profile::add_left(const Origin& node, std::string reason, bool is_integer_product) {
  const std::scoped_lock lock(mutex_);
  left_.try_emplace(node, Left{std::move(reason), is_integer_product});
}

void Profile::forget_left(const Origin& node) {
  const std::scoped_lock lock(mutex_);
  left_.erase(node);
}

}  // namespace qkiln::ort
