#pragma once

// Which experts get the slots, written once for a CPU's one thread and a GPU's block.

#include <cmath>

#include "kernels/expert_cache/expert_cache.h"

namespace reprise {

/// A token's weight in the shares halves while the mean expert is taken this many times. On real
/// routes that did better than a longer memory, or than any mix with a shorter one.
inline constexpr float kUsesToHalve = 8;

/// A `Team` has `each(count, task)`, which calls the task with each index and waits for all, and
/// `next(counter)`, which returns the counter's value and raises it.
template <typename Team>
class Placing {
 public:
  /// The 32-bit words that the team needs to share.
  REPRISE_ANYWHERE static int32_t scratch_words(const ExpertBooks& books) {
    return kCounters + 3 * books.experts + 2 * books.slots;
  }

  REPRISE_ANYWHERE Placing(const PlaceExpertsArgs& args, Team team, int32_t* scratch)
      : args_(args),
        books_(args.books),
        team_(team),
        counters_(scratch),
        rows_(scratch + kCounters),
        worth_(rows_ + books_.experts),
        wanted_(worth_ + books_.experts),
        slot_worth_(wanted_ + books_.experts),
        cheapest_(slot_worth_ + books_.slots) {}

  REPRISE_ANYWHERE void run() {
    count_rows();
    list_wanted();
    if (counters_[kWanted] > 0) {
      rank_slots();
      give_places();
    }
    if (!is_ahead()) write_tables();
    team_.each(1, [&](int32_t) { sum_up(); });
  }

 private:
  enum Counter : uint8_t { kWanted, kHits, kInTransit, kFetches, kPresent, kAbsent, kCounters };
  static constexpr int32_t kPriceless = INT32_MAX;

  REPRISE_ANYWHERE bool is_ahead() const { return args_.segments == nullptr; }

  REPRISE_ANYWHERE void count_rows() {
    team_.each(books_.experts + kCounters, [&](int32_t i) {
      if (i >= kCounters) {
        rows_[i - kCounters] = is_ahead() ? 1 : 0;
      } else {
        counters_[i] = i == kInTransit && args_.follows_ahead ? *books_.in_transit : 0;
      }
    });
    if (is_ahead()) return;
    team_.each(args_.segments->count, [&](int32_t i) {
      const Segment segment = args_.segments->segments()[i];
      rows_[segment.group] = segment.end - segment.first;
    });
  }

  REPRISE_ANYWHERE void list_wanted() {
    const int32_t tokens = is_ahead() ? 0 : args_.segments->rows / args_.used;
    const float uses = static_cast<float>(tokens * args_.used) / static_cast<float>(books_.experts);
    const float weight = 1 - exp2f(-uses / kUsesToHalve);
    team_.each(books_.experts, [&](int32_t expert) {
      ExpertRecord record = books_.records[expert];
      if (tokens > 0) {
        const float share = static_cast<float>(rows_[expert]) / static_cast<float>(tokens);
        books_.records[expert].share = record.share += (fminf(share, 1) - record.share) * weight;
      }
      worth_[expert] = static_cast<int32_t>(record.share * 0x1p30F);
      if (rows_[expert] == 0) return;
      if (record.place == kNoPlace) {
        wanted_[team_.next(counters_[kWanted])] = expert;
        // From here on the sign says that it was absent.
        rows_[expert] = -rows_[expert];
      } else if (record.place < books_.slots) {
        team_.next(counters_[kHits]);
      }
    });
  }

  REPRISE_ANYWHERE void rank_slots() {
    team_.each(books_.slots, [&](int32_t slot) {
      const int32_t owner = books_.owners[slot];
      const bool stays = owner == kClosedSlot || (owner >= 0 && rows_[owner] != 0);
      slot_worth_[slot] = stays ? kPriceless : owner == kEmptySlot ? -1 : worth_[owner];
    });
    team_.each(books_.slots, [&](int32_t slot) {
      const int32_t own = slot_worth_[slot];
      int32_t rank = 0;
      for (int32_t other = 0; other < books_.slots; ++other)
        rank += slot_worth_[other] < own || (slot_worth_[other] == own && other < slot) ? 1 : 0;
      cheapest_[rank] = slot;
    });
  }

  /// The best of the wanted experts is offered the cheapest slot, the next the next, and so on.
  REPRISE_ANYWHERE void give_places() {
    const int32_t count = counters_[kWanted];
    team_.each(count, [&](int32_t index) {
      const int32_t expert = wanted_[index];
      const int32_t own = worth_[expert];
      int32_t rank = 0;
      for (int32_t i = 0; i < count; ++i)
        rank +=
            worth_[wanted_[i]] > own || (worth_[wanted_[i]] == own && wanted_[i] < expert) ? 1 : 0;
      int32_t place = rank < books_.slots ? cheapest_[rank] : kNoPlace;
      if (place != kNoPlace && own > slot_worth_[place]) {
        if (const int32_t owner = books_.owners[place]; owner >= 0)
          books_.records[owner].place = kNoPlace;
        books_.owners[place] = expert;
      } else {
        place = books_.slots + team_.next(counters_[kInTransit]);
        if (place >= books_.slots + transit_room()) return;
      }
      books_.records[expert].place = place;
      args_.work.fetches[team_.next(counters_[kFetches])] = {expert, place};
    });
  }

  REPRISE_ANYWHERE int32_t transit_room() const {
    const int32_t* taken = args_.taken_by_neighbour;
    return args_.transit_places - (taken != nullptr ? *taken : 0);
  }

  REPRISE_ANYWHERE void write_tables() {
    const ExpertWork& work = args_.work;
    team_.each(args_.segments->count, [&](int32_t i) {
      const Segment segment = args_.segments->segments()[i];
      const bool is_absent = rows_[segment.group] < 0;
      SegmentTable* table = is_absent ? work.absent : work.present;
      table->segments()[team_.next(counters_[is_absent ? kAbsent : kPresent])] = segment;
      std::byte* at = args_.memory.at(books_.records[segment.group].place);
      void** addresses = work.addresses + segment.group;
      for (int32_t part = 0; part < args_.memory.part_count; ++part) {
        addresses[2 * part * books_.experts] = at;
        addresses[(2 * part + 1) * books_.experts] = at + args_.memory.parts[part].up_offset;
        at += args_.memory.parts[part].bytes;
      }
    });
    if (counters_[kInTransit] == 0) return;
    team_.each(books_.experts, [&](int32_t expert) {
      if (int32_t& place = books_.records[expert].place; place >= books_.slots) place = kNoPlace;
    });
  }

  REPRISE_ANYWHERE void sum_up() {
    const ExpertWork& work = args_.work;
    const int32_t room = transit_room();
    *books_.in_transit = counters_[kInTransit] < room ? counters_[kInTransit] : room;
    *work.fetch_count = counters_[kFetches];
    work.counts->fetched_bytes += counters_[kFetches] * args_.memory.expert_bytes();
    if (is_ahead()) return;
    *work.present = {args_.segments->rows, counters_[kPresent]};
    *work.absent = {args_.segments->rows, counters_[kAbsent]};
    work.counts->hits += counters_[kHits];
    work.counts->misses += args_.segments->count - counters_[kHits];
  }

  const PlaceExpertsArgs& args_;
  const ExpertBooks& books_;
  Team team_;
  int32_t* counters_;
  // These two are by expert.
  int32_t* rows_;
  int32_t* worth_;
  /// The experts that are needed and absent.
  int32_t* wanted_;
  int32_t* slot_worth_;
  /// The slots by their worth.
  int32_t* cheapest_;
};

}  // namespace reprise
