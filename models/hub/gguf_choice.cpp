#include "models/hub/gguf_choice.h"

#include <algorithm>
#include <functional>
#include <map>

#include "kernels/support/format.h"

namespace reprise::hub {
namespace {

constexpr std::string_view kExtension = ".gguf";

std::string lowered(std::string_view name) {
  std::string lower(name);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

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
    const std::string name = lowered(label());
    return name.find("mmproj") == std::string::npos && !name.starts_with("imatrix") &&
           !name.starts_with("mtp-");
  }

  /// The word must be whole, so that F16 is not BF16, nor Q6_K the start of Q6_K_L.
  bool ends_in(const std::string& word) const {
    const std::string name = '-' + lowered(label());
    return name.ends_with(word) && name.size() > word.size() &&
           std::string_view("-._").find(name[name.size() - word.size() - 1]) != std::string::npos;
  }
};

std::string labels_of(const std::vector<Model>& models) {
  std::string labels;
  for (const Model& model : models) labels += (labels.empty() ? "" : ", ") + model.label();
  return printable(labels);
}

}  // namespace

std::vector<std::string> choose_gguf(const ModelName& name, const std::vector<std::string>& files) {
  std::map<std::string, Model> by_stem;
  for (const std::string& file : files) {
    if (!file.ends_with(kExtension) || !is_plain_path(file)) continue;
    const Model model(file);
    if (!model.is_language_model()) continue;
    // Some have the same model both whole and in parts.
    const auto entry = by_stem.emplace(model.stem, model).first;
    entry->second.parts = std::min(entry->second.parts, model.parts);
  }
  const std::string word =
      lowered(name.quant.ends_with(kExtension) ? Model(name.quant).stem : name.quant);
  std::vector<Model> all;
  std::vector<Model> fitting;
  for (const auto& [stem, model] : by_stem) {
    all.push_back(model);
    if (model.ends_in(word)) fitting.push_back(model);
  }
  if (all.empty()) fail("{} has no GGUF files", name.repository);
  if (fitting.empty())
    fail("{} has no GGUF file in {}; it has {}", name.repository, name.quant, labels_of(all));
  const auto is_whole_name = [&](const Model& model) { return lowered(model.label()) == word; };
  if (std::ranges::any_of(fitting, is_whole_name))
    std::erase_if(fitting, std::not_fn(is_whole_name));
  if (fitting.size() > 1) {
    fail("{} has several GGUF files in {}; put one of these after the colon: {}", name.repository,
         name.quant, labels_of(fitting));
  }

  const Model& chosen = fitting[0];
  if (chosen.parts == 0) return {chosen.stem + std::string(kExtension)};
  std::vector<std::string> parts;
  for (int32_t part = 1; part <= chosen.parts; ++part) {
    parts.push_back(text("{}-{:05}-of-{:05}{}", chosen.stem, part, chosen.parts, kExtension));
    if (std::ranges::count(files, parts.back()) == 0)
      fail("{} has no {}", name.repository, parts.back());
  }
  return parts;
}

}  // namespace reprise::hub
