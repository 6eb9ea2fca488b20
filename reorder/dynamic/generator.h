#pragma once

#include <compare>
#include <memory>
#include <string>

#include "isa/code.h"
#include "isa/target.h"
#include "reorder/dynamic/problem.h"

namespace qkiln::reorder {

struct QuantizerSpec {
  auto operator<=>(const QuantizerSpec&) const = default;
};

[[nodiscard]] isa::Assembly generate(const QuantizerSpec& spec, const isa::Target& target);
[[nodiscard]] std::string name_of(const QuantizerSpec& spec);

[[nodiscard]] std::unique_ptr<QuantizerKernel> make_quantizer(const isa::Target& target, isa::SharedCode code);

}  // namespace qkiln::reorder
