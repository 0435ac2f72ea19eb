#include "models/gguf/recipes.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "kernels/gdn_scan/gdn_shape.h"
#include "kernels/support/format.h"
#include "models/gguf/joined_tensors.h"
#include "models/gguf/tensor_names.h"
#include "runtime/weights/quantised_matrix.h"
#include "runtime/weights/row_ranges.h"

namespace reprise {
namespace {

using namespace gguf_names;

/// Ollama keeps a vision tower and its projector in the model's file.
bool is_for_images(std::string_view stored) {
  return stored.starts_with("v.") || stored.starts_with("mm.");
}

/// Some files give the MTP layer an embedding and a head of its own. It takes the model's instead,
/// which can cost a draft but cannot change a token.
bool is_drafters_copy(const GgufArchitecture& model, std::string_view stored) {
  if (stored == "mtp.embed_tokens.weight" || stored == "mtp.shared_head.head.weight") return true;
  const std::string start = text("blk.{}.nextn.", model.layers);
  return model.mtp_layers > 0 &&
         (stored == start + "embed_tokens.weight" || stored == start + "shared_head_head.weight");
}

bool is_past_last_layer(const GgufArchitecture& model, std::string_view stored) {
  constexpr std::string_view kStart = "blk.";
  int32_t layer = -1;
  if (stored.starts_with(kStart))
    std::from_chars(stored.data() + kStart.size(), stored.data() + stored.size(), layer);
  return layer >= model.layers + model.mtp_layers;
}

bool is_readable(const StoredTensor& tensor) {
  return tensor.packing != WeightEncoding::kBf16 || tensor.type == "BF16" || tensor.type == "F16" ||
         tensor.type == "F32";
}

/// Returns `order`, and refuses it unless it covers exactly the `count` rows or columns.
Interleave covering(Interleave order, int64_t count, const StoredTensor& tensor) {
  if (count != order.first + int64_t{order.run} * order.groups * order.members) {
    fail("it has the shape {}, which does not fit {} key heads and {} value heads",
         shape_text(tensor.shape), order.groups, order.groups * order.members);
  }
  return order;
}

void expect_decays(const StoredTensor& tensor) {
  if (tensor.shape.size() != 1)
    fail("it has the shape {}, not a vector's", shape_text(tensor.shape));
  std::vector<float> values(tensor.shape[0]);
  read_floats(tensor, 0, values);
  for (const float value : values) {
    if (!(value <= 0)) fail("it holds {}; a decay's rate must not be above 0", value);
  }
}

/// Gives `tensor` the model's shape, and a recipe that undoes `change`.
void undo(Change change, const GgufArchitecture& model, StoredTensor& tensor) {
  Recipe& recipe = tensor.recipe;
  const auto heads = [&](int32_t first, int32_t run, int64_t count) {
    const Interleave order =
        covering({first, run, model.key_heads, model.value_heads / model.key_heads}, count, tensor);
    return model.spreads_value_heads ? order : Interleave();
  };
  const int64_t rows = tensor.shape[0];
  switch (change) {
    case Change::kNone:
      break;
    case Change::kNorm:
      if (model.traits.adds_one_to_norms) recipe.stored_as = StoredAs::kPlusOne;
      break;
    case Change::kRotated:
      if (!model.traits.interleaves_rotated_heads) break;
      if (model.head_size % 2 != 0 || rows % model.head_size != 0)
        fail("its {} rows are no whole heads of {}", grouped(rows), model.head_size);
      recipe.row_order = {.groups = 2, .members = model.head_size / 2};
      break;
    case Change::kSingleRow:
      if (tensor.shape.size() == 1) tensor.shape.insert(tensor.shape.begin(), 1);
      break;
    case Change::kPlainTaps:
      tensor.shape.insert(tensor.shape.begin() + 1, 1);
      break;
    case Change::kStack:
      if (tensor.shape.size() != 3 || rows != model.experts)
        fail("it has the shape {}, and {} is {}", shape_text(tensor.shape),
             model.key("expert_count"), model.experts);
      break;
    case Change::kDecay:
      if (is_readable(tensor)) expect_decays(tensor);
      recipe.stored_as = StoredAs::kNegatedExponential;
      [[fallthrough]];
    case Change::kOneRow:
      recipe.row_order = heads(0, 1, rows);
      break;
    case Change::kRows:
      recipe.row_order = heads(0, kGdnHead, rows);
      break;
    case Change::kTaps:
      tensor.shape.insert(tensor.shape.begin() + 1, 1);
      [[fallthrough]];
    case Change::kRowsAfterKeys:
      recipe.row_order = heads(2 * model.key_heads * kGdnHead, kGdnHead, rows);
      break;
    case Change::kColumns:
      recipe.column_order = heads(0, kGdnHead, tensor.columns());
      break;
  }
}

/// Moves tensors from the file's names to Hugging Face's, a table at a time.
class Renamer {
 public:
  enum class Need : uint8_t { kRequired, kOptional };

