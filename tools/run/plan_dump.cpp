#include "tools/run/plan_dump.h"

#include <algorithm>

#include "kernels/support/format.h"
#include "runtime/support/files.h"

namespace reprise {
namespace {

std::string list_of(std::span<const TokenId> tokens) {
  std::string list = "[";
  for (const TokenId token : tokens) list += (list.size() > 1 ? ", " : "") + std::to_string(token);
  return list + "]";
}

// `kept` is the last token before the drafts, and those that stayed.
std::string speculation_of(const Event& event, std::span<const TokenId> kept, int32_t from,
                           int32_t to) {
  return text(
      "  %drafted{0} = reprise.draft %{1} after {2} count {3} by {4}\n"
      "  %verified{0} = reprise.verify %drafted{0}\n"
      "  %judged{0} = reprise.accept %verified{0} {5}\n"
      "  %{0} = reprise.roll_back %judged{0}{6}\n",
      to, from, list_of(kept.first(1)), event.drafts, event.uses_drafter ? "mtp" : "lookup",
      list_of(kept.subspan(1)),
      event.checkpoints.empty() ? "" : " checkpoints " + list_of(event.checkpoints));
}

std::string plan_of(const std::string& name, const std::string& kv, std::vector<TokenId> tokens,
                    const Generation& generation) {
  std::ranges::copy(tokens_of(generation), std::back_inserter(tokens));
  std::string out =
      text("reprise.plan @{} {}{{\n", name, kv.empty() ? "" : text("attributes {} ", kv));
  int32_t position = 0;
  int32_t value = 0;
  for (const Event& event : generation.history) {
    const int32_t previous = value++;
    if (event.kind == Event::Kind::kMount && event.position == 0) {
      out += text("  %{} = reprise.start\n", value);
    } else if (event.kind == Event::Kind::kMount) {
      out += text(
          "  reprise.prefix @cached{0} {1}{4}\n  %{0} = reprise.mount @cached{0} at {2} for {3}\n",
          value, list_of(event.cached_tokens), event.position, list_of(tokens), kv);
    } else if (event.kind == Event::Kind::kDraft) {
      out += speculation_of(event, std::span(tokens).subspan(position, event.position - position),
                            previous, value);
    } else if (event.position > position) {
      out += text("  %{} = reprise.extend %{} tokens {}\n", value, previous,
                  list_of(std::span(tokens).subspan(position, event.position - position)));
    } else {
      --value;
    }
    if (event.kind == Event::Kind::kCheckpoint) {
      out += text("  %{}, %kept{} = reprise.checkpoint %{}\n", value + 1, value, value);
      ++value;
    }
    position = event.position;
  }
  return out + "}\n";
}

}  // namespace

PlanDump::PlanDump(std::filesystem::path folder, KvFormat kv)
    : folder_(std::move(folder)), kv_(kv.is_plain() ? "" : text("{{kv = \"{}\"}}", name_of(kv))) {
  std::error_code error;
  if (!folder_.empty()) std::filesystem::create_directories(folder_, error);
  if (error) fail("cannot make the folder {}: {}", folder_.string(), error.message());
}

void PlanDump::watch(GenerationRequest& request) {
  if (folder_.empty()) return;
  request.keeps_history = true;
  request.on_finish = [name = text("request{:06}", ++requests_), folder = folder_, kv = kv_,
                       prompt = request.prompt,
                       then = std::move(request.on_finish)](Generation generation) {
    replace_file(folder / (name + ".mlir"), plan_of(name, kv, prompt, generation));
    then(std::move(generation));
  };
}

}  // namespace reprise
