#include <random>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "models/text/answer/answer_parser.h"
#include "models/text/template/chat_template.h"

namespace reprise {
namespace {

AnswerForm form_of(CallFormat calls, Thinking thinking = Thinking::kOff) {
  static const auto kTypes =
      std::make_shared<const ArgumentTypes>(argument_types_of(parse_ordered_json(R"([
      {"function": {"name": "f", "parameters": {"$defs": {"N": {"type": "integer"}, "L": {"$ref": "#/$defs/L"}},
       "properties": {"s": {"type": "string"}, "n": {"type": "number"}, "b": {"type": "boolean"},
         "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "either": {"type": ["string", "integer"]},
         "ref": {"$ref": "#/$defs/N"}, "loop": {"$ref": "#/$defs/L"}, "word": {"enum": ["1", "2"]}}}}}])",
                                                                                 "")));
  return {thinking, calls, kTypes};
}

/// Each part as a letter for its kind, and its text in brackets.
std::string parse_pieces(const AnswerForm& form, const std::vector<std::string>& pieces,
                         bool is_cut_off) {
  AnswerParser parser(form);
  Deltas joined;
  for (size_t i = 0; i <= pieces.size(); ++i) {
    Deltas deltas;
    if (i < pieces.size()) {
      parser.push(pieces[i], deltas);
    } else {
      parser.finish(is_cut_off, deltas);
    }
    for (const auto& [kind, text] : deltas) add_delta(joined, kind, text);
  }
  std::string shown;
  for (const auto& [kind, text] : joined)
    shown += "RTCA"[static_cast<size_t>(kind)] + ("[" + text + "]");
  return shown;
}

/// Also checks that it makes no difference to arrive byte by byte.
std::string parse(const AnswerForm& form, const std::string& answer, bool is_cut_off = false) {
  std::vector<std::string> bytes;
  for (const char byte : answer) bytes.emplace_back(1, byte);
  const std::string whole = parse_pieces(form, {answer}, is_cut_off);
  EXPECT_EQ(parse_pieces(form, bytes, is_cut_off), whole) << answer;
  return whole;
}

std::string tagged(const std::string& key, const std::string& value) {
  return "<tool_call>\n<function=f>\n<parameter=" + key + ">\n" + value +
         "\n</parameter>\n</function>\n</tool_call>";
}

TEST(Answer, PartsReasoningFromText) {
  const AnswerForm allowed = form_of(CallFormat::kNone, Thinking::kAllowed);
  EXPECT_EQ(parse(allowed, "<think>\na <\n\nb\n</think>\n\nc </think> "),
            "R[a <\n\nb]T[c </think> ]");
  EXPECT_EQ(parse(allowed, " <thin"), "T[ <thin]");
  EXPECT_EQ(parse(form_of(CallFormat::kNone, Thinking::kOpen), "a </thi", true), "R[a </thi]");
  EXPECT_EQ(parse(form_of(CallFormat::kNone), "<think>" + tagged("s", "")),
            "T[<think>" + tagged("s", "") + "]");
}

TEST(Answer, TypesValuesByTheirSchema) {
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {"s", "007", R"("007")"},
      {"s", "\n a\"\\\n", R"("\n a\"\\\n")"},
      {"s", "", R"("")"},
      {"s", "a </parameter> b", R"("a </parameter> b")"},
      {"s", "</tool_call>", R"("</tool_call>")"},
      {"n", " 1.50 ", "1.50"},
      {"n", "many", R"("many")"},
      {"n", "1e999", R"("1e999")"},
      {"b", "True", "true"},
      {"b", "false", "false"},
      {"maybe", "None", "null"},
      {"maybe", "5", R"("5")"},
      {"either", "5", "5"},
      {"either", "5.5", R"("5.5")"},
      {"ref", "5", "5"},
      {"loop", "[1]", "[1]"},
      {"word", "1", R"("1")"},
      {"unknown", R"({"z": 1, "a": 2})", R"({"z": 1, "a": 2})"},
      {"unknown", R"("a")", R"("\"a\"")"}};
  for (const auto& [key, written, json] : cases) {
    EXPECT_EQ(parse(form_of(CallFormat::kTags), tagged(key, written)),
              std::string("C[f]A[{\"") + key + "\": " + json + "}]");
  }
}

TEST(Answer, ACallInReasoningCountsOnlyAtTheEnd) {
  const AnswerForm form = form_of(CallFormat::kTags, Thinking::kOpen);
  const std::string call = tagged("n", "1");
  const std::string parsed = R"(C[f]A[{"n": 1}])";
  EXPECT_EQ(parse(form, "say " + call + "\n</think>\n\nno"), "R[say " + call + "]T[no]");
  EXPECT_EQ(parse(form, call + " or not"), "R[" + call + " or not]");
  EXPECT_EQ(parse(form, "a <tool_call><function=g> b\n" + call + "\n" + call + "\n"),
            "R[a <tool_call><function=g> b]" + parsed + parsed);
  EXPECT_EQ(parse(form, "<tool_call>\n<function=f>\n"), "R[<tool_call>\n<function=f>]");
}

