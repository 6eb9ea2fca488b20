#include "audit.h"

#include <Zydis/Zydis.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "base/text.h"

namespace qkiln::testing {
namespace {

struct Instruction : ZydisDecodedInstruction {
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;

  /// The whole registers that it uses in one of these ways, hidden ones included.
  [[nodiscard]] std::vector<ZydisRegister> registers(ZydisOperandActions actions) const {
    std::vector<ZydisRegister> found;
    for (const ZydisDecodedOperand& operand : std::span(operands).first(operand_count)) {
      if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER || (operand.actions & actions) == 0) continue;
      found.push_back(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand.reg.value));
    }
    return found;
  }
};

template <class Range, class Value>
bool contains(const Range& range, const Value& value) {
  return std::ranges::find(range, value) != std::ranges::end(range);
}

/// Legacy SSE is left out of the AVX backends, since mixing the two is slow.
bool belongs_to(const isa::Target& target, std::string_view set) {
  using Sets = std::initializer_list<std::string_view>;
  const bool is_evex = target.encoding == isa::Encoding::evex;
  if (contains(Sets{"I86", "I186", "I386", "PPRO", "CMOV", "FAT_NOP", "LONGMODE", "CET", "SSE_PREFETCH"}, set))
    return true;
  if (set == (is_evex ? "AVX512_VNNI_512" : "AVX_VNNI")) return target.dot == isa::Dot::fused;
  if (set == "AVX512_VBMI_512") return target.permutes_bytes;
  if (target.encoding == isa::Encoding::legacy) return contains(Sets{"SSE", "SSE2", "SSE3", "SSSE3", "SSE4"}, set);
  if (contains(Sets{"AVX", "AVX2", "FMA", "F16C"}, set)) return true;
  return is_evex && contains(Sets{"AVX512F", "AVX512BW", "AVX512DQ"}, set.substr(0, set.rfind('_')));
}

/// Control flow is structured, so the order of the instructions tells what is on the stack.
class CallFrame {
 public:
  /// Returns the instruction's fault, if it has one.
  std::string_view follow(const Instruction& instruction) {
    const ZydisRegister first = instruction.operands[0].reg.value;
    if (instruction.mnemonic == ZYDIS_MNEMONIC_RET) return pushed_.empty() ? "" : "leaves registers on the stack";
    if (instruction.mnemonic == ZYDIS_MNEMONIC_PUSH && instruction.operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER) {
      pushed_.push_back(first);
      return {};
    }
    if (instruction.mnemonic == ZYDIS_MNEMONIC_POP) {
      if (has_locals_) return "finds locals on the stack";
      if (pushed_.empty() || pushed_.back() != first) return "is not the twin of the last push";
      pushed_.pop_back();
      return {};
    }
    constexpr std::array callee_saved{ZYDIS_REGISTER_RBX, ZYDIS_REGISTER_RBP, ZYDIS_REGISTER_R12,
                                      ZYDIS_REGISTER_R13, ZYDIS_REGISTER_R14, ZYDIS_REGISTER_R15};
    for (const ZydisRegister written : instruction.registers(ZYDIS_OPERAND_ACTION_MASK_WRITE)) {
      if (contains(callee_saved, written) && !contains(pushed_, written)) return "writes a register that is not saved";
      if (written == ZYDIS_REGISTER_RBP && pushed_.size() != 1) return "moves the frame pointer";
      if (written == ZYDIS_REGISTER_RSP) has_locals_ = instruction.mnemonic != ZYDIS_MNEMONIC_LEA;
    }
    return {};
  }

 private:
  std::vector<ZydisRegister> pushed_;
  bool has_locals_ = false;
};

std::string_view fault_of(const Instruction& instruction, ZydisMnemonic previous, const isa::Target& target) {
  const ZydisMnemonic mnemonic = instruction.mnemonic;
  // The other instructions that load MXCSR are in sets that no backend has.
  if (mnemonic == ZYDIS_MNEMONIC_LDMXCSR || mnemonic == ZYDIS_MNEMONIC_VLDMXCSR) return "writes MXCSR";
  if (!belongs_to(target, ZydisISASetGetString(instruction.meta.isa_set))) return "is not in the backend's sets";
  if (mnemonic == ZYDIS_MNEMONIC_RET && target.encoding != isa::Encoding::legacy &&
      previous != ZYDIS_MNEMONIC_VZEROUPPER) {
    return "does not follow vzeroupper";
  }
  return {};
}

}  // namespace

Audit audit(const isa::Assembly& assembly, const isa::Target& target) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  Audit result;
  CallFrame frame;
  Instruction instruction{};
  std::size_t returns = 0;
  for (std::size_t offset = 0; offset < assembly.instruction_bytes; offset += instruction.length) {
    const ZydisMnemonic previous = instruction.mnemonic;
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, &assembly.bytes[offset], assembly.instruction_bytes - offset,
                                           &instruction, instruction.operands.data()))) {
      return {.fault = join({"byte ", offset, " starts no instruction"})};
    }
    const char* const set = ZydisISASetGetString(instruction.meta.isa_set);
    for (const std::string_view fault : {fault_of(instruction, previous, target), frame.follow(instruction)}) {
      if (fault.empty()) continue;
      return {.fault =
                  join({ZydisMnemonicGetString(instruction.mnemonic), " (", set, ") at byte ", offset, " ", fault})};
    }
    result.instruction_sets.insert(set);
    if (instruction.mnemonic == ZYDIS_MNEMONIC_RET) ++returns;
  }
  std::vector<std::size_t> entries = assembly.entries;
  std::erase(entries, 0);
  // endbr64; push rbp; mov rbp, rsp
  constexpr auto prologue = std::to_array<std::uint8_t>({0xF3, 0x0F, 0x1E, 0xFA, 0x55, 0x48, 0x89, 0xE5});
  for (const std::size_t entry : entries) {
    if (std::ranges::search(std::span(assembly.bytes).subspan(entry), prologue).data() != &assembly.bytes[entry]) {
      result.fault = "a function does not start a frame";
    }
  }
  if (returns != entries.size()) result.fault = "not every function has one return";
  return result;
}

}  // namespace qkiln::testing
