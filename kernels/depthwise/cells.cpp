#include "kernels/depthwise/cells.h"

#include <algorithm>

#include "isa/lanes.h"

namespace qkiln::kernels::depthwise {

using isa::Op;
using isa::Vector;

CellMaker::CellMaker(isa::Emitter& emit, const Format& format, const BandSource& source, Range wanted, isa::Scalar band,
                     const std::optional<isa::Address>& first_channel)
    : emit_(emit),
      format_(format),
      source_(source),
      band_vectors_(ceil_div(source.channels, emit.lanes())),
      first_vector_(static_cast<int>(wanted.begin)),
      vectors_(format.is_picked() ? 1 : static_cast<int>(wanted.size())),
      band_(band) {
  if (format.lists_sources()) {
    const int held = std::min(format.sources_per_vector(emit.target()), emit.free_scalars());
    for (int segment = 0; segment < held; ++segment) channels_.push_back(emit.scalar(listed_source(segment)));
  } else if (first_channel) {
    channels_.push_back(emit.scalar(*first_channel));
  }
}

isa::Address CellMaker::listed_source(int segment) const {
  return at(band_, first_vector_ * emit_.vector_bytes() + segment * isa::segment_bytes);
}

isa::Address CellMaker::source_of(isa::Address pixel, int segment) const {
  if (channels_.empty()) return pixel;
  const int last = static_cast<int>(channels_.size()) - 1;
  pixel.index = channels_[std::min(segment, last)];
  const bool last_is_shared = last + 1 < format_.sources_per_vector(emit_.target());
  if (last_is_shared && segment >= last) emit_.load(*pixel.index, listed_source(segment));
  return pixel;
}

int CellMaker::most_columns() const {
  if (format_.interleaves_bytes()) {
    return 1 + std::max(emit_.free_vectors() - format_.cell_pixels() - 1, 0) / band_vectors_;
  }
  if (format_.cells == Cells::interleaved) return 1;
  return std::max((emit_.free_vectors() - 1) / (format_.cells == Cells::broadcast ? 1 : 2), 1);
}

void CellMaker::make(std::span<const Column> columns, Take take) const {
  if (format_.cells == Cells::interleaved) {
    columns.size() > 1 ? interleave_all(columns, take) : interleave(columns.front(), take);
  } else if (format_.cells == Cells::broadcast) {
    broadcast(columns, take);
  } else if (format_.is_picked()) {
    pick(columns, take);
  } else {
    is_packed() ? repeat(columns, take) : repeat_in_tail(columns, take);
  }
}

void CellMaker::load(Vector bytes, const isa::Address& pixel) const {
  if (format_.is_picked()) {
    emit_.broadcast_segment(bytes, source_of(pixel), source_.picked_bytes);
    for (int segment = 1; segment < format_.sources_per_vector(emit_.target()); ++segment) {
      emit_.insert_segment(bytes, segment, source_of(pixel, segment));
    }
  } else if (is_packed()) {
    emit_.load_partial(bytes, source_of(pixel), source_.channels);
  } else {
    isa::load_for_unpacking(emit_, bytes, source_of(pixel), source_.channels);
  }
  make_unsigned(bytes);
}

void CellMaker::make_unsigned(Vector bytes) const {
  if (source_.type == DataType::s8) emit_.apply(Op::bit_xor, bytes, sign_bits(emit_));
}

void CellMaker::pair_up(const PixelAt& pixel_at, int first, int count, std::span<const Half> halves,
                        std::vector<isa::Scoped<Vector>>& pairs) const {
  const auto interleaving = [](Half half) { return half == Half::low ? Op::interleave_low_8 : Op::interleave_high_8; };
  const bool has_next = first + 1 < count;
  auto one = emit_.vector();
  if (halves.size() == 1 && has_next && source_.channels >= emit_.vector_bytes()) {
    // Nothing else needs the pixels, and their pair is one register to make unsigned.
    emit_.load(one, source_of(pixel_at(first)));
    emit_.apply_unaligned(interleaving(halves.front()), one, source_of(pixel_at(first + 1)));
    make_unsigned(one);
  } else {
    const auto next = emit_.vector();
    load(one, pixel_at(first));
    if (has_next) load(next, pixel_at(first + 1));
    const Vector other = has_next ? Vector(next) : Vector(one);
    if (halves.size() > 1) emit_.apply(interleaving(halves.front()), pairs.emplace_back(emit_.vector()), one, other);
    emit_.apply(interleaving(halves.back()), one, other);
  }
  pairs.push_back(std::move(one));
}

/// Bytes are interleaved into pairs, and those with zeros or with a second pair. The low halves give vectors 0 and 1.
void CellMaker::interleave(const Column& column, Take take) const {
  const auto& [pixel_at, count] = column;
  const int pair_count = ceil_div(count, 2);
  const int end = first_vector_ + vectors_;
  const int needed = ceil_div(end, 2) - first_vector_ / 2;
  const int at_once = emit_.free_vectors() > needed * pair_count ? needed : 1;
  for (int first_half = first_vector_ / 2; 2 * first_half < end; first_half += at_once) {
    std::vector<isa::Scoped<Vector>> pairs;
    for (int first = 0; first < count; first += 2) {
      pair_up(pixel_at, first, count, std::span(all_halves).subspan(first_half, at_once), pairs);
    }
    const Range made{std::max(2 * first_half, first_vector_), std::min(2 * (first_half + at_once), end)};
    format_.operands == isa::Operands::words ? widen_pairs(std::move(pairs), made, take)
                                             : join_pairs(pairs, made, take);
  }
}

/// Loads bound these kernels, so the zeros come from a register. It lasts until cells have no other place to go.
void CellMaker::widen_pairs(std::vector<isa::Scoped<Vector>> pairs, Range vectors, Take take) const {
  const auto spare = emit_.vector();
  bool has_zeros = false;
  for (auto v = static_cast<int>(vectors.begin); v < vectors.end; ++v) {
    isa::Scoped<Vector>& holder = pairs[v / 2 - vectors.begin / 2];
    const Vector pair = holder;
    const bool is_low = v % 2 == 0;
    std::optional<isa::Scoped<Vector>> own;
    if (!is_low || v + 1 == vectors.end) {
      own.emplace(std::move(holder));
    } else if (emit_.free_vectors() > 0) {
      own.emplace(emit_.vector());
    }
    const Vector cells = own ? *own : spare;
    const bool takes_register = own || emit_.has_three_operands();
    if (takes_register && !has_zeros) emit_.zero(spare);
    emit_.apply(is_low ? Op::interleave_low_8 : Op::interleave_high_8, cells, pair,
                takes_register ? isa::Operand(Vector(spare)) : emit_.constant(0));
    has_zeros = own.has_value();
    take({&cells, 1}, 0, v, true);
  }
}

void CellMaker::join_pairs(std::span<const isa::Scoped<Vector>> pairs, Range vectors, Take take) const {
  const Index first_half = vectors.begin / 2;
  const auto last_pairs = pairs.last(ceil_div(vectors.end, 2) - first_half);
  const auto spare = emit_.vector();
  for (auto v = static_cast<int>(vectors.begin); v < vectors.end; ++v) {
    const Vector pair = pairs[v / 2 - first_half];
    const bool is_low = v % 2 == 0;
    const Vector cells = is_low ? Vector(spare) : pair;
    emit_.apply(is_low ? Op::interleave_low_16 : Op::interleave_high_16, cells, pair, last_pairs[v / 2 - first_half]);
    take({&cells, 1}, 0, v, true);
  }
}

void CellMaker::interleave_all(std::span<const Column> columns, Take take) const {
  const int halves = ceil_div(band_vectors_, 2);
  std::vector<isa::Scoped<Vector>> held;
  for (const auto& [pixel_at, count] : columns) {
    std::vector<isa::Scoped<Vector>> pairs;
    for (int first = 0; first < count; first += 2) {
      pair_up(pixel_at, first, count, std::span(all_halves).first(halves), pairs);
    }
    for (int half = 0; half < halves; ++half) {
      auto pair = std::move(pairs[half]);
      const auto second = count > 2 ? std::optional(std::move(pairs[halves + half])) : std::nullopt;
      const Vector other = second ? *second : pair;
      const bool has_high = 2 * half + 1 < band_vectors_;
      if (has_high) emit_.apply(Op::interleave_low_16, held.emplace_back(emit_.vector()), pair, other);
      emit_.apply(has_high ? Op::interleave_high_16 : Op::interleave_low_16, pair, other);
      held.push_back(std::move(pair));
    }
  }
  for (int v = 0; v < band_vectors_; ++v) {
    std::vector<Vector> cells;
    for (std::size_t index = v; index < held.size(); index += band_vectors_) cells.push_back(held[index]);
    take(cells, 0, v, true);
  }
}

isa::Address CellMaker::repeating(int first_input, int channels) const {
  const int bytes = element_bytes(format_.operands);
  std::array<std::int8_t, 4 * isa::segment_bytes> inputs{};
  for (int byte = 0; byte < std::ssize(inputs); ++byte) {
    const int group_start = byte / 4 % channels / format_.group_inputs * format_.group_inputs;
    inputs[byte] = static_cast<std::int8_t>(byte % bytes == 0 ? group_start + first_input + byte % 4 / bytes : -1);
  }
  return emit_.constant(inputs);
}

/// In packed order, each segment of vector `v` holds outputs `4 * v` and on, of the 16 that it has loaded the inputs
/// of.
void CellMaker::repeat(std::span<const Column> columns, Take take) const {
  const int depth = dot_depth(format_.operands);
  const int size = format_.group_inputs;
  const isa::Vectors sources = emit_.vectors(static_cast<int>(columns.size()));
  const isa::Vectors cells = emit_.vectors(sources.size());
  for (int c = 0; c < sources.size(); ++c) load(sources[c], columns[c].pixel_at(0));
  for (int input = 0; input < isa::segment_bytes; input += depth) {
    if (format_.operands == isa::Operands::words) {
      emit_.apply_to_all(Op::shuffle_bytes, cells, sources, repeating(input));
    } else {
      // Loads bound fused dot steps, and whole lanes move without a pattern in memory.
      const auto within_segment = [&](int lane) { return lane - lane % 4 + input / depth; };
      for (int c = 0; c < cells.size(); ++c) emit_.permute(cells[c], sources[c], within_segment);
    }
    const int end = (input / size + 1) * size / 4;
    for (int v = end - size / 4; v < end; ++v) take(cells, input % size / depth, v, v + 1 == end);
  }
}

void CellMaker::repeat_in_tail(std::span<const Column> columns, Take take) const {
  // A vector has several groups, or a group several vectors.
  const int together = std::max(format_.group_inputs, emit_.lanes());
  const isa::Vectors sources = emit_.vectors(static_cast<int>(columns.size()));
  const isa::Vectors cells = emit_.vectors(sources.size());
  for (int first = 0; first < source_.channels; first += together) {
    for (int c = 0; c < sources.size(); ++c) {
      emit_.broadcast_segment(sources[c], source_of(columns[c].pixel_at(0)) + first,
                              std::min(together, source_.channels - first));
      make_unsigned(sources[c]);
    }
    const int end = (first + together) / emit_.lanes();
    for (int step = 0; step < format_.channel_steps(); ++step) {
      emit_.apply_to_all(Op::shuffle_bytes, cells, sources, repeating(step * dot_depth(format_.operands), together));
      for (int v = first / emit_.lanes(); v < end; ++v) take(cells, step, v, v + 1 == end);
    }
  }
}

void CellMaker::broadcast(std::span<const Column> columns, Take take) const {
  constexpr int lane_bytes = 4;
  const bool widens = format_.operands == isa::Operands::words;
  const isa::Vectors cells = emit_.vectors(static_cast<int>(columns.size()));
  for (int step = 0; step < format_.channel_steps(); ++step) {
    const int first = step * dot_depth(format_.operands);
    for (int c = 0; c < cells.size(); ++c) {
      emit_.move(cells[c], isa::Broadcast{source_of(columns[c].pixel_at(0)) + first / lane_bytes * lane_bytes});
      make_unsigned(cells[c]);
      if (widens) emit_.apply(Op::shuffle_bytes, cells[c], repeating(first % lane_bytes));
    }
    for (int v = 0; v < band_vectors_; ++v) take(cells, step, v, v + 1 == band_vectors_);
  }
}

void CellMaker::pick(std::span<const Column> columns, Take take) const {
  const isa::Vectors sources = emit_.vectors(static_cast<int>(columns.size()));
  const isa::Vectors cells = emit_.vectors(sources.size());
  const auto pattern = [&](int channel_step, int pixel) {
    return at(band_,
              (Format::pattern_index(channel_step, pixel) * band_vectors_ + first_vector_) * emit_.vector_bytes());
  };
  for (int c = 0; c < sources.size(); ++c) load(sources[c], columns[c].pixel_at(0));
  for (int step = 0; step < format_.channel_steps(); ++step) {
    emit_.apply_to_all(Op::shuffle_bytes, cells, sources, pattern(step, 0));
    for (int c = 0; c < cells.size(); ++c) {
      for (int pixel = 1; pixel < columns[c].count; ++pixel) {
        load(sources[c], columns[c].pixel_at(pixel));
        emit_.apply(Op::shuffle_bytes, sources[c], pattern(step, pixel));
        emit_.apply(Op::bit_or, cells[c], sources[c]);
      }
    }
    take(cells, step, first_vector_, true);
  }
}

}  // namespace qkiln::kernels::depthwise
