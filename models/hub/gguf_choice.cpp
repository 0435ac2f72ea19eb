#include "models/hub/gguf_choice.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>
#include <tuple>

#include "kernels/support/ascii.h"
#include "kernels/support/format.h"

namespace reprise::hub {
namespace {

constexpr std::string_view kExtension = ".gguf";
constexpr std::string_view kMtp = "mtp-";
constexpr std::string_view kDrafters[] = {kMtp, "dflash-", "dspark-", "eagle3-"};

struct Model {
  /// The path without "-00001-of-00002" and the extension.
  std::string stem;
  /// 0 for a single file.
  int32_t parts = 0;

  explicit Model(std::string_view file) {
    file.remove_suffix(kExtension.size());
    constexpr std::string_view kForm = "-00000-of-00000";
    const auto fits = [](char form, char c) {
      return form == '0' ? c >= '0' && c <= '9' : c == form;
    };
    if (file.size() > kForm.size() &&
        std::ranges::equal(kForm, file.substr(file.size() - kForm.size()), fits)) {
      parts = std::stoi(std::string(file.substr(file.size() - 5)));
      file.remove_suffix(kForm.size());
    }
    stem = file;
  }

  std::string label() const { return stem.substr(stem.rfind('/') + 1); }

  /// Repositories also hold vision towers, drafters and calibration data in this format.
  bool is_language_model() const {
    const std::string name = lower_case(label());
    return name.find("mmproj") == std::string::npos && !name.starts_with("imatrix") &&
           std::ranges::none_of(kDrafters, [&](auto mark) { return name.starts_with(mark); });
  }

  /// Some drafters have their mark after the model's name, but so do some whole models.
  bool may_be_drafter() const {
    return std::ranges::any_of(kDrafters,
                               [&](auto mark) { return label().find(mark) != std::string::npos; });
  }

  /// The last word of the name, such as "q4_k_m".
  std::string quant() const { return lower_case(stem.substr(stem.find_last_of("/-.") + 1)); }

  /// The first number in the quant, or 0.
  int64_t bits() const {
    const std::string word = quant();
    const size_t digit = std::min(word.find_first_of("0123456789"), word.size());
    return std::strtoll(word.c_str() + digit, nullptr, 10);
  }

  /// With its slash; empty at the top.
  std::string folder() const { return stem.substr(0, stem.rfind('/') + 1); }

  /// The word must be whole, so that F16 is not BF16, nor Q6_K the start of Q6_K_L.
  bool ends_in(const std::string& word) const {
    const std::string name = '-' + lower_case(label());
    return name.ends_with(word) && name.size() > word.size() &&
           std::string_view("-._").find(name[name.size() - word.size() - 1]) != std::string::npos;
  }
};

std::string labels_of(const std::vector<Model>& models) {
  std::string labels;
  for (const Model& model : models) labels += (labels.empty() ? "" : ", ") + model.label();
  return printable(labels);
}

/// In the order of their paths.
std::vector<Model> models_in(const std::vector<std::string>& files) {
  std::map<std::string, Model> by_stem;
  for (const std::string& file : files) {
    if (!file.ends_with(kExtension) || !is_plain_path(file)) continue;
    const Model model(file);
    // Some have the same model both whole and in parts.
    const auto entry = by_stem.emplace(model.stem, model).first;
    entry->second.parts = std::min(entry->second.parts, model.parts);
  }
  std::vector<Model> models;
  models.reserve(by_stem.size());
  for (const auto& [stem, model] : by_stem) models.push_back(model);
  return models;
}

/// Keeps only those that `is_better`, if there are any.
void prefer(std::vector<Model>& models, const std::function<bool(const Model&)>& is_better) {
  if (std::ranges::any_of(models, is_better)) std::erase_if(models, std::not_fn(is_better));
}

std::vector<Model> ending_in(const std::string& word, std::vector<Model> models) {
  std::erase_if(models, [&](const Model& model) { return !model.ends_in(word); });
  prefer(models, [&](const Model& model) { return lower_case(model.label()) == word; });
  prefer(models, std::not_fn(&Model::may_be_drafter));
  return models;
}

Model named_model(const ModelName& name, const std::vector<Model>& all) {
  const std::vector<Model> fitting = ending_in(
      lower_case(name.quant.ends_with(kExtension) ? Model(name.quant).stem : name.quant), all);
  if (fitting.empty())
    fail("{} has no GGUF file in {}; it has {}", name.repository, name.quant, labels_of(all));
  if (fitting.size() > 1) {
    fail("{} has several GGUF files in {}; put one of these after the colon: {}", name.repository,
         name.quant, labels_of(fitting));
  }
  return fitting.front();
}

Model usual_model(const ModelName& name, std::vector<Model> all) {
  prefer(all, std::not_fn(&Model::may_be_drafter));
  for (const char* word : {"q4_k_m", "q8_0"}) {
    if (const std::vector<Model> fitting = ending_in(word, all); !fitting.empty())
      return fitting.front();
  }
  if (all.size() > 1) {
    fail("{} has no GGUF file in Q4_K_M or Q8_0; put one of these after a colon: {}",
         name.repository, labels_of(all));
  }
  return all.front();
}

}  // namespace

bool has_gguf_model(const std::vector<std::string>& files) {
  return std::ranges::any_of(models_in(files), &Model::is_language_model);
}

std::vector<std::string> choose_gguf(const ModelName& name, const std::vector<std::string>& files) {
  std::vector<Model> all = models_in(files);
  std::erase_if(all, std::not_fn(&Model::is_language_model));
  if (all.empty()) fail("{} has no GGUF files of a language model", name.repository);
  const Model chosen = name.quant.empty() ? usual_model(name, all) : named_model(name, all);
  if (chosen.parts == 0) return {chosen.stem + std::string(kExtension)};
  std::vector<std::string> parts;
  for (int32_t part = 1; part <= chosen.parts; ++part) {
    parts.push_back(text("{}-{:05}-of-{:05}{}", chosen.stem, part, chosen.parts, kExtension));
    if (std::ranges::count(files, parts.back()) == 0)
      fail("{} has no {}", name.repository, parts.back());
  }
  return parts;
}

std::optional<std::string> choose_mtp(const std::string& model_file,
                                      const std::vector<std::string>& files) {
  const Model model(model_file);
  std::vector<Model> drafters = models_in(files);
  std::erase_if(drafters, [&](const Model& other) {
    return !other.label().starts_with(kMtp) || other.parts != 0 ||
           !model.stem.starts_with(other.folder());
  });
  if (drafters.empty()) return std::nullopt;
  const auto distance = [&](const Model& other) {
    return std::tuple(-std::ssize(other.folder()), other.quant() != model.quant(),
                      std::abs(other.bits() - model.bits()));
  };
  return std::ranges::min(drafters, {}, distance).stem + std::string(kExtension);
}

std::optional<std::string> choose_mmproj(const std::string& model_file,
                                         const std::vector<std::string>& files) {
  std::vector<Model> towers = models_in(files);
  std::erase_if(towers, [&](const Model& other) {
    return lower_case(other.label()).find("mmproj") == std::string::npos || other.parts != 0 ||
           !model_file.starts_with(other.folder());
  });
  if (towers.empty()) return std::nullopt;
  const auto distance = [](const Model& other) {
    constexpr std::string_view kWanted[] = {"bf16", "f16", "f32"};
    return std::pair(-std::ssize(other.folder()),
                     std::ranges::find(kWanted, other.quant()) - kWanted);
  };
  return std::ranges::min(towers, {}, distance).stem + std::string(kExtension);
}

}  // namespace reprise::hub
