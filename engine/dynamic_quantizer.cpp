#include "qkiln/dynamic_quantizer.h"

#include <atomic>
#include <functional>
#include <utility>

#include "engine/operation.h"
#include "engine/validation/common.h"

namespace qkiln {
namespace {

constexpr const char* quantizer_subject = "dynamic quantizer: ";
constexpr Index float_bytes = sizeof(float);
/// Both passes are bound by loads.
constexpr double cycles_per_element = 0.15;

/// The range of what several threads have read.
class SharedRange {
 public:
  void widen(const reorder::RealRange& range) {
    replace_if(std::less(), min_, range.min);
    replace_if(std::greater(), max_, range.max);
  }
  [[nodiscard]] reorder::RealRange get() const { return {min_, max_}; }

 private:
  static void replace_if(const auto& is_beyond, std::atomic<float>& extreme, float value) {
    float known = extreme;
    while (is_beyond(value, known) && !extreme.compare_exchange_weak(known, value)) {
    }
  }

  std::atomic<float> min_ = 0;
  std::atomic<float> max_ = 0;
};

struct ValidQuantizer {
  explicit ValidQuantizer(const DynamicQuantizerDesc& desc)
      : is_per_row(engine::is_per_row(quantizer_subject, desc.granularity)), rows(desc.rows), columns(desc.columns) {
    engine::require_at_least(quantizer_subject, "rows", rows, 0);
    engine::require_at_least(quantizer_subject, "columns", columns, 1);
    src = engine::pixel_rows(quantizer_subject, "src_row_stride", 1, rows, columns, desc.src_row_stride, DataType::f32);
    dst = engine::pixel_rows(quantizer_subject, "dst_row_stride", 1, rows, columns, desc.dst_row_stride, DataType::u8);
    affines = engine::Rows::single((is_per_row ? rows : 1) * Index{sizeof(Affine)});
    if (!is_per_row && src.pitch == src.length && dst.pitch == dst.length && rows > 0)
      columns *= std::exchange(rows, 1);
  }

  bool is_per_row;
  /// One row, if the whole tensor has one range and no gaps.
  Index rows;
  Index columns;
  engine::Rows src;
  engine::Rows dst;
  engine::Rows affines;
};

}  // namespace

using detail::Access;

struct DynamicQuantizer::State : ValidQuantizer {
  /// Threads share a long row in panels of so many elements.
  static constexpr Index panel_size = 4096;

  State(const DynamicQuantizerDesc& desc, const Engine& engine)
      : ValidQuantizer(desc),
        operation(
            engine,
            [&] { return join({"dynamic quantizer ", desc.rows, "x", desc.columns, is_per_row ? " per row" : ""}); },
            reorder::QuantizerProblem{}),
        work{.rows = rows, .panels = is_per_row ? 1 : ceil_div(columns, panel_size)} {
    work.cycles_each = real(columns) / real(work.panels) * cycles_per_element;
  }

  /// Calls `body(src, dst, count, row)` for each row of a share.
  template <class Body>
  void for_each_run(const DynamicQuantizerBuffers& buffers, const Share& share, const Body& body) const {
    const Index first = share.panels.begin * panel_size;
    const Index count = (share.panels.end == work.panels ? columns : share.panels.end * panel_size) - first;
    for (Index row = share.rows.begin; row < share.rows.end; ++row) {
      body(static_cast<const std::byte*>(buffers.src.data) + row * src.pitch + first * float_bytes,
           static_cast<std::byte*>(buffers.dst.data) + row * dst.pitch + first, count, row);
    }
  }

  [[nodiscard]] Affine affine_of_tensor(const DynamicQuantizerBuffers& buffers, engine::Workers workers) const {
    workers.part = {};  // The caller's parts cannot wait for each other, so each reads all.
    SharedRange whole;
    engine::share_out(work, workers, [&](int /*task*/, const Share& share) {
      reorder::RealRange range;
      for_each_run(buffers, share, [&](const std::byte* from, std::byte* /*to*/, Index count, Index /*row*/) {
        operation.kernel().widen(range, from, count);
      });
      whole.widen(range);
    });
    return in_standard_float_mode([&] { return whole.get().affine(); });
  }

  void run(const DynamicQuantizerBuffers& buffers, const engine::Workers& workers) const {
    const Index needed = is_per_row ? rows : 1;
    require(std::ssize(buffers.affines) >= needed,
            {quantizer_subject, "affines has room for ", buffers.affines.size(), ", but needs ", needed});
    engine::require_tensors(quantizer_subject, {{"src", buffers.src, src}}, {"dst", buffers.dst, dst},
                            {"affines", buffers.affines, affines});

    const Affine whole = is_per_row ? Affine{} : affine_of_tensor(buffers, workers);
    const reorder::QuantizerKernel& kernel = operation.kernel();
    engine::share_out(work, workers, [&](int /*task*/, const Share& share) {
      for_each_run(buffers, share, [&](const std::byte* from, std::byte* to, Index count, Index row) {
        if (is_per_row) {
          reorder::RealRange range;
          kernel.widen(range, from, count);
          buffers.affines[row] = range.affine();
        }
        kernel.quantize(from, to, count, is_per_row ? buffers.affines[row] : whole);
      });
    });
    if (!is_per_row && workers.part.index == 0) buffers.affines[0] = whole;
  }

  engine::Operation<reorder::QuantizerKernel> operation;
  Work work;
};

DynamicQuantizer::DynamicQuantizer(const DynamicQuantizerDesc& desc, const Engine& engine)
    : state_(engine::make_state<State>(desc, engine)) {}

const std::string& DynamicQuantizer::kernel_name() const { return Access::state(*this).operation.kernel().name(); }

void DynamicQuantizer::run(const DynamicQuantizerBuffers& buffers, Executor* executor) const {
  Access::state(*this).run(buffers, {.executor = executor});
}

void DynamicQuantizer::run_part(const DynamicQuantizerBuffers& buffers, Part part) const {
  Access::state(*this).run(buffers, {.part = part});
}

}  // namespace qkiln
