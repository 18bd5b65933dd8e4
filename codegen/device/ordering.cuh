// What the threads of a tile do together in shared memory: sorting, selection, histograms and cutoffs.

// @is_before
// Whether a binary search for `wanted` passes what it has found.
template <class T>
INLINE bool is_before(T found, T wanted, bool right) {
  return (found < wanted) | (right & (found == wanted));
}

// @Team
// The kSize neighbouring threads that share a row. All the teams of a warp, or of a block if each has several warps,
// must make the same calls.
template <int kSize>
struct Team {
  INLINE int member() { return threadIdx.x % kSize; }
  INLINE void wait() { kSize > 32 ? __syncthreads() : __syncwarp(); }
  // Waits, and says whether the condition holds for a thread of any team that makes the same calls.
  INLINE bool any(bool condition) {
    if constexpr (kSize > 32) return __syncthreads_or(condition);
    __syncwarp();
    return __any_sync(~0u, condition);
  }
  // The sum of what the earlier members have. The team must wait between two calls with one `partials`.
  template <class T>
  INLINE T sum_before(T own, T& total, T* partials) {
    constexpr int kLanes = kSize < 32 ? kSize : 32;
    T running = own;
    EACH(5) {
      if (1 << i >= kLanes) break;
      const T other = __shfl_up_sync(~0u, running, 1 << i, kLanes);
      running += member() % kLanes >= 1 << i ? other : 0;
    }
    if constexpr (kSize > 32) {
      if (member() % 32 == 31) partials[member() / 32] = running;
      __syncthreads();
      const T warps = Team<kSize / 32>::sum_before(partials[member() % (kSize / 32)], total, partials);
      running += __shfl_sync(~0u, warps, member() / 32);
    } else {
      total = __shfl_sync(~0u, running, kLanes - 1, kLanes);
    }
    return running - own;
  }
  // The same holds for this.
  INLINE int sum(int own, i32* partials) {
#if __CUDA_ARCH__ >= 800
    if constexpr (kSize >= 32) {
      own = __reduce_add_sync(~0u, own);
      if (kSize == 32) return own;
      if (member() % 32 == 0) partials[member() / 32] = own;
      __syncthreads();
      return __reduce_add_sync(~0u, member() % 32 < kSize / 32 ? partials[member() % 32] : 0);
    }
#endif
    int total;
    sum_before(own, total, partials);
    return total;
  }
};

// @unsigned_key
template <class Key, class T>
INLINE Key unsigned_key(T value) {
  return Key(order_key(value)) ^ Key(1) << (8 * sizeof(Key) - 1);
}

// @Ranked
// An element of a row as one number, which is greater if top-k takes the element sooner. No two of a row are equal,
// and all are greater than 0.
template <class Key>
struct alignas(2 * sizeof(Key)) Ranked {
  Key earliness;  // kNoIndex less its index
  Key key;
  __device__ bool operator>=(Ranked other) const {
    if constexpr (sizeof(Key) == 4) return (u64(key) << 32 | earliness) >= (u64(other.key) << 32 | other.earliness);
    return (key > other.key) | (key == other.key) & (earliness >= other.earliness);
  }
  __device__ Ranked with_bit(int bit) const {
    return bit < 31 ? Ranked{earliness | 1u << bit, key} : Ranked{earliness, key | Key(1) << (bit - 31)};
  }
};

