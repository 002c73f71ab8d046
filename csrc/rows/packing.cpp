#include "rows/packing.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <utility>

#include "base/errors.h"

namespace tokmill {
namespace {

constexpr uint32_t kNoRow = ~uint32_t{0};
constexpr size_t kStepsPerInterruptCheck = 1 << 12;

// A set of small numbers: a bit for each, and above those a bit for each word that is not zero.
class NumberSet {
public:
    explicit NumberSet(uint32_t limit) : words_(limit / 64 + 1), filled_(words_.size() / 64 + 1) {}

    void insert(uint32_t number) {
        words_[number / 64] |= bit(number);
        filled_[number / 64 / 64] |= bit(number / 64);
    }

    void erase(uint32_t number) {
        words_[number / 64] &= ~bit(number);
        if (words_[number / 64] == 0) filled_[number / 64 / 64] &= ~bit(number / 64);
    }

    std::optional<uint32_t> first_from(uint32_t number) const {
        const uint32_t word = number / 64, next = word + 1;
        if (const uint64_t bits = words_[word] & ~(bit(number) - 1)) return lowest(word, bits);
        uint64_t wanted = ~(bit(next) - 1);
        for (uint32_t group = next / 64; group < filled_.size(); ++group, wanted = ~uint64_t{0}) {
            if (const uint64_t bits = filled_[group] & wanted) {
                const uint32_t found = lowest(group, bits);
                return lowest(found, words_[found]);
            }
        }
        return std::nullopt;
    }

private:
    static uint64_t bit(uint32_t number) { return uint64_t{1} << number % 64; }
    static uint32_t lowest(uint32_t word, uint64_t bits) {
        return word * 64 + static_cast<uint32_t>(std::countr_zero(bits));
    }

    std::vector<uint64_t> words_, filled_;
};

// Rows being filled, in a stack for each amount of room.
class OpenRows {
public:
    OpenRows(uint32_t length, size_t max_rows)
        : length_(length), rooms_(length), top_(length + 1, kNoRow) {
        below_.reserve(max_rows);
    }

    size_t count() const { return below_.size(); }

    // Returns the row that gets a segment of this size.
    uint32_t place(uint32_t size) {
        const std::optional<uint32_t> room = rooms_.first_from(size);
        const uint32_t row = room ? pop(*room) : add_row();
        const uint32_t left = room.value_or(length_) - size;
        below_[row] = std::exchange(top_[left], row);
        rooms_.insert(left);
        return row;
    }

private:
    uint32_t pop(uint32_t room) {
        const uint32_t row = top_[room];
        top_[room] = below_[row];
        if (top_[room] == kNoRow) rooms_.erase(room);
        return row;
    }

    uint32_t add_row() {
        below_.push_back(kNoRow);
        return static_cast<uint32_t>(below_.size() - 1);
    }

