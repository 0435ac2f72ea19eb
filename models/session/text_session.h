#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "models/loading/model_files.h"
#include "models/requests/request.h"
#include "models/retrieval/retrieval.h"
#include "models/scoring/linear_head.h"
#include "models/text/model_text.h"
#include "runtime/session/session.h"

namespace reprise {

/// The sequences that run at once if `EngineOptions::parallel` is 0.
inline constexpr int32_t kGpuServeParallel = 512;
inline constexpr int32_t kCpuServeParallel = 8;

/// What a client that scores brings beside the model.
struct ScoringFiles {
  /// Each is a plan as .json or .mlir.
  std::vector<std::filesystem::path> plans;
  /// A linear head for hidden states; empty for none.
  std::filesystem::path head;
  /// The session takes the memory for the wide steps of trees.
  bool is_wide = true;
};

struct ScoringTimes {
  /// Reading the body into a bound plan.
  double compile_ms = 0;
  /// From submitting that plan to its outcome.
  double replay_ms = 0;
};

/// A Session with all that stands between it and request bodies: the tokenizer, the chat template,
/// the plans on offer and the linear head. Any thread may use its const members.
class TextSession {
 public:
  /// Finds the model, downloading it if need be, and reads its text and the plans before the
  /// weights load. Without `scoring` it offers no plans.
  TextSession(const EngineOptions& options, const std::optional<ScoringFiles>& scoring,
              const Compiler& compiler, ModelText::Refusal refusal = ModelText::Refusal::kAtOnce);
  /// Borrows a model that is loaded already, and offers no plans.
  TextSession(const LoadedModel& model, const EngineOptions& options);

  Session& session() { return *session_; }
  const Session& session() const { return *session_; }
  ModelText& text() { return *text_; }
  const ModelText& text() const { return *text_; }
  /// The plans of the files, and then the program's.
  std::span<const LoweredPlan> plans() const { return plans_; }

  /// A body of `reprise run`, which may fill the holes of a plan.
  TextRequest read_generation(const OrderedJson& body) const;
  /// The plan that a body of `reprise score` asks for, with its holes filled.
  BoundPlan read_scoring(const OrderedJson& body) const;
  /// The answer to such a body. Throws the outcome's error, if it has one.
  OrderedJson scoring_answer(const BoundPlan& bound, const PlanOutcome& outcome,
                             ScoringTimes times) const;

  /// The model for `read_embeddings` and `read_reranking`. Refuses what it declares and is not
  /// built.
  RetrievalModel for_retrieval(const std::string& name) const;

  /// Once adapters are on, a request's `model` must name one of them or the model itself. This adds
  /// a name for the model. Call it before any request is read.
  void add_name(const std::string& name);
  /// Null unless adapters are on.
  AdapterPool* adapters() const { return session_->model().adapters.get(); }
  /// Loads an adapter from `path`, which must lie in the options' `lora_dir`, and may start there.
  void load_adapter(const std::string& name, const std::filesystem::path& path,
                    bool replaces) const;

 private:
  void offer_extras(const EngineOptions& options);
  SessionOptions session_options(EngineOptions options, const Device& device, bool scores) const;

  // The constructor sets each of these, in the order that reports a mistake soonest.
  std::optional<ModelText> text_;
  std::vector<LoweredPlan> plans_;
  std::optional<LinearHead> head_;
  std::vector<std::string> names_;
  std::filesystem::path lora_dir_;
  /// It is read when it is first wanted, so that no fault in it stops a model that chats.
  mutable std::optional<RetrievalDeclaration> declared_;
  mutable std::mutex declaring_;
  /// It is destroyed first, since the callbacks of its requests use the text.
  std::optional<Session> session_;
};

}  // namespace reprise
