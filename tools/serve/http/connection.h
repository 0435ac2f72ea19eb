#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tools/serve/http/wakeup.h"

namespace reprise::serve {

struct ConnectionLimits {
  uint64_t body_bytes;
  /// For the next request to begin, for it to arrive whole, and for each write.
  std::chrono::seconds idle;
};

struct RequestHead {
  std::string method;
  /// Without the query.
  std::string path;
  /// From `Authorization: Bearer` and from `x-api-key`.
  std::string bearer;
  std::string api_key;
};

/// One client's HTTP/1.1 requests, in turn and on one thread. Every method may throw Disconnected,
/// and those that read a StatusError.
class Connection {
 public:
  /// Once `closing` is raised no further request is awaited.
  Connection(Descriptor socket, const ConnectionLimits& limits, const Wakeup& closing);
  ~Connection();

  /// Gives nothing if the connection should end.
  std::optional<RequestHead> read_head();
  std::string read_body();

  /// If the request was not read whole, this is the connection's last answer.
  void respond(int status, std::string_view type, std::string_view body);
  void begin_events();
  void send_events(std::string_view events);
  void end_events();
  bool is_streaming() const { return is_streaming_; }
  void close_after_answer() { stays_open_ = false; }

  using Clock = std::chrono::steady_clock;
  /// Watches the client until `wakeup` is raised, or until the deadline.
  void await(const Wakeup& wakeup, Clock::time_point deadline);

 private:
  struct Parser;

  void parse(bool (Parser::*is_done)() const);
  /// Returns false at the deadline.
  bool receive();
  void write(std::string_view bytes);
  std::string head_of(int status, std::string_view type);
  void linger();

  Descriptor socket_;
  const ConnectionLimits& limits_;
  const Wakeup& closing_;
  std::unique_ptr<Parser> parser_;
  std::string received_;
  Clock::time_point deadline_;
  bool stays_open_ = true;
  bool is_streaming_ = false;
  bool is_closing_ = false;
};

}  // namespace reprise::serve