  Renamer(const GgufArchitecture& model, StoredTensors tensors, GgufFaults& faults)
      : model_(model), faults_(faults), left_(std::move(tensors)) {}

  /// `from` and `to` go before the table's names.
  void take(std::span<const Renaming> table, Need need, std::string_view from = "",
            std::string_view to = "") {
    for (const Renaming& row : table) {
      const std::string name = text("{}{}", to, row.name);
      if (renamed.contains(name) || (row.only_if != nullptr && !(model_.traits.*row.only_if)))
        continue;
      const std::string stored = text("{}{}", from, row.stored);
      if (auto found = left_.extract(stored)) {
        try {
          undo(row.change, model_, found.mapped());
          if (row.change == Change::kStack && take_scaled_stack(stored, name, found.mapped()))
            continue;
          take_scale(stored, found.mapped());
        } catch (const Error& error) {
          faults_.add_tensor(stored, error.what());
        }
        renamed[name] = std::move(found.mapped());
      } else if (need == Need::kRequired) {
        faults_.add_tensor(stored, "it is missing");
      }
    }
  }

  void take_layer(const std::string& from, const std::string& to, Need need) {
    const GgufTraits& traits = model_.traits;
    if (traits.has_streams) {
      for (const auto& [stored, name] : {std::pair{"hc_attn_", "attn"}, {"hc_ffn_", "mlp"}}) {
        for (const std::span<const Renaming> table :
             {std::span<const Renaming>(kStreamMixer), {kStreamGates}})
          take(table, need, from + stored, text("{}{}_hyper_connection.", to, name));
      }
    } else {
      take(kLayerNorms, need, from, to);
    }
    const auto take_either = [&](bool is_joined, std::span<const Renaming> joined,
                                 std::span<const Renaming> apart) {
      take(is_joined ? joined : apart, need, from, to);
    };
    if (traits.has_experts) {
      take(kInMixtures, need, from, to);
      take_either(left_.contains(from + "ffn_gate_up_exps.weight"), kJoinedExperts,
                  kGatesAndUpsOfExperts);
      if (traits.has_shared_expert) take(kSharedExpert, need, from, to);
    } else {
      take(kInDenseLayers, need, from, to);
    }
    if (is_linear_layer(model_, left_, from)) {
      take_either(traits.joins_by_key_head && left_.contains(from + "ssm_in.weight"),
                  kJoinedQkvAndZ, kQkvAndZ);
      take_either(traits.joins_by_key_head, kJoinedAAndB, kAAndB);
      take(kInOllamasLinearLayers, Need::kOptional, from, to);
      take(kInLinearLayers, need, from, to);
    } else {
      take(kInAttentionLayers, need, from, to);
      if (traits.has_streams) take(kIndexer, need, from, to);
      take(kAttentionBiases, Need::kOptional, from, to);
    }
  }

  void take_model() {
    take(kEmbedding, Need::kRequired);
    if (model_.traits.has_streams) {
      take(kStreamMixer, Need::kRequired, "output_hc_", "model.hyper_connection_mixer.");
    } else {
      take(kFinalNorm, Need::kRequired);
    }
    if (model_.ngram_layer >= 0) {
      const std::string to = text("model.layers.{}.ple.", model_.ngram_layer);
      take(kNgrams, Need::kRequired, text("blk.{}.ple_", model_.ngram_layer), to);
      take(kNgramTable, Need::kRequired, "", to);
    }
    take(kOptionalOutsideLayers, Need::kOptional);
    for (int32_t layer = 0; layer < model_.layers; ++layer)
      take_layer(text("blk.{}.", layer), text("model.layers.{}.", layer), Need::kRequired);
    // Fine-tunes often drop the MTP layer, and keep the key that counts it.
    take_mtp_layers(Need::kOptional);
    take(kAroundOllamasMtpLayers, Need::kOptional, "mtp.", "mtp.");
    take_layer("mtp.layers.0.", "mtp.layers.0.", Need::kOptional);
  }

  void take_mtp_layers(Need need) {
    for (int32_t layer = 0; layer < model_.mtp_layers; ++layer) {
      const std::string from = text("blk.{}.", model_.layers + layer);
      if (layer == 0) take(kBeforeMtpLayers, need, from);
      if (layer == 0 && model_.traits.has_streams) {
        take(kStreamMixer, need, from + "nextn.hc_head_", "mtp.hyper_connection_mixer.");
      } else if (layer == 0) {
        take(kAfterMtpLayers, need, from);
      }
      take_layer(from, text("mtp.layers.{}.", layer), need);
    }
  }

