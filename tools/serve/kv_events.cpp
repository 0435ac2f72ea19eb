#include "tools/serve/kv_events.h"

#include <array>
#include <chrono>

#include <boost/endian/conversion.hpp>
#include <nlohmann/json.hpp>
#include <zmq.h>

#include "kernels/step/blocks.h"
#include "kernels/support/format.h"

namespace reprise::serve {

KvEvents::KvEvents(const std::string& address)
    : context_(zmq_ctx_new(), zmq_ctx_term),
      socket_(zmq_socket(context_.get(), ZMQ_XPUB), zmq_close),
      events_(std::make_unique<OrderedJson>(OrderedJson::array())) {
  const auto set = [&](int option, auto value) {
    zmq_setsockopt(socket_.get(), option, &value, sizeof(value));
  };
  set(ZMQ_XPUB_VERBOSE, 1);
  set(ZMQ_LINGER, 0);
  set(ZMQ_SNDHWM, 10'000);
  // A subscriber has nothing to say but its topic.
  set(ZMQ_MAXMSGSIZE, int64_t{4096});
  std::array<char, 256> bound{};
  size_t length = bound.size();
  if (zmq_bind(socket_.get(), address.c_str()) != 0 ||
      zmq_getsockopt(socket_.get(), ZMQ_LAST_ENDPOINT, bound.data(), &length) != 0)
    fail("cannot publish --kv-events at {}: {}", printable(address), zmq_strerror(zmq_errno()));
  address_ = bound.data();
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

KvEvents::~KvEvents() {
  thread_.request_stop();
  wakeup_.raise();
}

void KvEvents::note(const PageEvent& event) {
  if (!event.salt.empty()) return;
  Page page{event.hash, event.parent, {event.tokens.begin(), event.tokens.end()}};
  for (TokenId& token : page.tokens) token = as_routed(token);
  const std::scoped_lock lock(mutex_);
  if (news_.empty()) wakeup_.raise();
  news_.push_back(std::move(page));
}

void KvEvents::run(const std::stop_token& stop) {
  std::array<zmq_pollitem_t, 2> awaited{
      {{socket_.get(), 0, ZMQ_POLLIN}, {nullptr, wakeup_.descriptor(), ZMQ_POLLIN}}};
  while (!stop.stop_requested()) {
    zmq_poll(awaited.data(), awaited.size(), -1);
    wakeup_.clear();
    std::unique_lock lock(mutex_);
    const std::vector<Page> news = std::exchange(news_, {});
    lock.unlock();
    if (take_subscriptions()) {
      events_->push_back({{"type", "AllBlocksCleared"}});
      for (const auto& [arrival, page] : pages_) add(page);
    }
    for (const Page& page : news) {
      if (mirror(page)) add(page);
    }
    send();
  }
}

bool KvEvents::take_subscriptions() {
  bool has_any = false;
  for (char subscribes = 0; zmq_recv(socket_.get(), &subscribes, 1, ZMQ_DONTWAIT) >= 0;)
    has_any |= subscribes == 1;
  return has_any;
}

bool KvEvents::mirror(const Page& page) {
  if (page.tokens.empty()) {
    const auto known = arrival_of_.extract(page.hash);
    return !known.empty() && pages_.erase(known.mapped()) > 0;
  }
  if (arrival_of_.try_emplace(page.hash, ++arrivals_).second) pages_[arrivals_] = page;
  return true;
}

// A block of the device or of RAM counts as the GPU's, since either serves within a step or two.
void KvEvents::add(const Page& page) {
  constexpr int32_t kMostInMessage = 256;
  const bool has_left = page.tokens.empty();
  const char* type = has_left ? "BlockRemoved" : "BlockStored";
  const bool goes_on =
      !events_->empty() && events_->back()["type"] == type &&
      (has_left || events_->back()["block_hashes"].back().get<uint64_t>() == page.parent);
  if (!goes_on) events_->push_back({{"type", type}, {"medium", "GPU"}});
  OrderedJson& event = events_->back();
  if (!goes_on && !has_left) {
    event.update({{"parent_block_hash", page.parent ? OrderedJson(*page.parent) : OrderedJson()},
                  {"block_size", kPageRows},
                  {"lora_id", nullptr},
                  {"lora_name", nullptr}});
  }
  event["block_hashes"].push_back(page.hash);
  for (const TokenId token : page.tokens) event["token_ids"].push_back(token);
  if (++pages_in_events_ == kMostInMessage) send();
}

// The frames are an empty topic, a counter, and the time with the events and a rank.
void KvEvents::send() {
  if (events_->empty()) return;
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::vector<uint8_t> body = OrderedJson::to_msgpack(
      OrderedJson::array({now.count(), std::exchange(*events_, OrderedJson::array()), 0}));
  pages_in_events_ = 0;
  const uint64_t counter = boost::endian::native_to_big(messages_++);
  zmq_send(socket_.get(), "", 0, ZMQ_SNDMORE);
  zmq_send(socket_.get(), &counter, sizeof(counter), ZMQ_SNDMORE);
  zmq_send(socket_.get(), body.data(), body.size(), 0);
}

}  // namespace reprise::serve
