#pragma once

#include "models/text/template/chat_template.h"
#include "models/text/template/jinja/value.h"

namespace reprise {

/// The form in which a template is given a tool call's arguments that arrive as a JSON string.
enum class StringArguments { kKeep, kParse };

/// Checks a request and turns it into the variables that transformers gives a template. The
/// strings of message i have source i, and those of tool i have source `messages.size() + i`.
jinja::Mapping template_variables(const OrderedJson& messages, const ChatOptions& options,
                                  const TokenVariables& tokens, StringArguments string_arguments);

}  // namespace reprise