  void report_unused() const {
    for (const auto& [stored, tensor] : left_) {
      faults_.add_tensor(
          stored,
          is_past_last_layer(model_, stored)
              ? text("{} is {}", model_.key("block_count"), model_.layers + model_.mtp_layers)
              : text("the architecture {} has no such tensor", model_.traits.name));
    }
  }

  StoredTensors renamed;

 private:
  /// A matrix in NVFP4 may have a factor beside it, and one for activations, which is not used.
  StoredTensors extract_scale(const std::string& stored, const StoredTensor& matrix) {
    if (matrix.packing != WeightEncoding::kNvfp4) return {};
    const std::string stem = stored.substr(0, stored.rfind('.'));
    left_.erase(stem + ".input_scale");
    StoredTensors scale;
    scale.insert(left_.extract(stem + ".scale"));
    return scale;
  }

  static StoredTensor scaled(const StoredTensor& matrix, std::string source,
                             const StoredTensors& scale) {
    Recipe recipe = matrix.recipe;
    recipe.quantisation = {.layout = CodeLayout::kNvfp4Blocks,
                           .bits = 4,
                           .group_columns = 16,
                           .tensor_scale = std::move(source)};
    return quantised_tensor(matrix, recipe, matrix.shape, scale);
  }

  void take_scale(const std::string& stored, StoredTensor& matrix) {
    if (const StoredTensors scale = extract_scale(stored, matrix); !scale.empty())
      matrix = scaled(matrix, scale.begin()->first, scale);
  }

  /// Experts with a factor each become separate tensors. Returns false if they have none.
  bool take_scaled_stack(const std::string& stored, const std::string& name,
                         const StoredTensor& stack) {
    const StoredTensors scale = extract_scale(stored, stack);
    if (scale.empty()) return false;
    if (name.ends_with("gate_up_proj")) fail("joined gates and ups cannot share a factor");
    require_weight(scale.begin()->second, std::array<int64_t, 1>{model_.experts}, "its factor");
    const size_t ending = name.rfind('.');
    for (int32_t expert = 0; expert < model_.experts; ++expert) {
      StoredTensor matrix = *RowRange{stored, expert, expert + 1}.cut_from(stack);
      matrix.shape.erase(matrix.shape.begin());
      renamed[text("{}.{}{}.weight", name.substr(0, ending), expert, name.substr(ending))] =
          scaled(matrix, RowRange{scale.begin()->first, expert, expert + 1}.source(), scale);
    }
    return true;
  }

  const GgufArchitecture& model_;
  GgufFaults& faults_;
  StoredTensors left_;
};

}  // namespace

void check_types(const StoredTensors& tensors, GgufFaults& faults) {
  for (const auto& [stored, tensor] : tensors) {
    if (is_readable(tensor) || is_for_images(stored)) continue;
    faults.add_tensor(stored, text("the type {} is not supported", tensor.type));
    faults.set_hint("The supported types are " + in_words(readable_gguf_types()));
  }
}

StoredTensors with_recipes(const GgufArchitecture& model, const StoredTensors& tensors,
                           GgufPart part, GgufFaults& faults) {
  StoredTensors wanted = tensors;
  std::erase_if(wanted, [&](const auto& entry) {
    return is_for_images(entry.first) || is_drafters_copy(model, entry.first);
  });
  if (part == GgufPart::kMtpLayer) {
    // Such a file has copies of these, so that llama.cpp can load it alone.
    for (const char* copy :
         {"token_embd.weight", "output_norm.weight", "output.weight", "output_hc_norm.weight",
          "output_hc_down.weight", "output_hc_up.weight"})
      wanted.erase(copy);
  }
  Renamer renamer(model, split_joined_tensors(model, wanted, faults), faults);
  part == GgufPart::kModel ? renamer.take_model()
                           : renamer.take_mtp_layers(Renamer::Need::kRequired);
  renamer.report_unused();
  return std::move(renamer.renamed);
}

std::optional<std::string_view> undo_in_factors(const GgufArchitecture& model,
                                                std::string_view stored, StoredTensor& a,
                                                StoredTensor& b) {
  for (const std::span<const Renaming> table : {std::span<const Renaming>(kInDenseLayers),
                                                {kSharedExpert},
                                                {kInAttentionLayers},
                                                {kQkvAndZ},
                                                {kAAndB},
                                                {kJoinedQkvAndZ},
                                                {kJoinedAAndB},
                                                {kInLinearLayers}}) {
    const auto row = std::ranges::find(table, stored, &Renaming::stored);
    if (row == table.end()) continue;
    undo(row->change, model, row->change == Change::kColumns ? a : b);
    return row->name;
  }
  return std::nullopt;
}

}  // namespace reprise
