#include "check/case.h"

#include "problems/compare.h"
#include "qkiln/error.h"

namespace qkiln::tools {
namespace {

std::optional<std::string> run_and_compare(const Case& test, Job& job, Executor* executor) {
  // Before any allocation: a slip in the padding can ask for gigabytes.
  if (!test.refused && job.output_shape() != test.expected.dst.shape) {
    return "the output's shape is " + join_dims(job.output_shape()) + ", expected " +
           join_dims(test.expected.dst.shape);
  }
  Output output = job.make_output();
  job.run(output, executor);
  if (test.refused) return "the library accepted it, but should have refused";
  if (auto difference = first_difference(output.dst, test.expected.dst, test.tolerance)) return difference;
  for (const auto& [name, tensor] : {std::pair{"compensation", &Output::compensation},
                                     {"scales", &Output::scales},
                                     {"zero points", &Output::zero_points}}) {
    if (const auto difference = first_difference(output.*tensor, test.expected.*tensor))
      return name + (": " + *difference);
  }
  return std::nullopt;
}

}  // namespace

Verdict judge(const Case& test, const Engine& engine, Executor* executor) {
  Verdict verdict;
  try {
    const auto job = prepare(test.problem, engine, executor ? executor->concurrency() : 1);
    verdict.kernel = job->kernel_name();
    verdict.failure = run_and_compare(test, *job, executor);
  } catch (const Error& error) {
    // Running out of memory, or a fault in the library, is not the refusal that a case asks for.
    const bool is_refusal = error.status() == Status::invalid_argument || error.status() == Status::unsupported;
    if (test.refused && is_refusal) return {};
    verdict.failure = std::string(is_refusal ? "refused: " : "error: ") + error.what();
  }
  return verdict;
}

}  // namespace qkiln::tools
