#include "match/functions.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "match/elementary.h"
#include "match/pattern.h"

namespace qkiln::ort {
namespace {

using Inputs = std::span<const double>;
using Formula = double (*)(const Node& node, Inputs in);

double parameter(const Node& node, std::string_view name, float otherwise) { return attribute(node, name, otherwise); }

double logistic(double x) { return 1 / (1 + elementary::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + elementary::log(1 + elementary::exp(-std::abs(x))); }
double exponential_unit(double x, double alpha) { return x > 0 ? x : alpha * (elementary::exp(x) - 1); }
double hard_sigmoid(double x, double alpha, double beta) { return std::clamp(alpha * x + beta, 0.0, 1.0); }
double gelu(double x) { return x / 2 * (1 + elementary::erf(x / std::numbers::sqrt2)); }
double gelu_by_tanh(double x) {
  return x / 2 * (1 + elementary::tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x)));
}
double truth(bool holds) { return holds ? 1 : 0; }

double clip(const Node& node, Inputs in) {
  const auto bound = [&](std::size_t input, std::string_view name, float otherwise) {
    return node.input(input) != no_tensor ? in[input] : parameter(node, name, otherwise);
  };
  return std::min(std::max(in[0], bound(1, "min", -INFINITY)), bound(2, "max", INFINITY));
}

double cast(const Node& node, Inputs in) {
  constexpr std::int64_t onnx_float = 1;
  require(integer(node, "to", 0) == onnx_float, "it casts to another type than f32");
  return in[0];
}

const std::map<std::string_view, Formula>& formulas() {
  using N = const Node&;
  static const std::map<std::string_view, Formula> all{
      {"Abs", [](N, Inputs in) { return std::abs(in[0]); }},
      {"Add", [](N, Inputs in) { return in[0] + in[1]; }},
      {"And", [](N, Inputs in) { return in[0] * in[1]; }},
      {"Cast", cast},
      {"Ceil", [](N, Inputs in) { return std::ceil(in[0]); }},
      {"Celu",
       [](N n, Inputs in) {
         return in[0] > 0 ? in[0] : exponential_unit(in[0] / parameter(n, "alpha", 1), 1) * parameter(n, "alpha", 1);
       }},
      {"Clip", clip},
      {"Cos", [](N, Inputs in) { return elementary::cos(in[0]); }},
      {"Div", [](N, Inputs in) { return in[0] / in[1]; }},
      {"Elu", [](N n, Inputs in) { return exponential_unit(in[0], parameter(n, "alpha", 1)); }},
      {"Equal", [](N, Inputs in) { return truth(in[0] == in[1]); }},
      {"Erf", [](N, Inputs in) { return elementary::erf(in[0]); }},
      {"Exp", [](N, Inputs in) { return elementary::exp(in[0]); }},
      {"Floor", [](N, Inputs in) { return std::floor(in[0]); }},
      {"Gelu",
       [](N n, Inputs in) {
         return attribute<std::string>(n, "approximate", "none") == "tanh" ? gelu_by_tanh(in[0]) : gelu(in[0]);
       }},
      {"Greater", [](N, Inputs in) { return truth(in[0] > in[1]); }},
      {"GreaterOrEqual", [](N, Inputs in) { return truth(in[0] >= in[1]); }},
      {"HardSigmoid",
       [](N n, Inputs in) { return hard_sigmoid(in[0], parameter(n, "alpha", 0.2F), parameter(n, "beta", 0.5F)); }},
      {"HardSwish", [](N, Inputs in) { return in[0] * hard_sigmoid(in[0], 1.0 / 6, 0.5); }},
      {"Identity", [](N, Inputs in) { return in[0]; }},
      {"LeakyRelu", [](N n, Inputs in) { return in[0] < 0 ? in[0] * parameter(n, "alpha", 0.01F) : in[0]; }},
      {"Less", [](N, Inputs in) { return truth(in[0] < in[1]); }},
      {"LessOrEqual", [](N, Inputs in) { return truth(in[0] <= in[1]); }},
      {"Log", [](N, Inputs in) { return elementary::log(in[0]); }},
      {"Max", [](N, Inputs in) { return std::ranges::max(in); }},
      {"Mean",
       [](N, Inputs in) { return std::accumulate(in.begin(), in.end(), 0.0) / static_cast<double>(in.size()); }},
      {"Min", [](N, Inputs in) { return std::ranges::min(in); }},
      {"Mish", [](N, Inputs in) { return in[0] * elementary::tanh(softplus(in[0])); }},
      {"Mul", [](N, Inputs in) { return in[0] * in[1]; }},
      {"Neg", [](N, Inputs in) { return -in[0]; }},
      {"Not", [](N, Inputs in) { return 1 - in[0]; }},
      {"Or", [](N, Inputs in) { return std::max(in[0], in[1]); }},
      {"PRelu", [](N, Inputs in) { return in[0] < 0 ? in[0] * in[1] : in[0]; }},
      {"Pow", [](N, Inputs in) { return elementary::pow(in[0], in[1]); }},
      {"Reciprocal", [](N, Inputs in) { return 1 / in[0]; }},
      {"Relu", [](N, Inputs in) { return std::max(in[0], 0.0); }},
      {"Round", [](N, Inputs in) { return std::nearbyint(in[0]); }},
      {"Selu",
       [](N n, Inputs in) {
         return parameter(n, "gamma", 1.05070102F) * exponential_unit(in[0], parameter(n, "alpha", 1.67326319F));
       }},
      {"Shrink",
       [](N n, Inputs in) {
         return std::abs(in[0]) > parameter(n, "lambd", 0.5F)
                    ? in[0] - std::copysign(1, in[0]) * parameter(n, "bias", 0)
                    : 0;
       }},
      {"Sigmoid", [](N, Inputs in) { return logistic(in[0]); }},
      {"Sign", [](N, Inputs in) { return truth(in[0] > 0) - truth(in[0] < 0); }},
      {"Sin", [](N, Inputs in) { return elementary::sin(in[0]); }},
      {"Softplus", [](N, Inputs in) { return softplus(in[0]); }},
      {"Softsign", [](N, Inputs in) { return in[0] / (1 + std::abs(in[0])); }},
      {"Sqrt", [](N, Inputs in) { return std::sqrt(in[0]); }},
      {"Sub", [](N, Inputs in) { return in[0] - in[1]; }},
      {"Sum", [](N, Inputs in) { return std::accumulate(in.begin(), in.end(), 0.0); }},
      {"Swish", [](N n, Inputs in) { return in[0] * logistic(parameter(n, "alpha", 1) * in[0]); }},
      {"Tanh", [](N, Inputs in) { return elementary::tanh(in[0]); }},
      {"ThresholdedRelu", [](N n, Inputs in) { return in[0] > parameter(n, "alpha", 1) ? in[0] : 0; }},
      {"Where", [](N, Inputs in) { return in[0] != 0 ? in[1] : in[2]; }},
      {"com.microsoft.FastGelu",
       [](N n, Inputs in) { return gelu_by_tanh(n.input(1) != no_tensor ? in[0] + in[1] : in[0]); }},
      {"com.microsoft.Gelu", [](N, Inputs in) { return gelu(in[0]); }},
      {"com.microsoft.QuickGelu",
       [](N n, Inputs in) { return in[0] * logistic(parameter(n, "alpha", 1.702F) * in[0]); }},
  };
  return all;
}

}  // namespace

bool is_function(std::string_view op) { return formulas().contains(op); }

Function function_of(const Node& node) {
  require(is_function(node.op), "an f32 value of its chain belongs to ", node.op, ", which is not element-wise");
  return std::bind_front(formulas().at(node.op), node);
}

}  // namespace qkiln::ort