// @Candidates
// Up to kRoom elements of a row, among which are its top k. They lie in `room`, before a count and a word for each
// warp.
template <class Key, int kTeam, int kRoom>
struct Candidates : Team<kTeam> {
  using Team<kTeam>::member, Team<kTeam>::wait, Team<kTeam>::any, Team<kTeam>::sum, Team<kTeam>::sum_before;
  using Entry = Ranked<Key>;
  // Swizzled, so that threads which each take 16 neighbours use different banks.
  INLINE Entry& at(u8* room, int place) { return reinterpret_cast<Entry*>(room)[place ^ (place >> 4 & 15)]; }
  INLINE i32* counter(u8* room) { return reinterpret_cast<i32*>(room + kRoom * sizeof(Entry)); }
  template <class T>
  INLINE Entry entry(T value, i32 index) {
    return {Key(kNoIndex - index), unsigned_key<Key>(value)};
  }
  // For a row that fits.
  template <class T, int kCount>
  INLINE void put(u8* room, const T (&values)[kCount], const i32 (&indices)[kCount], const bool (&exist)[kCount]) {
    EACH(kCount) {
      if (exist[i]) at(room, indices[i]) = entry(values[i], indices[i]);
    }
  }
  // Leaves from k to `most` of the best, if there are more, and returns how many. It finds the least that may stay a
  // bit at a time from the top, and raises `bar` to that.
  INLINE int shrink(u8* room, int count, int k, int most, Key* bar) {
    constexpr int kEach = kRoom / kTeam;
    Entry own[kEach], least = {1, 0};
    EACH(kEach) own[i] = i * kTeam + member() < count ? at(room, i * kTeam + member()) : Entry{};
    const auto count_from = [&](Entry lowest) {
      int found = 0;
      EACH(kEach) found += own[i] >= lowest;
      return found;
    };
    Entry known = {};
#pragma unroll 1
    for (int bit = 8 * sizeof(Key) + 30; any(count > most); --bit) {
      const int total = sum(count_from(known.with_bit(bit)), counter(room) + 1);
      if (count > most && total >= k) least = known = known.with_bit(bit), count = total;
    }
    int place = sum_before(count_from(least), count, counter(room) + 1);
    EACH(kEach) {
      if (own[i] >= least) at(room, place++) = own[i];
    }
    if (member() == 0) *counter(room) = count;
    if (least >= Entry{bar[0], bar[1]}) bar[0] = least.earliness, bar[1] = least.key;
    wait();
    return count;
  }
  // For a longer row: start(), and then offer() each part of it.
  INLINE void start(u8* room) {
    if (member() == 0) *counter(room) = 0;
    wait();
  }
  // Adds the elements that reach `bar`, and shrinks whenever there is no room for one.
  template <class T, int kCount>
  INLINE void offer(u8* room, const T (&values)[kCount], const i32 (&indices)[kCount], const bool (&exist)[kCount],
                    int k, Key* bar) {
    u32 waiting = 0;
    EACH(kCount) waiting |= u32(exist[i]) << i;
#pragma unroll 1
    while (true) {
      EACH(kCount) waiting &= ~(u32(!(entry(values[i], indices[i]) >= Entry{bar[0], bar[1]})) << i);
      if (waiting != 0) {
        int place = atomicAdd(counter(room), __popc(waiting));
        EACH(kCount) {
          if ((waiting >> i & 1) == 0 || place >= kRoom) continue;
          at(room, place++) = entry(values[i], indices[i]);
          waiting ^= 1u << i;
        }
      }
      if (!any(waiting != 0)) return;
      shrink(room, min(*counter(room), kRoom), k, k + (kRoom - k) / 4, bar);
    }
  }
  // For a row that the blocks of a cluster share. Each sends its best to all, with gaps after them. Returns the count.
  template <int kBlocks>
  INLINE int pool(u8* room, int k, Key* bar) {
    constexpr int kShare = kRoom / kBlocks, kEach = (kShare + kTeam - 1) / kTeam;
    const int count = shrink(room, *counter(room), k, kShare, bar), first = rank_in_cluster() * kShare + member();
    Entry own[kEach];
    EACH(kEach) own[i] = i * kTeam + member() < count ? at(room, i * kTeam + member()) : Entry{};
    sync_cluster();
    EACH(kEach * kBlocks) {
      if (member() >= kShare) break;
      Entry* place = &at(room, first + i / kBlocks * kTeam);
      store_in_block(&place->earliness, i % kBlocks, own[i / kBlocks].earliness);
      store_in_block(&place->key, i % kBlocks, own[i / kBlocks].key);
    }
    sync_cluster();
    return kRoom;
  }
  // A thread's part of the merge of two neighbouring sorted runs: the kEach entries from `first` on.
  template <int kEach>
  INLINE void merge(u8* room, int first, int run, Entry (&own)[kEach]) {
    const int left = first & -2 * run, right = left + run, before = first - left;
    int low = max(before - run, 0);
    for (int high = min(before, run); low < high;) {
      const int middle = (low + high) / 2;
      const bool is_before = at(room, left + middle) >= at(room, right + before - 1 - middle);
      is_before ? low = middle + 1 : high = middle;
    }
    int a = left + low, b = right + before - low;
    Entry x = a < right ? at(room, a) : Entry{}, y = b < right + run ? at(room, b) : Entry{};
    EACH(kEach) {
      const bool takes_left = x >= y;
      own[i] = takes_left ? x : y;
      const int next = takes_left ? ++a : ++b;
      const Entry loaded = next < (takes_left ? right : right + run) ? at(room, next) : Entry{};
      x = takes_left ? loaded : x;
      y = takes_left ? y : loaded;
    }
  }
  // Merge sort of `count` entries, at most kSorted. All teams give one `longest`, which is no less than their counts.
  // The room then starts with their indices in order, or their values if kValues, each in a Cell.
  template <int kSorted, class T, class Cell, bool kValues>
  INLINE void sort(u8* room, int count, int longest) {
    constexpr int kEach = kSorted > kTeam ? kSorted / kTeam : 1;
    const int first = member() * kEach;
    Entry own[kEach];
    EACH(kEach) own[i] = first + i < count ? at(room, first + i) : Entry{};
    // A bitonic network, whose first step in each round mirrors, so that all exchanges go one way.
#pragma unroll
    for (int round = 0; round < 4; ++round) {
#pragma unroll
      for (int step = 0; step < 4; ++step) {
        EACH(kEach) {
          const int other = step > round ? 0 : i ^ (step == 0 ? (2 << round) - 1 : 1 << (round - step));
          if (other <= i || 2 << round > kEach) continue;
          const Entry x = own[i], y = own[other];
          own[i] = x >= y ? x : y;
          own[other] = x >= y ? y : x;
        }
      }
    }
#pragma unroll 1
    for (int run = kEach; run < longest; run *= 2) {
      const bool works = first < kSorted;
      wait();
      EACH(kEach) {
        if (works) at(room, first + i) = own[i];
      }
      wait();
      if (works && (first & -2 * run) + run < count) merge(room, first, run, own);
    }
    wait();
    EACH(kEach) {
      if (first >= kSorted) break;
      Cell& cell = reinterpret_cast<Cell*>(room)[first + i];
      if constexpr (kValues) {
        const Key key = own[i].key ^ Key(1) << (8 * sizeof(Key) - 1);
        const T value = key_value<T>(decltype(order_key(T()))(key));
        cell = sizeof(T) == 8 ? Cell(u64(word(value, 1)) << 32 | word(value)) : word(value);
      } else {
        cell = kNoIndex - own[i].earliness;
      }
    }
    wait();
  }
};

