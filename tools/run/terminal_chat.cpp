#include "tools/run/terminal_chat.h"

#include <cstdio>
#include <cstdlib>

#include <wordexp.h>

#include "kernels/support/format.h"
#include "tools/output.h"
#include "tools/run/line_editor.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;

constexpr const char* kChatHelp = R"(/clear           Start a new conversation
/retry           Answer the last message again
/think [on|off]  Turn thinking on or off
/image FILE      Send a picture with the next message
/exit            Leave, as Ctrl-D does
//text           Send a message that starts with a slash
Ctrl-C stops an answer. Alt-Enter starts another line. Up and Ctrl-R find earlier messages.)";

// A signal's handler can reach nothing else.
volatile std::sig_atomic_t is_interrupted = 0;

fs::path history_file() {
  if (const char* own = std::getenv("REPRISE_HISTORY")) return own;
  if (const char* state = std::getenv("XDG_STATE_HOME"); state != nullptr && *state != '\0')
    return fs::path(state) / "reprise/history";
  const char* home = std::getenv("HOME");
  return home != nullptr ? fs::path(home) / ".local/state/reprise/history" : fs::path();
}

/// A file that is dropped on a terminal comes quoted as for a shell.
fs::path typed_path(const std::string& typed) {
  std::error_code ignored;
  wordexp_t words{};
  if (fs::exists(typed, ignored) || ::wordexp(typed.c_str(), &words, WRDE_NOCMD) != 0) return typed;
  fs::path path = words.we_wordc == 1 ? words.we_wordv[0] : typed;
  ::wordfree(&words);
  return path;
}

void tell(const std::string& notice) { std::fputs((notice + '\n').c_str(), stderr); }

class TerminalChat {
 public:
  TerminalChat(Chat& chat, bool reads_images) : chat_(chat), reads_images_(reads_images) {}

  /// Returns false once the user leaves.
  bool take(std::string entry) {
    const size_t end = std::min(entry.find_first_of(" \t"), entry.size());
    // A pasted path or comment is no command.
    const bool is_command = entry.starts_with('/') && entry.find('\n') == std::string::npos &&
                            entry.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) >= end;
    if (is_command) {
      return obey(entry.substr(0, end),
                  entry.substr(std::min(entry.find_first_not_of(" \t", end), entry.size())));
    }
    if (entry.starts_with("//") && entry.size() > 2 && std::islower(entry[2] & 0x7F) != 0)
      entry.erase(0, 1);
    OrderedJson parts = std::exchange(images_, OrderedJson::array());
    parts.push_back(std::move(entry));
    chat_.say(std::move(parts));
    return true;
  }

 private:
  bool obey(const std::string& command, const std::string& argument) {
    if (command == "/exit" || command == "/quit" || command == "/bye") return false;
    if (command == "/help" || command == "/?") {
      tell(kChatHelp);
    } else if (command == "/clear") {
      chat_.clear();
      images_.clear();
      tell("The conversation is cleared.");
    } else if (command == "/retry") {
      if (!chat_.retry()) tell("There is no message to answer again.");
    } else if (command == "/think") {
      if (!argument.empty() && argument != "on" && argument != "off")
        throw Chat::Refusal("/think takes on or off");
      chat_.thinks = argument.empty() ? !chat_.thinks.value_or(true) : argument == "on";
      tell(chat_.thinks == true ? "Thinking is on." : "Thinking is off.");
    } else if (command == "/image") {
      attach(argument);
    } else {
      throw Chat::Refusal(text("there is no command {}; /help lists them", printable(command)));
    }
    return true;
  }

  void attach(const std::string& typed) {
    if (!reads_images_) throw Chat::Refusal("this model reads no images");
    if (typed.empty()) throw Chat::Refusal("/image takes a PNG, JPEG or WebP file");
    try {
      images_.push_back(image_part(typed_path(typed)));
    } catch (const Error& error) {
      throw Chat::Refusal(error.what());
    }
    tell("The picture goes with your next message.");
  }

  Chat& chat_;
  bool reads_images_;
  OrderedJson images_ = OrderedJson::array();
};

}  // namespace

void chat_in_terminal(Chat& chat, bool reads_images) {
  // While it waits for a key, libedit replaces this by a handler that ends the wait.
  std::signal(SIGINT, [](int) { is_interrupted = 1; });
  chat.stop = &is_interrupted;
  LineEditor editor(history_file());
  TerminalChat terminal(chat, reads_images);
  tell("Ctrl-C stops an answer, Ctrl-D leaves, and /help lists the commands.");
  while (std::optional<std::string> entry = editor.read()) {
    is_interrupted = 0;
    try {
      if (!entry->empty() && !terminal.take(std::move(*entry))) return;
    } catch (const Chat::Refusal& error) {
      print_error(with_flags(error.what()));
      if (error.code() == ErrorCode::kContextExceeded) tell("/clear starts a new conversation.");
    }
  }
}

}  // namespace reprise
