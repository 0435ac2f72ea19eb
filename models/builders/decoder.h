#pragma once

// What the architectures share: a stack of pre-norm layers, each a mixer and then a gated MLP
// or a mixture of them.

#include <functional>

#include "models/builders/experts.h"
#include "models/builders/indexer.h"
#include "models/builders/ngrams.h"
#include "runtime/support/fault_list.h"

namespace reprise {

struct Config {
  /// The sizes: `text_config` where there is one.
  JsonFields text;
  JsonFields top;
  /// What is wrong with the config so far. `Decoder::build` refuses all of it at once.
  FaultList& faults;

  void note(const JsonFields& fields, std::string_view name, std::string_view reason) const {
    faults.note([&] { fields.refuse(name, reason); });
  }
  /// Notes `reason` unless the flag `name` of `text` is absent or `supported`.
  void expect_flag(std::string_view name, bool supported, std::string_view reason) const;
};

/// How an architecture departs from Llama.
struct DecoderStyle {
  /// Added to the weights of the norms.
  float norm_offset = 0;
  bool has_head_norms = false;
  /// `q_proj` gives each head's query and then its output gate.
  bool has_output_gate = false;
  bool has_qkv_bias = false;
  bool has_output_bias = false;
  /// The default of `head_dim`; without one it is hidden_size / num_attention_heads.
  std::optional<int32_t> head_size;
  /// See `read_rope`.
  std::optional<double> rotated_share;
  std::optional<ExpertStyle> experts;
  /// As Qwen4: several residual streams, sparse attention and n-gram embeddings.
  bool has_streams = false;

  // Granite multiplies these by numbers of its config.
  float embedding_factor = 1;
  /// Of what each mixer and each MLP adds.
  float residual_factor = 1;
  float logit_factor = 1;
  /// Of attention's scores. By default it is 1 / sqrt(head_dim).
  std::optional<float> score_factor;
};

class Decoder {
 public:
  using Value = mlir::Value;
  /// Takes a layer's index, the start of its tensors' names, and its normed input.
  using Mixer = std::function<Value(int32_t, const std::string&, Value)>;

  /// Notes the config's faults, and takes 0 for each size that has one.
  Decoder(const Config& config, const DecoderStyle& style, ModelBuilder& builder);

  int32_t layers() const { return layers_; }
  float epsilon() const { return epsilon_; }

  /// With `has_mtp`, also the multi-token-prediction layer, as the model's drafter.
  void build(const Mixer& mixer, bool has_mtp = false);
  Value attention(const std::string& prefix, Value x, bool is_drafter = false);
  /// A `torch.nn.Linear` of that name.
  Value project(const std::string& name, Value x, int32_t outputs, bool has_bias = false);
  Value project_to_fp32(const std::string& name, Value x, int32_t outputs);
  Value norm_weight(const std::string& name, int32_t size, float offset);

 private:
  /// Picks rows of a projection's weight and bias.
  using Part = std::function<Value(Value)>;

  struct Projections {
    Value q, gate, k, v;
  };

  Projections project_heads(const std::string& prefix, Value x);
  Value embedding_table();
  /// Adds a layer's mixer and its MLP to the residual stream.
  Value layer(const std::string& prefix, Value x, bool has_experts,
              const std::function<Value(Value)>& mix);
  // These are in mtp.cpp.
  Value mtp_input(Value embedding, Value previous_hidden);
  void append_for_mtp(Value embedding, Value hidden);
  void append_keys_for_mtp(Value x);
  void build_mtp(Value tokens);
  // These are in stream_decoder.cpp.
  void read_streams();
  void build_with_streams(const Mixer& mixer, bool has_mtp);
  void layer(const std::string& prefix, Streams& streams, const std::function<Value(Value)>& mix);
  Streams mtp_streams(Value embedding, Value previous);
  void append_for_stream_mtp(Value embedding, Value values);
  void build_stream_mtp(Value tokens);

  std::function<Value(const Part&)> projection(const std::string& name, Value x, int32_t outputs,
                                               bool has_bias);
  Value norm(const std::string& name, Value x);
  Value mlp(const std::string& prefix, Value x, int32_t width);
  Value mixture(const std::string& prefix, Value x);
  bool has_experts(int32_t layer) const { return experts_ && experts_->is_in_layer(layer); }
  Value head_matrix(Value table);

  const Config& config_;
  DecoderStyle style_;
  ModelBuilder& builder_;
  /// What the names of the text model's tensors start with.
  std::string root_;
  int32_t vocabulary_ = 0;
  int32_t hidden_ = 0;
  int32_t intermediate_ = 0;
  int32_t layers_ = 0;
  int32_t query_heads_ = 0;
  int32_t kv_heads_ = 0;
  int32_t head_size_ = 0;
  float epsilon_ = 0;
  Rope rope_;
  std::optional<Experts> experts_;
  Streams::Shape streams_;
  std::optional<Indexer> indexer_;
  std::optional<Ngrams> ngrams_;
};

/// Keeps the size of what passes through a product.
RandomRange for_product(int32_t columns);
/// Reads a multiple of 8.
int32_t read_width(const JsonFields& config, const char* name, int64_t most);
/// Reads a number of heads that must be a multiple of `unit`, which the field `unit_name` gave.
int32_t read_heads(const JsonFields& config, const char* name, int32_t unit = 1,
                   const char* unit_name = "");
/// Empty if the field is absent.
std::set<int64_t> read_layer_list(const JsonFields& config, const char* name);
/// Refuses an activation other than SiLU.
void expect_silu(const JsonFields& config, const char* name);

void build_granitemoe(const Config& config, ModelBuilder& builder);
void build_llama(const Config& config, ModelBuilder& builder);
void build_qwen2(const Config& config, ModelBuilder& builder);
void build_qwen3(const Config& config, ModelBuilder& builder);
void build_qwen3_moe(const Config& config, ModelBuilder& builder);
void build_qwen3_next(const Config& config, ModelBuilder& builder);
void build_qwen3_5(const Config& config, ModelBuilder& builder);
void build_qwen3_5_moe(const Config& config, ModelBuilder& builder);
void build_qwen4(const Config& config, ModelBuilder& builder);

}  // namespace reprise