// @Histogram
template <int kTeam>
struct Histogram : Team<kTeam> {
  INLINE void start(u8* room, int bins) {
    for (int bin = Team<kTeam>::member(); bin < bins; bin += kTeam) reinterpret_cast<u32*>(room)[bin] = 0;
    Team<kTeam>::wait();
  }
  template <class Index, class T, int kCount>
  INLINE void add(u8* room, int bins, const Index (&indices)[kCount], const T (&weights)[kCount],
                  const bool (&exist)[kCount]) {
    EACH(kCount) {
      const int bin = checked_index<int>(indices[i], bins);
      if (exist[i] && bin >= 0) atomicAdd(reinterpret_cast<u32*>(room) + bin, u32(weights[i]));
    }
  }
};

// @Cutoff
// Radix selection by weight. Each pass adds the weights up by one digit, among the elements that have the digits found
// so far, and finds the digit at which the target is reached. The key's digits come first, and then the inverted
// index's. With kLists, a pass also lists those elements; once they fit the list, the row is not read again.
//
// The room has a sum for each digit, the digit that is found, the rest of the target, a sum for each warp, the list's
// count, and the list. The kBlocks blocks of a cluster may share the row.
template <class Key, int kTeam, int kBits, bool kLists, int kBlocks>
struct Cutoff : Team<kTeam> {
  using Team<kTeam>::member, Team<kTeam>::wait, Team<kTeam>::any, Team<kTeam>::sum_before;
  static constexpr int kDigits = 1 << kBits, kEach = kDigits / kTeam, kMostListed = kDigits / 2;
  static constexpr int kKeyPasses = (8 * sizeof(Key) + kBits - 1) / kBits;
  // The state. What is left of the target is 0 if the row does not reach it.
  enum { kKey, kKeyMask, kIndex, kIndexMask, kLeft, kListed, kListIsFull };
  struct Entry {
    u64 weight;
    Key key;
    u32 index;
  };
  INLINE i32* counter(u8* room) { return reinterpret_cast<i32*>(room + 8 * kDigits + 16 + 16 * ((kTeam + 63) / 64)); }
  INLINE Entry* list(u8* room) { return reinterpret_cast<Entry*>(counter(room) + 4); }
  INLINE int shift(int pass, int passes) { return kBits * ((pass < kKeyPasses ? kKeyPasses : passes) - 1 - pass); }
  INLINE bool reads_row(const u64* state) { return !kLists || int(state[kListed]) > kMostListed; }
  INLINE void start(u8* room, u64* state, u64 target) {
    EACH(kEach) reinterpret_cast<u64*>(room)[member() * kEach + i] = 0;
    if (kLists && member() == 0) *counter(room) = 0;
    state[kLeft] = target == 0 ? 1 : target;
    state[kListed] = kMostListed + 1;
    wait();
  }
  INLINE bool matches(const u64* state, Entry entry) {
    return (((entry.key ^ Key(state[kKey])) & Key(state[kKeyMask])) == 0) &
           (((entry.index ^ u32(state[kIndex])) & u32(state[kIndexMask])) == 0);
  }
  // In two halves, since shared memory has no quick atomic sum of 64 bits.
  INLINE void weigh(u8* room, int pass, int passes, Entry entry) {
    const int digit = ((pass < kKeyPasses ? entry.key : entry.index) >> shift(pass, passes)) % kDigits;
    u32* sum = reinterpret_cast<u32*>(room) + 2 * digit;
    const u32 low = entry.weight;
    const u32 high = u32(entry.weight >> 32) + (atomicAdd(sum, low) > ~low);
    if (high != 0) atomicAdd(sum + 1, high);
  }
  template <class T, int kCount>
  INLINE void add(u8* room, u64* state, int pass, int passes, const T (&keys)[kCount], const u64 (&weights)[kCount],
                  const i32 (&indices)[kCount], const bool (&exist)[kCount]) {
    const auto entry = [&](int i) { return Entry{weights[i], unsigned_key<Key>(keys[i]), ~u32(indices[i])}; };
    u32 found = 0;
    EACH(kCount) {
      if (!(exist[i] & matches(state, entry(i)) & (weights[i] != 0))) continue;
      weigh(room, pass, passes, entry(i));
      if constexpr (kLists) found |= 1u << i;
    }
    if (found == 0 || state[kListIsFull]) return;
    int place = atomicAdd(counter(room), __popc(found));
    state[kListIsFull] = place + __popc(found) > kMostListed;
    if (state[kListIsFull]) return;
    EACH(kCount) {
      if (found >> i & 1) list(room)[place++] = entry(i);
    }
  }
  INLINE void end_pass(u8* room, u64* state, int pass, int passes) {
    if (!reads_row(state)) {
#pragma unroll 1
      for (int place = member(); place < int(state[kListed]); place += kTeam) {
        const Entry entry = list(room)[place];
        if (matches(state, entry)) weigh(room, pass, passes, entry);
      }
    }
    u64* const sums = reinterpret_cast<u64*>(room);
    const int greatest = kDigits - 1 - member() * kEach;
    u64 own[kEach], together = 0, total;
    if constexpr (kBlocks > 1) {
      sum_across_blocks<kBlocks, kTeam, kDigits>(sums);
    } else {
      wait();
    }
    EACH(kEach) together += own[i] = sums[greatest - i], sums[greatest - i] = 0;
    u64 before = sum_before(together, total, sums + kDigits + 2);
    if (total < state[kLeft]) state[kLeft] = 0;
    EACH(kEach) {
      if (before < state[kLeft] && state[kLeft] <= before + own[i])
        sums[kDigits] = greatest - i, sums[kDigits + 1] = state[kLeft] - before;
      before += own[i];
    }
    if (kLists && reads_row(state)) {
      const int listed = state[kLeft] == 0 ? 0 : *counter(room);
      state[kListed] = any(listed > kMostListed) ? kMostListed + 1 : listed;
      state[kListIsFull] = false;
      if (member() == 0) *counter(room) = 0;
    }
    wait();
    if (state[kLeft] == 0) return;
    const volatile u64* found = sums + kDigits;
    const u64 digit = found[0] << shift(pass, passes), mask = u64(kDigits - 1) << shift(pass, passes);
    const bool is_of_key = pass < kKeyPasses;
    state[kKey] |= is_of_key ? digit : 0, state[kKeyMask] |= is_of_key ? mask : 0;
    state[kIndex] |= is_of_key ? 0 : digit, state[kIndexMask] |= is_of_key ? 0 : mask;
    state[kLeft] = found[1];
  }
  INLINE i32 result(const u64* state) {
    return state[kLeft] == 0 ? -1 : i32(~state[kIndex] & state[kIndexMask] & kNoIndex);
  }
};
