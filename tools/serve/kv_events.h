#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "runtime/cache/page_event.h"
#include "runtime/support/json.h"
#include "tools/serve/http/wakeup.h"

namespace reprise::serve {

/// Tells routers which pages are in memory, as vLLM's KV events do: MessagePack over a ZeroMQ
/// publisher. A router that subscribes late is first told of all that is there.
class KvEvents {
 public:
  /// Binds an address such as tcp://127.0.0.1:5557.
  explicit KvEvents(const std::string& address);
  ~KvEvents();

  /// With the port that it took.
  const std::string& address() const { return address_; }
  /// It never waits for a subscriber. Pages under a salt or an adapter are told to nobody.
  void note(const PageEvent& event);

 private:
  struct Page {
    uint64_t hash = 0;
    std::optional<uint64_t> parent;
    /// Empty if it has left.
    std::vector<TokenId> tokens;
  };

  void run(const std::stop_token& stop);
  /// Returns whether anybody has subscribed since the last call.
  bool take_subscriptions();
  /// Returns false for a page that has left, and had not been told of.
  bool mirror(const Page& page);
  /// Adds to the message under way, and sends that if it has grown long.
  void add(const Page& page);
  void send();

  std::unique_ptr<void, int (*)(void*)> context_;
  std::unique_ptr<void, int (*)(void*)> socket_;
  std::string address_;
  Wakeup wakeup_;
  std::mutex mutex_;
  std::vector<Page> news_;

  // Only the thread uses these.
  /// In the order of their arrival, so each stands after its parent.
  std::map<uint64_t, Page> pages_;
  std::unordered_map<uint64_t, uint64_t> arrival_of_;
  uint64_t arrivals_ = 0;
  std::unique_ptr<OrderedJson> events_;
  int32_t pages_in_events_ = 0;
  uint64_t messages_ = 0;

  std::jthread thread_;
};

}  // namespace reprise::serve
