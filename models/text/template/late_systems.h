#pragma once

#include "models/text/template/chat_template.h"

namespace reprise {

/// Renders a system message that is not the first in its place, also where the template would
/// refuse, move or drop it. Moving it to the front would change the prefix, and making it a user's
/// would drop the thinking before it.
class LateSystems {
 public:
  explicit LateSystems(ChatTemplate chat_template);

  RenderedChat render(const OrderedJson& messages, const ChatOptions& options) const;

 private:
  ChatTemplate template_;
  bool renders_in_place_ = false;
};

}  // namespace reprise
