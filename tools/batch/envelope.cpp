#include "tools/batch/envelope.h"

#include "kernels/support/format.h"
#include "models/requests/json_output.h"
#include "models/text/template/spelled_numbers.h"
#include "tools/serve/api/reply.h"

namespace reprise {

Envelope::Envelope(int64_t number, const OrderedJson& line) : number_(number) {
  const JsonFields fields(line, "");
  for (const char* name : {"id", "custom_id"}) {
    if (const OrderedJson* tag = fields.find(name)) tags_[name] = *tag;
  }
  is_openai_ = (fields.has("url") || fields.has("method")) &&
               (fields.has("body") || fields.has("custom_id")) &&
               std::ranges::none_of(std::array{"prompt", "messages", "plan", "holes"},
                                    [&](const char* name) { return fields.has(name); });
}

std::string Envelope::id() const { return text("{:012}", number_); }

std::string Envelope::around(OrderedJson answer) const {
  if (is_openai_) return dump_spelled(as_openai(200, std::move(answer))) + '\n';
  OrderedJson line = tags_;
  for (const auto& field : answer.items()) line[field.key()] = std::move(field.value());
  return as_line(line);
}

std::string Envelope::around_refusal(const std::string& message) const {
  if (!is_openai_) return around({{"error", {{"message", message}, {"line", number_}}}});
  OrderedJson line = as_openai(400, serve::error_body({400, message}));
  line["error"] = {{"code", "invalid_request"}, {"message", message}};
  return as_line(line);
}

OrderedJson Envelope::as_openai(int status, OrderedJson body) const {
  OrderedJson line = {{"id", "batch_req_" + id()}, {"custom_id", nullptr}};
  line.update(tags_);
  line["response"] = {
      {"status_code", status}, {"request_id", "req_" + id()}, {"body", std::move(body)}};
  line["error"] = nullptr;
  return line;
}

}  // namespace reprise
