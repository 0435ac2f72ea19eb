#pragma once

#include <atomic>

#include "models/session/text_session.h"
#include "tools/serve/exchange.h"

namespace reprise::serve {

/// Answers with the shape of the cache's tree for a body's `cache_salt` and `model`.
class CacheView {
 public:
  explicit CacheView(TextSession& model) : model_(model) {}

  void answer(Exchange& exchange);

 private:
  TextSession& model_;
  /// Maps that the session's thread has yet to make, which may outlive the server.
  std::shared_ptr<std::atomic<int32_t>> waiting_ = std::make_shared<std::atomic<int32_t>>();
};

}  // namespace reprise::serve
