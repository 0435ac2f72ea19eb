#include "tools/run/line_editor.h"

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <new>

#include <histedit.h>

#include "runtime/support/log.h"

namespace reprise {
namespace {

const char* prompt_of(EditLine*) { return "> "; }

unsigned char take_paste(EditLine* editor, int) {
  constexpr std::wstring_view kEnd = L"\033[201~";
  std::wstring pasted;
  wchar_t before = 0;
  for (wchar_t c = 0; !pasted.ends_with(kEnd) && el_wgetc(editor, &c) == 1;) {
    const bool breaks = c == L'\r' || c == L'\n';
    // The two of a pair are one break. The terminal may have swapped them.
    const bool ends_pair = breaks && before != 0 && before != c;
    before = breaks && !ends_pair ? c : 0;
    if (!ends_pair && c != 0) pasted += breaks ? L'\n' : c;
  }
  if (pasted.ends_with(kEnd)) pasted.resize(pasted.size() - kEnd.size());
  el_winsertstr(editor, pasted.c_str());
  return CC_REFRESH;
}

unsigned char break_line(EditLine* editor, int) {
  el_winsertstr(editor, L"\n");
  return CC_REFRESH;
}

EditLine* new_editor() {
  std::setlocale(LC_CTYPE, "C.UTF-8");
  // A packaged ncurses would look only where it was built.
  ::setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo", /*replace=*/0);
  return el_init("reprise", stdin, stderr, stderr);
}

}  // namespace

LineEditor::LineEditor(std::filesystem::path history_file)
    : history_file_(std::move(history_file)),
      history_(history_init(), history_end),
      editor_(new_editor(), el_end) {
  constexpr int kEntries = 1000;
  if (!history_ || !editor_) throw std::bad_alloc();
  HistEvent event{};
  history(history_.get(), &event, H_SETSIZE, kEntries);
  history(history_.get(), &event, H_SETUNIQUE, 1);
  if (!history_file_.empty()) history(history_.get(), &event, H_LOAD, history_file_.c_str());

  EditLine* editor = editor_.get();
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_SIGNAL, 1);
  el_set(editor, EL_PROMPT, prompt_of);
  el_set(editor, EL_HIST, history, history_.get());
  el_wset(editor, EL_ADDFN, L"take-paste", L"Insert a bracketed paste", take_paste);
  el_wset(editor, EL_ADDFN, L"break-line", L"Start another line", break_line);
  constexpr std::pair<const char*, const char*> kKeys[] = {
      {"\\e[200~", "take-paste"},    {"\\e\\r", "break-line"},
      {"\\e\\n", "break-line"},      {"\\e[3~", "ed-delete-next-char"},
      {"\\e[1~", "ed-move-to-beg"},  {"\\e[4~", "ed-move-to-end"},
      {"\\e[1;5D", "ed-prev-word"},  {"\\e[1;5C", "em-next-word"},
      {"\\e[1;3D", "ed-prev-word"},  {"\\e[1;3C", "em-next-word"},
      {"^W", "ed-delete-prev-word"}, {"^R", "em-inc-search-prev"}};
  for (const auto& [key, action] : kKeys) el_set(editor, EL_BIND, key, action, nullptr);
  el_source(editor, nullptr);
}

LineEditor::~LineEditor() { std::fputs("\033[?2004l", stderr); }

std::optional<std::string> LineEditor::read() {
  // It asks the terminal to bracket pastes. A shell undoes that after Ctrl-Z.
  std::fputs("\033[?2004h", stderr);
  int count = 0;
  const char* line = el_gets(editor_.get(), &count);
  if (line == nullptr) {
    const bool is_interrupted = count < 0 && errno == EINTR;
    std::fputc('\n', stderr);
    return is_interrupted ? std::optional<std::string>("") : std::nullopt;
  }
  std::string entry = line;
  entry.erase(entry.find_last_not_of(" \t\r\n") + 1);
  if (!entry.empty()) remember(entry);
  return entry;
}

void LineEditor::remember(const std::string& entry) {
  HistEvent event{};
  // Another chat may have added to the file.
  if (!history_file_.empty()) {
    history(history_.get(), &event, H_CLEAR);
    history(history_.get(), &event, H_LOAD, history_file_.c_str());
  }
  history(history_.get(), &event, H_ENTER, entry.c_str());
  if (history_file_.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(history_file_.parent_path(), ignored);
  if (history(history_.get(), &event, H_SAVE, history_file_.c_str()) >= 0) return;
  log_warning("the history cannot be saved in " + history_file_.string());
  history_file_.clear();
}

}  // namespace reprise