    uint32_t length_;
    NumberSet rooms_;
    std::vector<uint32_t> top_, below_;
};

// Fills `sorted` with the indexes of `keys`, stably by key. Returns where each key's run starts.
std::vector<uint32_t> sort_by_counting(std::span<const uint32_t> keys, size_t limit,
                                       std::span<uint32_t> sorted) {
    std::vector<uint32_t> starts(limit + 1);
    for (const uint32_t key : keys) ++starts[key];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (size_t i = keys.size(); i-- > 0;) sorted[--starts[keys[i]]] = static_cast<uint32_t>(i);
    return starts;
}

void renumber_by_first_use(std::span<uint32_t> rows, size_t count) {
    std::vector<uint32_t> numbers(count, kNoRow);
    uint32_t next = 0;
    for (uint32_t& row : rows) {
        if (numbers[row] == kNoRow) numbers[row] = next++;
        row = numbers[row];
    }
}

bool is_split(const PackingOptions& options) {
    return options.too_long == TooLong::kSplit || options.too_long == TooLong::kOverlap;
}

uint32_t stride_of(const PackingOptions& options) {
    return options.too_long == TooLong::kOverlap ? options.length - 1 : options.length;
}

}  // namespace

Packing::Packing(std::span<const ShardIndex> shards, const TokenStream* loss_mask,
                 const PackingOptions& options, Interrupt& interrupt) {
    if (options.length == 0 || options.length > kMaxPackedLength)
        throw InputError("`context_length` must be from 1 to " + std::to_string(kMaxPackedLength));
    if (options.too_long == TooLong::kOverlap && options.length < 2)
        throw InputError("segments of one token cannot overlap");
    uint64_t most_segments = 0;
    for (const ShardIndex& shard : shards) {
        most_segments += shard.ends.size();
        if (is_split(options)) most_segments += shard.tokens / stride_of(options);
    }
    if (most_segments >= kNoRow)
        throw InputError("there are too many documents to pack: the limit is 4 billion");
    starts_.reserve(most_segments);
    lengths_.reserve(most_segments);

    uint64_t first_token = 0;
    std::vector<size_t> run_ends;
    for (size_t number = 0; number < shards.size(); ++number) {
        const ShardIndex& shard = shards[number];
        if (std::ranges::binary_search(options.appended_at, number))
            run_ends.push_back(lengths_.size());
        uint64_t start = 0;
        for (size_t i = 0; i < shard.ends.size(); ++i) {
            const auto end = static_cast<uint64_t>(shard.ends[i]);
            if (end < start || end > shard.tokens)
                throw InputError("the offsets of its documents are impossible, so it is damaged");
            add_document({first_token + start, end - start}, loss_mask, options);
            start = end;
            if (i % kStepsPerInterruptCheck == 0) interrupt.check();
        }
        first_token += shard.tokens;
    }
    run_ends.push_back(lengths_.size());
    if (options.shares_rows) share_rows(options.length, run_ends, interrupt);
}

Packing::Packing(std::vector<uint32_t> lengths)
    : starts_(lengths.size()),
      lengths_(std::move(lengths)),
      members_(lengths_.size()),
      row_starts_{0, static_cast<uint32_t>(lengths_.size())} {
    std::exclusive_scan(lengths_.begin(), lengths_.end(), starts_.begin(), uint64_t{0});
    std::iota(members_.begin(), members_.end(), 0);
}

void Packing::add_document(Segment document, const TokenStream* loss_mask,
                           const PackingOptions& options) {
    const bool is_too_long = document.length > options.length;
    counts_.too_long += is_too_long ? 1 : 0;
    counts_.longest = std::max(counts_.longest, document.length);
    uint64_t wanted = document.length;
    if (is_too_long && options.too_long == TooLong::kTruncate) wanted = options.length;
    if (is_too_long && options.too_long == TooLong::kSkip) wanted = 0;

    const size_t segments_before = starts_.size();
    for (uint64_t at = 0; at < wanted; at += stride_of(options)) {
        const uint64_t start = document.start + at;
        const uint64_t length = std::min<uint64_t>(wanted - at, options.length);
        // Nothing predicts a segment's first token.
        if (loss_mask != nullptr && !loss_mask->any_nonzero(start + 1, length - 1)) continue;
        starts_.push_back(start);
        lengths_.push_back(static_cast<uint32_t>(length));
        counts_.tokens += length;
    }
    if (starts_.size() == segments_before) {
        ++counts_.skipped;
    } else if (is_too_long) {
        ++(is_split(options) ? counts_.split : counts_.truncated);
    }
}

void Packing::share_rows(uint32_t length, std::span<const size_t> ends, Interrupt& interrupt) {
    members_.resize(lengths_.size());
    std::vector<uint32_t> row_of(lengths_.size());
    size_t count = 0, first = 0;
    for (const size_t end : ends) {
        const auto lengths = std::span(lengths_).subspan(first, end - first);
        sort_by_counting(lengths, length + 1, members_);
        OpenRows open(length, lengths.size());
        for (size_t i = lengths.size(); i-- > 0;) {
            const uint32_t row = open.place(lengths[members_[i]]);
            row_of[first + members_[i]] = static_cast<uint32_t>(count + row);
            if (i % kStepsPerInterruptCheck == 0) interrupt.check();
        }
        count += open.count();
        first = end;
    }
    renumber_by_first_use(row_of, count);
    row_starts_ = sort_by_counting(row_of, count, members_);
}

}  // namespace tokmill
