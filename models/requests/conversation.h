#pragma once

#include <nlohmann/json.hpp>

#include "models/requests/attachments.h"
#include "models/requests/content.h"
#include "models/requests/request.h"
#include "models/requests/toolbox.h"

namespace reprise {

/// What the three chat APIs have in common, gathered in the form that templates take.
class Conversation {
 public:
  /// Returns the message, for further fields. A developer's message is a system's.
  OrderedJson& add(const std::string& role, Content content);
  /// The last message if it has that role, or else null.
  OrderedJson* last_of(std::string_view role);
  /// The assistant's message that ends the conversation, which is begun if there is none.
  OrderedJson& assistant();
  /// Adds text and reasoning to that message.
  void extend_answer(const Content& content);
  /// `arguments` is an object, or a string that holds one.
  void add_call(const std::string& id, const std::string& tool, OrderedJson arguments);
  /// Adds to a text of the assistant's or a tool's message.
  static void append(OrderedJson& field, const std::string& more);
  /// "none" and "minimal" turn thinking off, and any other effort on.
  void set_effort(const std::string& name);
  /// Passes over a tool of a type that is no function. A hosted one needs no word, since the
  /// provider would have run it. One that the client would run gives a warning.
  void leave_out(const JsonFields& tool, const std::string& place);

  /// The request, with the sampling and the `chat_template_kwargs` of `body`.
  TextRequest request(const JsonFields& body, const ModelText& model,
                      const FieldNames& names = {}) &&;
  /// The text of that request's prompt.
  std::string prompt_text(const JsonFields& body, const ModelText& model) &&;

  Toolbox toolbox;
  Attachments attachments;
  /// They pass to the request.
  std::vector<Warning> warnings;
  std::optional<bool> thinks;
  std::string effort;
  /// A last message of the assistant's is the start of the answer.
  bool continues = false;
  /// Its tokens are only counted, so what is not text is never refused.
  bool is_only_counted = false;
  bool adds_generation_prompt = true;

 private:
  struct Rendered;

  /// Puts the gathered messages in the form that the template gets. `render` calls it first.
  void complete(const JsonFields& body, const ModelText& model);

  Rendered render(const JsonFields& body, const ModelText& model);
  ChatText apply_template(const JsonFields& body, const ModelText& model) const;

  OrderedJson messages_ = OrderedJson::array();
  /// The user's message that is to be answered, in which a part that cannot be read is refused.
  std::optional<size_t> question_;
};

}  // namespace reprise