TEST(Answer, UnfinishedAndSloppyCalls) {
  const AnswerForm form = form_of(CallFormat::kTags);
  const std::string start = "<tool_call>\n<function=f>\n<parameter=s>\nab";
  EXPECT_EQ(parse(form, "a\n<tool_call>\n<function=", true), "T[a]");
  EXPECT_EQ(parse(form, start, true), R"(C[f]A[{"s": "ab])");
  for (const char* end :
       {"", "\n</parameter>\n", "\n</function>\n</tool_call>", "</parameter></tool_call>"})
    EXPECT_EQ(parse(form, start + end), R"(C[f]A[{"s": "ab"}])");
  EXPECT_EQ(parse(form, "use <tool_call> <function=\n"), "T[use <tool_call> <function=\n]");
}

TEST(Answer, JsonCalls) {
  const AnswerForm form = form_of(CallFormat::kJson, Thinking::kAllowed);
  const std::string arguments = R"({"z":[1.50, {}], "a": "}\"</tool_call>"})";
  const std::string call =
      "<tool_call>\n{\"name\": \"f\", \"arguments\": " + arguments + "}\n</tool_call>";
  const std::string parsed = "C[f]A[" + arguments + "]";
  EXPECT_EQ(parse(form, "So:\n" + call + "\n" + call + "\nDone"),
            "T[So:]" + parsed + parsed + "T[Done]");
  EXPECT_EQ(parse(form, "<think>a\n" + call), "R[a]" + parsed);
  EXPECT_EQ(parse(form, R"(<tool_call>{"arguments": {"z": 1, "a": 2}, "name": "f"}</tool_call>)"),
            R"(C[f]A[{"z":1,"a":2}])");
  EXPECT_EQ(parse(form, R"(<tool_call>{"name": "f"}</tool_call>)"), "C[f]A[{}]");
  EXPECT_EQ(parse(form, "<tool_call>{oops</tool_call>"), "T[<tool_call>{oops</tool_call>]");
}

TEST(Answer, PassesAStringOnBeforeItEnds) {
  for (const CallFormat format : {CallFormat::kTags, CallFormat::kJson}) {
    AnswerParser parser(form_of(format));
    Deltas deltas;
    parser.push(call_opening(format, "f") +
                    (format == CallFormat::kTags ? "<parameter=s>\nab" : R"( {"s": "ab)"),
                deltas);
    EXPECT_EQ(deltas,
              (Deltas{{Delta::Kind::kCall, "f"}, {Delta::Kind::kArguments, R"({"s": "ab)"}}));
  }
}

TEST(Answer, StopStringsActOnTextAlone) {
  AnswerForm form = form_of(CallFormat::kTags, Thinking::kOpen);
  form.stops = {"aab", "\n\n"};
  EXPECT_EQ(parse(form, "aab</think>\n\nxaaab y"), "R[aab]T[xa]");
  EXPECT_EQ(parse(form, "</think>xaa\n\n" + tagged("s", "aab") + "aa"),
            R"(T[xaa]C[f]A[{"s": "aab"}]T[aa])");
}

TEST(Answer, AnySoupOfTagsGivesOneResultAndWholeArguments) {
  const std::vector<std::string> words = {"<tool_call>",
                                          "<tool_call>\n<function=f>",
                                          "</tool_call>",
                                          "<parameter=s>",
                                          "<parameter=n>",
                                          "</parameter>",
                                          "</function>",
                                          "<think>",
                                          "</think>",
                                          "\n",
                                          " ",
                                          "<",
                                          "1",
                                          "\"",
                                          "\\",
                                          "{",
                                          "}",
                                          R"(<tool_call>{"name": "f", "arguments": {)"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat
  int32_t calls = 0;
  for (int32_t round = 0; round < 3000; ++round) {
    std::string answer;
    for (size_t i = random() % 16; i > 0; --i) answer += words[random() % words.size()];
    const AnswerForm form = form_of(round % 2 == 0 ? CallFormat::kTags : CallFormat::kJson,
                                    static_cast<Thinking>(round % 3));
    const std::string shown = parse(form, answer);
    for (size_t at = 0; round % 2 == 0 && (at = shown.find("A[", at)) != std::string::npos;
         ++calls) {
      at += 2;
      ASSERT_TRUE(Json::accept(shown.substr(at, shown.find(']', at) - at))) << answer;
    }
  }
  EXPECT_GT(calls, 200);
}

TEST(Answer, TheTemplateShowsTheFormatOfCalls) {
  const auto format_of = [](const std::string& call) {
    return call_format_of(ChatTemplate::from_source(
        "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}" + call +
            "{% endfor %}{% endfor %}",
        "test"));
  };
  EXPECT_EQ(format_of("<tool_call>\n<function={{ c.function.name }}>"), CallFormat::kTags);
  EXPECT_EQ(format_of("<tool_call>\n{{ c.function | tojson }}"), CallFormat::kJson);
  EXPECT_EQ(format_of("{{ c.function | tojson }}"), CallFormat::kNone);
}

}  // namespace
}  // namespace reprise
