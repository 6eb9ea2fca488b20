#include "files/input.h"
#include "files/shape_list.h"
#include "fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace qkiln::tools;
  try {
    const ShapeList list = parse_shape_list({reinterpret_cast<const char*>(data), size});
    require(!list.rows.empty(), "a list has rows");
    int last_line = 1;
    for (const ListRow& row : list.rows) {
      require(!row.name.empty() && row.line > last_line, "each row has a name and a line of its own");
      last_line = row.line;
      if (const auto* layer = std::get_if<LayerShape>(&row.shape)) {
        require(layer->groups > 0 && layer->out_channels > 0, "what is divided by is positive");
        require(layer->kernel.size() == layer->input.size(), "the axes agree");
      }
    }
  } catch (const InputError& error) {
    const std::string_view message = error.what();
    require(message.starts_with("line ") || message.starts_with("the UTF-16"), "an error names its place");
  }
  return 0;
}
