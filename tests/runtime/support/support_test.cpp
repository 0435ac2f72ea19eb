#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "kernels/support/format.h"
#include "runtime/support/files.h"
#include "runtime/support/json.h"
#include "tests/support/refusal.h"
#include "tests/support/scratch_folder.h"

namespace reprise {
namespace {

TEST(Format, GroupsDigits) {
  EXPECT_EQ(grouped(999), "999");
  EXPECT_EQ(grouped(-100), "-100");
  EXPECT_EQ(grouped(-1234567), "-1,234,567");
  EXPECT_EQ(mebibytes((uint64_t{1024} << 20) + 1), "1,025 MiB");
}

TEST(Files, TextLosesItsByteOrderMark) {
  const ScratchFolder folder;
  EXPECT_EQ(read_text_file(folder.write("a", "\xEF\xBB\xBFhello"), 100), "hello");
}

TEST(Files, RefusesWhatCannotBeRead) {
  const ScratchFolder folder;
  EXPECT_REFUSED(read_text_file(folder.path() / "absent", 100), "No such file");
  EXPECT_REFUSED(read_text_file(folder.write("long", "12345"), 4), "larger than the limit");
  EXPECT_REFUSED(read_text_file(folder.write("wide", "\xFF\xFE{"), 100), "UTF-16");
  EXPECT_REFUSED(MappedFile{folder.path()}, "not a regular file");
}

TEST(Files, ReplacingLeavesOneFile) {
  const ScratchFolder folder;
  const auto path = folder.write("a", "old");
  replace_file(path, "new");
  EXPECT_EQ(read_text_file(path, 100), "new");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Json, LimitsNestingButNotBracketsInStrings) {
  const std::string brackets(kMaxJsonDepth + 1, '[');
  EXPECT_REFUSED(parse_json(brackets, "line 3"), "line 3: JSON is nested more than 64");
  EXPECT_EQ(parse_json("\"\\\"" + brackets + "\"", "x"), "\"" + brackets);
}

TEST(Json, NamesTheOriginOfBadSyntax) {
  EXPECT_REFUSED(parse_ordered_json("{\"a\": tru", "config.json"), "config.json: not valid JSON");
}

}  // namespace
}  // namespace reprise
