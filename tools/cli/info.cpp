#include <iostream>

#include "check/json_value.h"
#include "cli/commands.h"
#include "qkiln/engine.h"

namespace qkiln::tools {

ExitCode run_info(const InfoOptions& options) {
  const Engine engine;
  std::string available;
  for (const Isa isa : engine.available_isas()) {
    if (!available.empty()) available += ", ";
    available += options.json ? json_string(to_string(isa)) : to_string(isa);
  }

  if (options.json) {
    std::cout << "{\n  \"version\": " << json_string(version())            //
              << ",\n  \"cpu\": " << json_string(engine.cpu_name())        //
              << ",\n  \"available\": [" << available << ']'               //
              << ",\n  \"isa\": " << json_string(to_string(engine.isa()))  //
              << ",\n  \"reason\": " << json_string(engine.isa_reason())   //
              << ",\n  \"cache_bytes\": " << engine.cache_stats().budget << "\n}\n";
  } else {
    std::cout << "version:   " << version()                  //
              << "\ncpu:       " << engine.cpu_name()        //
              << "\navailable: " << available                //
              << "\nisa:       " << to_string(engine.isa())  //
              << "\nreason:    " << engine.isa_reason()      //
              << "\ncache:     " << engine.cache_stats().budget << " bytes\n";
  }
  return ExitCode::success;
}

}  // namespace qkiln::tools
