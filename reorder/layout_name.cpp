#include "reorder/layout_name.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.h"

namespace qkiln::reorder {
namespace {

constexpr std::string_view plain_axes = "abcdefgh";
/// The logical order of named axes: of activations, of weights, of a vector, and of recurrent layers.
constexpr auto named_axes = std::to_array<std::string_view>({"ncdhw", "goidhw", "x", "tnc", "ldnc", "ldigo"});
constexpr std::size_t most_blocks = 12;

bool is_capital(char letter) { return letter >= 'A' && letter <= 'Z'; }
char lower(char letter) { return is_capital(letter) ? static_cast<char>(letter - 'A' + 'a') : letter; }

/// The letters in logical order; empty if they are not distinct axes of one spelling.
std::string in_logical_order(std::string_view letters) {
  const auto sorted_by = [&](std::string_view alphabet) {
    std::string sorted;
    for (const char axis : alphabet) {
      if (std::ranges::find(letters, axis, lower) != letters.end()) sorted += axis;
    }
    return sorted.size() == letters.size() ? sorted : std::string();
  };
  std::string sorted = sorted_by(plain_axes.substr(0, letters.size()));
  for (const std::string_view alphabet : named_axes) {
    if (sorted.empty()) sorted = sorted_by(alphabet);
  }
  return sorted;
}

}  // namespace

Layout parse_layout(std::string_view name) {
  const auto expect = [&](bool condition, const char* rule) {
    require(condition, {"memory descriptor: unknown layout \"", name.substr(0, 64), "\": ", rule});
  };
  const std::string_view letters = name.substr(0, name.find_first_of("0123456789"));
  const std::string axes = in_logical_order(letters);
  expect(!axes.empty(), "it must start with each axis once, from abcdefgh, ncdhw or goidhw");

  Layout layout;
  for (const char letter : letters) layout.order.push_back(static_cast<int>(axes.find(lower(letter))));

  const char* const end = name.data() + name.size();
  for (const char* next = name.data() + letters.size(); next != end;) {
    MemoryDesc::Block block;
    const auto [letter, error] = std::from_chars(next, end, block.size);
    expect(error == std::errc() && block.size > 0 && letter != end && axes.find(*letter) != std::string::npos,
           "a block is a positive size and the small letter of an axis");
    block.axis = static_cast<int>(axes.find(*letter));
    layout.blocks.push_back(block);
    expect(layout.blocks.size() <= most_blocks, "it has more than 12 blocks");
    next = letter + 1;
  }
  for (std::size_t place = 0; place < letters.size(); ++place) {
    const bool blocked = std::ranges::count(layout.blocks, layout.order[place], &MemoryDesc::Block::axis) > 0;
    expect(blocked == is_capital(letters[place]), "the axes with blocks, and only those, must be capitals");
  }
  return layout;
}

std::string layout_name(const Layout& layout) {
  std::string name;
  for (const int axis : layout.order) {
    const bool blocked = std::ranges::count(layout.blocks, axis, &MemoryDesc::Block::axis) > 0;
    name += static_cast<char>((blocked ? 'A' : 'a') + axis);
  }
  for (const MemoryDesc::Block& block : layout.blocks) name += join({block.size, plain_axes.substr(block.axis, 1)});
  return name;
}

}  // namespace qkiln::reorder
