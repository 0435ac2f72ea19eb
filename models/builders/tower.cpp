#include "models/builders/tower.h"

#include "kernels/patches/patch_grid.h"
#include "kernels/support/format.h"
#include "kernels/support/pinned_math.h"
#include "models/builders/decoder.h"
#include "models/gguf/mmproj.h"

namespace reprise {
namespace {

class TowerBuilder {
 public:
  using Value = mlir::Value;

  TowerBuilder(const TowerSettings& settings, ModelBuilder& builder)
      : settings_(settings), builder_(builder) {}

  void build() {
    context_ = builder_.begin("tower", 1).getContext();
    const int32_t side = settings_.position_side;
    const Value positions =
        vector("pos_embed.weight", {side * side, settings_.width}, {-0.5F, 0.5F});
    Value x = builder_.like_first<ir::AddPositionsOp>(embed_patches(), positions, side);
    for (int32_t index = 0; index < settings_.blocks; ++index) {
      const std::string prefix = text("blocks.{}.", index);
      x = builder_.like_first<ir::AddOp>(x, attention(prefix + "attn.", norm(prefix + "norm1", x)));
      const Value normed = norm(prefix + "norm2", x);
      x = builder_.like_first<ir::AddOp>(x, mlp(prefix + "mlp.", normed, settings_.intermediate,
                                                settings_.width, /*is_exact=*/false));
    }
    const int32_t merged_width = kMergedPatches * settings_.width;
    const Value merged = builder_.make<ir::MergePatchesOp>(
        bf16_rows(merged_width).with(ir::RowSet::kRead), norm("merger.norm", x));
    const Value embeddings =
        mlp("merger.", merged, merged_width, settings_.output_width, /*is_exact=*/true);
    builder_.make<ir::ReturnOp>(mlir::ValueRange(embeddings));
  }

 private:
  static constexpr const char* kRoot = "model.visual.";

  // An image is a film of equal frames. An mmproj file has a weight for each of its two.
  Value embed_patches() {
    const bool has_frames_apart = builder_.has_tensor(kSecondFrameWeight);
    const int32_t frames = has_frames_apart ? 1 : settings_.frames;
    const int32_t side = settings_.patch_side;
    const int32_t columns = kColours * frames * side * side;
    const Value patches = builder_.make<ir::PatchesOp>(
        bf16_rows(columns), side, frames, llvm::ArrayRef(settings_.means),
        llvm::ArrayRef(settings_.deviations), settings_.least_pixels, settings_.most_pixels);
    std::vector<int64_t> shape = {settings_.width, kColours, side, side};
    if (!has_frames_apart) shape.insert(shape.begin() + 2, frames);
    const auto matrix = [&](const std::string& name) {
      return builder_.matrix(builder_.tensor(name, shape, for_product(columns)));
    };
    const Value weight = matrix(text("{}patch_embed.proj.weight", kRoot));
    const Value x = builder_.linear(patches, weight, bias("patch_embed.proj", settings_.width),
                                    ir::Encoding::kF32);
    if (!has_frames_apart) return x;
    return builder_.like_first<ir::AddOp>(x, builder_.linear(patches, matrix(kSecondFrameWeight)));
  }

  Value attention(const std::string& prefix, Value x) {
    const int32_t head_size = settings_.width / settings_.heads;
    std::vector<float> frequencies(head_size / 4);
    for (int32_t i = 0; i < std::ssize(frequencies); ++i)
      frequencies[i] = static_cast<float>(pinned::pow(settings_.rope_theta, -4.0 * i / head_size));
    const Value qkv = builder_.like_first<ir::PatchRopeOp>(
        project(prefix + "qkv", x, 3 * settings_.width), llvm::ArrayRef(frequencies));
    return project(prefix + "proj",
                   builder_.make<ir::PatchAttentionOp>(x.getType(), qkv, head_size),
                   settings_.width);
  }

  Value mlp(const std::string& prefix, Value x, int32_t inner, int32_t outputs, bool is_exact) {
    const Value hidden = project(prefix + "linear_fc1", x, inner);
    return project(prefix + "linear_fc2", builder_.like_first<ir::GeluOp>(hidden, is_exact ? 1 : 0),
                   outputs);
  }

  Value norm(const std::string& name, Value x) {
    constexpr float kEpsilon = 1e-6F;
    const Value weight = vector(name + ".weight", {settings_.width}, {0.75F, 1.25F});
    return builder_.make<ir::LayerNormOp>(bf16_rows(settings_.width), x, weight,
                                          bias(name, settings_.width), kEpsilon);
  }

  Value project(const std::string& name, Value x, int32_t outputs) {
    const int32_t columns = ModelBuilder::width_of(x);
    const Value weight = builder_.matrix(
        builder_.tensor(kRoot + name + ".weight", {outputs, columns}, for_product(columns)));
    return builder_.linear(x, weight, bias(name, outputs));
  }

  Value bias(const std::string& name, int32_t size) {
    return vector(name + ".bias", {size}, {-0.1F, 0.1F});
  }

  Value vector(const std::string& name, const std::vector<int64_t>& shape, RandomRange random) {
    return builder_.vector(builder_.tensor(kRoot + name, shape, random));
  }

  ir::RowsType bf16_rows(int32_t width) const {
    return ir::RowsType::get(context_, ir::RowSet::kStep, width, ir::Encoding::kBf16);
  }

  const TowerSettings& settings_;
  ModelBuilder& builder_;
  mlir::MLIRContext* context_ = nullptr;
};

}  // namespace

void build_tower(const TowerFiles& files, ModelBuilder& builder) {
  TowerBuilder(files.settings, builder).build();
}

}  // namespace reprise
