#include "kernels/expert_cache/expert_cache.h"

#include "kernels/route/route.h"
#include "kernels/support/contract.h"

namespace reprise {
namespace {

void check_books(const Contract& check, const ExpertBooks& books) {
  check.within("books.experts", books.experts, 1, kMaxExperts);
  check.within("books.slots", books.slots, 0, books.experts);
  check.address("books.records", books.records, alignof(ExpertRecord));
  check.address("books.owners", books.owners, sizeof(int32_t));
  check.address("books.in_transit", books.in_transit, sizeof(int32_t));
}

void check_memory(const Contract& check, const ExpertMemory& memory, const ExpertWork& work) {
  check.within("memory.part_count", memory.part_count, 1, kMaxExpertParts);
  for (int32_t part = 0; part < memory.part_count; ++part) {
    check.address("a part", memory.parts[part].host);
    check.multiple("the size of a part", memory.parts[part].bytes, kGroupAlignment);
  }
  check.address("memory.first_transit", memory.first_transit, kGroupAlignment);
  check.address("work.fetch_count", work.fetch_count, sizeof(int32_t));
  check.address("work.fetches", work.fetches, sizeof(int32_t));
}

}  // namespace

void validate(const PlaceExpertsArgs& args) {
  const Contract check("place_experts");
  check_books(check, args.books);
  check_memory(check, args.memory, args.work);
  check.equal("memory.slots", args.memory.slots, args.books.slots);
  check.within("transit_places", args.transit_places, args.books.experts, INT32_MAX / 2);
  check.address("work.counts", args.work.counts, sizeof(int64_t));
  if (args.segments == nullptr) return;
  check.within("used", args.used, 1, kMaxUsedExperts);
  check.address("work.present", args.work.present);
  check.address("work.absent", args.work.absent);
  check.address("work.addresses", static_cast<const void*>(args.work.addresses), sizeof(void*));
  if (args.taken_by_neighbour != nullptr)
    check.refuse("only a placing ahead can leave room to its neighbour");
}

void validate(const FetchExpertsArgs& args) {
  check_memory(Contract("fetch_experts"), args.memory, args.work);
}

void validate(const SetExpertSlotArgs& args) {
  const Contract check("set_expert_slot");
  check_books(check, args.books);
  check.within("layers", args.layers, 1, INT32_MAX / kMaxExperts);
  check.within("slot", args.slot, 0, args.books.slots - 1);
}

}  // namespace reprise
