#include "isa/invariants.h"

#include "isa/encoder.h"

namespace qkiln::isa {

Invariants::~Invariants() {
  Encoder& x86 = emit_.x86();
  x86.held_vectors.resize(x86.held_vectors.size() - vectors_.size());
  x86.held_scalars.resize(x86.held_scalars.size() - scalars_.size());
}

void Invariants::hold_vector(const Address& place) {
  if (emit_.free_vectors() <= spare_.vectors) return;
  const Vector held = vectors_.emplace_back(emit_.vector());
  emit_.load(held, place);
  emit_.x86().held_vectors.emplace_back(place, held);
}

void Invariants::hold_scalar(const Address& place) {
  if (emit_.scalars_.free_count() <= spare_.scalars) return;
  const Scalar held = scalars_.emplace_back(emit_.scalar(place));
  emit_.x86().held_scalars.emplace_back(place, held);
}

}  // namespace qkiln::isa
