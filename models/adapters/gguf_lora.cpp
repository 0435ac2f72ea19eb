// A file as llama.cpp's convert_lora_to_gguf.py writes it.

#include <charconv>

#include "kernels/support/format.h"
#include "models/adapters/module_reader.h"
#include "models/gguf/recipes.h"
#include "runtime/program/mixers.h"
#include "runtime/program/program_generated.h"
#include "runtime/weights/gguf_files.h"

namespace reprise {
namespace {

/// The converter arranges the factors as it does the model's matrices, and records no sizes.
GgufArchitecture arrangement_for(const Gguf& file, const Program& program) {
  GgufArchitecture model(gguf_traits(file));
  const auto family = [](std::string_view type) { return type.substr(0, type.rfind("_text")); };
  const std::string_view own = program.root().architecture()->string_view();
  if (family(model.traits.model_type) != family(own))
    file.fields().refuse("general.architecture", text("the model is {}", own));
  const Mixers mixers = mixers_of(program);
  model.head_size = std::max(mixers.attention.head_size, 1);
  model.key_heads = std::max(mixers.gdn.key_heads, 1);
  model.value_heads = std::max(mixers.gdn.value_heads, 1);
  return model;
}

/// A name that is not known is returned as it is.
std::string module_of(const GgufArchitecture& model, const std::string& stored, Factors& factors) {
  constexpr std::string_view kStart = "blk.";
  if (!stored.starts_with(kStart)) return stored;
  int32_t layer = 0;
  const char* dot =
      std::from_chars(stored.data() + kStart.size(), stored.data() + stored.size(), layer).ptr;
  const auto name =
      *dot == '.' ? undo_in_factors(model, dot + 1, *factors.a, *factors.b) : std::nullopt;
  return name ? text("layers.{}.{}", layer, name->substr(0, name->rfind('.'))) : stored;
}

}  // namespace

void read_gguf_lora(const std::filesystem::path& path, ModuleReader& reader) {
  const GgufFile file(path);
  const JsonFields fields = file.contents.fields();
  if (fields.string("adapter.type", "") != "lora") fields.refuse("adapter.type", "it must be lora");
  if (const char* name = "adapter.alora.invocation_tokens"; fields.has(name))
    fields.refuse(name, "activated LoRA is not supported");
  const GgufArchitecture model = arrangement_for(file.contents, reader.program);
  const double alpha = fields.number("adapter.lora.alpha", -1e9, 1e9, 0);
  for (auto& [stored, factors] : pair_factors(file.contents.tensors(), ".lora_a", ".lora_b")) {
    const int32_t rank = ModuleReader::rank_of(stored, *factors.a);
    const std::string module = module_of(model, stored, factors);
    reader.add(module, *factors.a, *factors.b, alpha != 0 ? alpha / rank : 1);
  }
}

}  // namespace reprise
