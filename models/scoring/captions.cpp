#include "models/scoring/captions.h"

#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "runtime/support/json_fields.h"

namespace reprise {
namespace {

/// Nothing if any piece is token ids.
std::optional<std::string> joined_text(const OrderedJson& pieces,
                                       const std::map<std::string, Piece>& holes) {
  if (pieces.is_string()) return pieces.get<std::string>();
  if (pieces.is_object()) {
    const auto value = holes.find(JsonFields(pieces, "").string("hole"));
    if (value == holes.end() || value->second.is_tokens()) return std::nullopt;
    return value->second.text;
  }
  if (!pieces.is_array() || pieces.empty()) return std::nullopt;
  std::string joined;
  for (const OrderedJson& piece : pieces) {
    const std::optional<std::string> more = joined_text(piece, holes);
    if (!more) return std::nullopt;
    joined += *more;
  }
  return joined;
}

void gather_captions(const JsonFields& question, const std::string& place,
                     const std::map<std::string, Piece>& holes, std::vector<Caption>& captions) {
  for (const char* list : {"candidates", "labels"}) {
    const std::span<const OrderedJson> entries = question.list(list);
    for (size_t i = 0; i < entries.size(); ++i) {
      if (std::optional<std::string> words = joined_text(entries[i], holes))
        captions.push_back({text("{}/{}/{}", place, list, i), "text", std::move(*words)});
    }
  }
  const std::span<const OrderedJson> questions = question.list("questions");
  for (size_t i = 0; i < questions.size(); ++i) {
    const JsonFields inner(questions[i], "");
    const std::string inner_place = text("{}/questions/{}", place, i);
    if (const OrderedJson* name = inner.find("name"); name != nullptr && name->is_string())
      captions.push_back({inner_place, "name", name->get<std::string>()});
    gather_captions(inner, inner_place, holes, captions);
  }
}

}  // namespace

std::vector<Caption> captions_of(const OrderedJson& request,
                                 const std::map<std::string, Piece>& holes) {
  std::vector<Caption> captions;
  gather_captions({request, ""}, "", holes, captions);
  return captions;
}

void add_captions(OrderedJson& answer, std::span<const Caption> captions) {
  for (const Caption& caption : captions) {
    const OrderedJson::json_pointer place(caption.place);
    if (!answer.contains(place)) continue;
    OrderedJson named = {{caption.field, caption.text}};
    for (const auto& field : answer[place].items()) named[field.key()] = std::move(field.value());
    answer[place] = std::move(named);
  }
}

}  // namespace reprise
