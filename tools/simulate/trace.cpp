#include "tools/simulate/trace.h"

#include <cerrno>
#include <cstring>
#include <memory>

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <sys/stat.h>

#include "kernels/support/format.h"
#include "runtime/support/log.h"
#include "tools/output.h"

namespace reprise::simulate {
namespace {

// So a hash is four characters of base64, and a shared prefix is the same text in every line.
constexpr size_t kHashBytes = 3;
constexpr size_t kHashCharacters = 4;
constexpr std::string_view kLineStart = R"({"trace_version":)";

uint8_t* bytes_of(std::string& data) { return reinterpret_cast<uint8_t*>(data.data()); }
const uint8_t* bytes_of(std::string_view data) {
  return reinterpret_cast<const uint8_t*>(data.data());
}

std::string base64(std::span<const uint8_t> bytes) {
  std::string encoded(bytes.size() / kHashBytes * kHashCharacters, '\0');
  EVP_EncodeBlock(bytes_of(encoded), bytes.data(), static_cast<int>(bytes.size()));
  return encoded;
}

/// Empty unless `file` is a regular file with something in it.
std::string read_at(const Descriptor& file, off_t offset, size_t count) {
  std::string data(count, '\0');
  data.resize(std::max<ssize_t>(::pread(file.get(), data.data(), count, offset), 0));
  return data;
}

}  // namespace

TraceRecorder::TraceRecorder(std::filesystem::path path, const std::string& secret)
    : path_(std::move(path)),
      secret_(secret),
      file_(::open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600)) {
  struct stat status{};
  if (file_.get() < 0 || ::fstat(file_.get(), &status) != 0)
    fail("cannot record to {}: {}", path_.string(), std::strerror(errno));
  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    // Apart from the writer's, which as a reader would keep a pipe from ever breaking.
    const Descriptor earlier(::open(path_.c_str(), O_RDONLY | O_CLOEXEC));
    if (earlier.get() < 0) fail("cannot read {}: {}", path_.string(), std::strerror(errno));
    if (!kLineStart.starts_with(read_at(earlier, 0, kLineStart.size())))
      fail("cannot record to {}: it holds something other than a trace", path_.string());
    is_mid_line_ = read_at(earlier, status.st_size - 1, 1) != "\n";
  }
  if (!secret_.empty()) return;
  secret_.resize(sizeof(Digest));
  if (RAND_bytes(bytes_of(secret_), sizeof(Digest)) != 1) fail("cannot draw a key for the trace");
}

TraceRecorder::Digest TraceRecorder::digest_of(std::string_view purpose,
                                               std::string_view salt) const {
  std::string message = text("{}:{}", purpose, salt);
  Digest digest{};
  if (HMAC(EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()), bytes_of(message),
           message.size(), digest.data(), nullptr) == nullptr) {
    fail("cannot hash a request for the trace");
  }
  return digest;
}

// With a token to a block, block i of CBC is a keyed hash of tokens 0 to i. So a word has another
// hash after every other prefix.
std::string TraceRecorder::hashes_of(std::string_view salt, std::span<const TokenId> tokens) const {
  constexpr size_t kBlock = 16;
  std::vector<uint8_t> blocks(tokens.size() * kBlock);
  for (size_t i = 0; i < tokens.size(); ++i)
    std::memcpy(&blocks[i * kBlock], &tokens[i], sizeof(TokenId));
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> cipher(EVP_CIPHER_CTX_new(),
                                                                               EVP_CIPHER_CTX_free);
  const std::array<uint8_t, kBlock> start{};
  int written = 0;
  if (!cipher ||
      EVP_EncryptInit_ex(cipher.get(), EVP_aes_256_cbc(), nullptr, digest_of("tokens", salt).data(),
                         start.data()) != 1 ||
      EVP_EncryptUpdate(cipher.get(), blocks.data(), &written, blocks.data(),
                        static_cast<int>(blocks.size())) != 1) {
    fail("cannot hash a request for the trace");
  }
  for (size_t i = 0; i < tokens.size(); ++i)
    std::memmove(&blocks[i * kHashBytes], &blocks[i * kBlock], kHashBytes);
  return base64(std::span(blocks).first(tokens.size() * kHashBytes));
}

void TraceRecorder::record(const Asked& asked, const Generation& answer) {
  const GenerationRequest& request = asked.request;
  std::vector<TokenId> tokens = request.prompt;
  // So that a simulation shares what the cache does.
  apply_image_keys(request.images, 0, tokens);
  const std::string scope = cache_scope(request.cache_salt, request.adapter.get());
  for (const ScoredToken& token : answer.tokens) tokens.push_back(token.chosen.token);
  const std::chrono::duration<double, std::milli> time = asked.time.time_since_epoch();
  OrderedJson line = {
      {"trace_version", kTraceVersion},
      {"timestamp", to_microseconds(time.count())},
      {"input_length", request.prompt.size()},
      {"output_length", answer.tokens.size()},
      {"finish_reason", answer.finish_reason == FinishReason::kStop ? "stop" : "length"},
      {"cached_tokens", answer.hit.position},
      {"prefill_ms", to_microseconds(answer.prefill_ms)}};
  const Digest key_id = digest_of("key", "");
  line["key_id"] = base64(std::span(key_id).first(2 * kHashBytes));
  if (request.sampling.choice > 0) line["choice"] = request.sampling.choice;
  if (!scope.empty()) {
    const Digest salt = digest_of("salt", scope);
    line["cache_salt"] = base64(std::span(salt).first(4 * kHashBytes));
  }
  if (request.prompt_logprobs) line["prompt_logprobs"] = *request.prompt_logprobs;
  if (!request.boundaries.empty()) line["boundaries"] = request.boundaries;
  if (!asked.user_starts.empty()) line["user_starts"] = asked.user_starts;
  line["token_hashes"] = hashes_of(scope, tokens);
  append(as_line(line));
}

void TraceRecorder::append(std::string line) {
  const std::scoped_lock lock(mutex_);
  // What a crash or a full disk left of a line must not spoil the next.
  if (is_mid_line_) line.insert(0, 1, '\n');
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t count = ::write(file_.get(), rest.data(), rest.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) {
      if (!std::exchange(is_failing_, true))
        log_warning(text("requests are missing from {}: {}", path_.string(), std::strerror(errno)));
      return;
    }
    is_mid_line_ = rest[count - 1] != '\n';
    rest.remove_prefix(count);
  }
  is_failing_ = false;
}

std::vector<int32_t> decode_token_hashes(std::string_view encoded, int64_t count) {
  if (encoded.size() != count * kHashCharacters) {
    fail("token_hashes has {} characters; input_length and output_length call for {}",
         grouped(std::ssize(encoded)), grouped(count * kHashCharacters));
  }
  std::vector<uint8_t> bytes(count * kHashBytes);
  if (EVP_DecodeBlock(bytes.data(), bytes_of(encoded), static_cast<int>(encoded.size())) !=
      std::ssize(bytes)) {
    fail("token_hashes is not base64");
  }
  std::vector<int32_t> hashes(count);
  for (int64_t i = 0; i < count; ++i) std::memcpy(&hashes[i], &bytes[i * kHashBytes], kHashBytes);
  return hashes;
}

}  // namespace reprise::simulate
