// Places values by liveness, the largest first, each at the lowest offset that is free for all of
// its life. The program's verifier checks the result without sharing any of this code.

#include "compiler/arena.h"
#include "compiler/passes/rewriting.h"

namespace reprise {
namespace {

/// The memory of a value, of its views, and of the results that replace it in place.
struct Allocation {
  bool is_in_head;
  int64_t bytes;
  /// The operations that write it first and read it last.
  int64_t first;
  int64_t last;
  int64_t offset = -1;
};

/// The operand whose memory a result may take, if its kernel allows that.
mlir::Value replaceable_by(mlir::OpResult result) {
  mlir::Operation* op = result.getOwner();
  if (auto adapt = mlir::dyn_cast<ir::AdaptOp>(op)) return adapt.getProduct();
  // The norms take the residual first, and give its sum second.
  const bool replaces_first = mlir::isa<ir::AddNormOp, ir::StreamNormOp>(op)
                                  ? result.getResultNumber() == 1
                                  : mlir::isa<ir::GeluOp, ir::PatchRopeOp>(op);
  return replaces_first ? op->getOperand(0) : mlir::Value();
}

class Planner {
 public:
  explicit Planner(ir::ModelOp model) : model_(model) {
    for (mlir::Operation& op : *model.getBody()) times_.try_emplace(&op, times_.size());
    for (mlir::Operation& op : *model.getBody()) {
      if (mlir::isa<ir::ColumnsOp, ir::InputOp>(op)) continue;
      for (const mlir::OpResult result : op.getResults()) {
        if (mlir::isa<ir::RowsType>(result.getType())) allocate(result);
      }
    }
  }

  void place_all() {
    llvm::SmallVector<Allocation*> order(llvm::make_pointer_range(allocations_));
    llvm::stable_sort(order,
                      [](const Allocation* a, const Allocation* b) { return a->bytes > b->bytes; });
    std::array<int64_t, 2> row_bytes = {0, 0};
    for (Allocation* allocation : order) {
      allocation->offset = lowest_free(*allocation);
      int64_t& size = row_bytes[allocation->is_in_head ? 1 : 0];
      size = std::max(size, allocation->offset + allocation->bytes);
    }
    model_.setTrunkRowBytes(row_bytes[0]);
    model_.setHeadRowBytes(row_bytes[1]);
    for (mlir::Operation& op : *model_.getBody()) annotate(op);
  }

 private:
  // The head runs after the whole trunk, once for each slice, so what it selects lives to the end.
  int64_t last_read(mlir::Value value) const {
    int64_t last = 0;
    for (mlir::Operation* user : value.getUsers()) {
      if (mlir::isa<ir::SelectOp, ir::MergePatchesOp>(user)) return INT64_MAX;
      const bool is_view = mlir::isa<ir::ColumnsOp>(user);
      last = std::max(last, is_view ? last_read(user->getResult(0)) : times_.at(user));
    }
    return last;
  }

  void allocate(mlir::OpResult value) {
    const int64_t now = times_.at(value.getOwner());
    const int64_t last = std::max(now, last_read(value));
    if (const mlir::Value old = replaceable_by(value); old && old.getType() == value.getType()) {
      const auto place = places_.find(old);
      if (place != places_.end() && allocations_[place->second].last == now) {
        allocations_[place->second].last = last;
        places_.try_emplace(value, size_t{place->second});
        return;
      }
    }
    const auto type = mlir::cast<ir::RowsType>(value.getType());
    places_.try_emplace(value, allocations_.size());
    allocations_.push_back({type.isRead(), pitch_of(type), now, last});
  }

  int64_t lowest_free(const Allocation& wanted) const {
    llvm::SmallVector<std::pair<int64_t, int64_t>> taken;
    for (const Allocation& other : allocations_) {
      if (other.offset >= 0 && other.is_in_head == wanted.is_in_head &&
          other.first <= wanted.last && wanted.first <= other.last) {
        taken.emplace_back(other.offset, other.offset + other.bytes);
      }
    }
    llvm::sort(taken);
    int64_t offset = 0;
    for (const auto& [start, end] : taken) {
      if (offset + wanted.bytes <= start) break;
      offset = std::max(offset, end);
    }
    return offset;
  }

  void annotate(mlir::Operation& op) const {
    llvm::SmallVector<int64_t> offsets;
    for (const mlir::Value result : op.getResults()) {
      if (places_.contains(result)) offsets.push_back(allocations_[places_.at(result)].offset);
    }
    if (offsets.empty()) return;
    op.setAttr(ir::kOffsetsAttribute, mlir::DenseI64ArrayAttr::get(op.getContext(), offsets));
  }

  ir::ModelOp model_;
  llvm::DenseMap<mlir::Operation*, int64_t> times_;
  std::vector<Allocation> allocations_;
  /// Indexes `allocations_`.
  llvm::DenseMap<mlir::Value, size_t> places_;
};

}  // namespace

void plan_arena(ir::ModelOp model) { Planner(model).place_all(); }

}  // namespace reprise
