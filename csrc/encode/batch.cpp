#include "encode/batch.h"

#include <condition_variable>
#include <mutex>
#include <numeric>

#include "base/parallel.h"
#include "simd/best_instructions.h"

namespace tokmill {
namespace {

template <class Id>
void store_as(std::span<const TokenId> ids, void* out, size_t offset) {
    with_best_instructions([&] {
        std::ranges::transform(ids, static_cast<Id*>(out) + offset,
                               [](TokenId id) { return static_cast<Id>(id); });
    });
}

// Puts the tasks' ids end to end. A task's place is known once all before it have finished, so the
// thread that fills a gap copies what was waiting behind it. Threads wait only while the output
// grows.
class OrderedOutput {
public:
    OrderedOutput(size_t tasks, ResultMemory& out, size_t id_size)
        : waiting_(tasks), out_(out), id_size_(id_size) {}

    // Takes the ids, and leaves an empty buffer.
    void deliver(size_t task, Buffer<TokenId>& ids) {
        std::unique_lock lock(mutex_);
        waiting_[task] = std::move(ids);
        while (next_task_ < waiting_.size() && waiting_[next_task_]) {
            Buffer<TokenId> ready = std::move(waiting_[next_task_++]).value_or(Buffer<TokenId>());
            const size_t offset = std::exchange(size_, size_ + ready.size());
            make_room(lock);
            ++storing_;
            lock.unlock();
            store(ready.view(), offset);
            ready.clear();
            lock.lock();
            if (--storing_ == 0) nobody_stores_.notify_all();
            spare_.push_back(std::move(ready));
        }
        if (spare_.empty()) return;
        ids = std::move(spare_.back());
        spare_.pop_back();
    }

private:
    // Growing may move the memory. MinGW's shared_mutex can fail to lock at its first use, with no
    // error, so the threads that are storing are counted instead.
    void make_room(std::unique_lock<std::mutex>& lock) {
        const auto has_room = [&] { return size_ * id_size_ <= out_.size(); };
        nobody_stores_.wait(lock, [&] { return has_room() || storing_ == 0; });
        if (!has_room()) out_.grow(std::max(size_ * id_size_, out_.size() * 2));
    }

    void store(std::span<const TokenId> ids, size_t offset) {
        if (id_size_ == 2) return store_as<uint16_t>(ids, out_.as<void>(), offset);
        if (id_size_ == 4) return store_as<uint32_t>(ids, out_.as<void>(), offset);
        store_as<uint64_t>(ids, out_.as<void>(), offset);
    }

    std::mutex mutex_;
    std::condition_variable nobody_stores_;
    std::vector<std::optional<Buffer<TokenId>>> waiting_;
    std::vector<Buffer<TokenId>> spare_;
    size_t next_task_ = 0, size_ = 0, storing_ = 0;
    ResultMemory& out_;
    size_t id_size_;
};

constexpr size_t kUsualTokenLength = 4;

// Estimates the number of ids. It is enough for all but dense scripts, for which the output grows.
size_t likely_ids(const Documents& documents, const BatchOptions& options) {
    size_t total = 0;
    for (const Text& text : documents.texts) {
        const size_t likely = text.length() * 3 / 4 + 1;
        total += options.max_ids ? std::min<size_t>(likely, *options.max_ids) : likely;
        total += options.before_each.size() + options.after_each.size();
    }
    return total;
}

// Encodes a slice's first `max_ids` ids. It goes from one safe cut to the next, so the ids are
// those that the whole text starts with.
void encode_start(const Engine::Lease& encoder, const Slice& slice, size_t max_ids,
                  const CutFinder& cuts, const AddedTokens& added, Interrupt& interrupt) {
    constexpr size_t kLeastStep = 64;
    Buffer<TokenId>& ids = encoder->ids;
    const size_t enough = ids.size() + max_ids;
    for (size_t begin = 0, end = 0; begin < slice.text.length() && ids.size() < enough;
         begin = end) {
        end = cuts.next(slice.text, begin + (enough - ids.size()) * kUsualTokenLength + kLeastStep);
        encoder->encode({slice.text.slice(begin, end), begin == 0 && slice.starts_document}, added,
                        interrupt);
    }
    ids.set_end(ids.data() + std::min(ids.size(), enough));
}

size_t threads_for(const Engine& engine, const WorkPlan& plan, size_t wanted) {
    return engine.pipeline().usable_threads(std::clamp<size_t>(wanted, 1, plan.tasks() + 1));
}

// Calls encode(encoder, thread, slice) to append each slice's ids, and deliver(ids, thread, task)
// after each task. Returns how many ids each text has.
template <class Encode, class Deliver>
std::vector<int64_t> encode_tasks(const Engine& engine, const WorkPlan& plan,
                                  const BatchOptions& options, Interrupt& interrupt, Encode encode,
                                  Deliver deliver) {
    const size_t threads = threads_for(engine, plan, options.threads);
    std::vector<std::optional<Engine::Lease>> leases(threads);
    std::vector<int64_t> slice_counts(plan.slices.size());
    run_tasks(plan.tasks(), threads, interrupt, [&](size_t thread, size_t task) {
        std::optional<Engine::Lease>& lease = leases[thread];
        const Engine::Lease& encoder = lease ? *lease : lease.emplace(engine);
        Buffer<TokenId>& ids = encoder->ids;
        for (const Slice& slice : plan.slices_of(task)) {
            if (slice.starts_document) ids.append(options.before_each);
            encode(encoder, thread, slice);
            if (slice.ends_document) ids.append(options.after_each);
            encoder->end_text();
        }
        size_t index = plan.task_starts[task], begin = 0;
        encoder->finish_texts([&](size_t end) {
            slice_counts[index++] = static_cast<int64_t>(end - begin);
            begin = end;
        });
        deliver(ids, thread, task);
    });

    std::vector<int64_t> counts;
    for (size_t index = 0; index < plan.slices.size(); ++index) {
        if (index == 0 || plan.slices[index].starts_document) counts.push_back(0);
        counts.back() += slice_counts[index];
    }
    return counts;
}

void finish(FlatIds& flat, const std::vector<int64_t>& counts, size_t id_size) {
    std::partial_sum(counts.begin(), counts.end(), std::back_inserter(flat.offsets));
    flat.ids.shrink(static_cast<size_t>(flat.offsets.back()) * id_size);
}

// One thread's spans and words, laid out as the result has them.
struct SpanColumns {
    void add_none(size_t count) {
        spans.set_end(std::fill_n(spans.room(2 * count), 2 * count, 0));
        words.set_end(std::fill_n(words.room(count), count, ~uint32_t{0}));
    }

    // Appends the tokens in `found`. range_of(i) gives the span of token i.
    template <class RangeOf>
    void add_found(RangeOf range_of) {
        uint32_t* span = spans.room(2 * found.size());
        uint32_t* word = words.room(found.size());
        for (size_t i = 0; i < found.size(); ++i) {
            const Range range = range_of(i);
            *span++ = static_cast<uint32_t>(range.begin);
            *span++ = static_cast<uint32_t>(range.end);
            *word++ = found[i].word;
        }
        spans.set_end(span);
        words.set_end(word);
    }

    Buffer<TokenSpan> found;  // of one text
    Buffer<uint32_t> spans, words;
};

}  // namespace

FlatIds encode_batch(const Engine& engine, const Documents& documents, const AddedTokens& added,
                     const BatchOptions& options, Interrupt& interrupt) {
    const CutFinder cuts(engine.pipeline(), added, interrupt);
    const WorkPlan plan = options.max_ids
                              ? WorkPlan(documents, *options.max_ids * kUsualTokenLength)
                              : WorkPlan(documents, cuts);
    FlatIds flat{ResultMemory(likely_ids(documents, options) * options.id_size), {0}};
    OrderedOutput output(plan.tasks(), flat.ids, options.id_size);
    const auto encode = [&](const Engine::Lease& encoder, size_t, const Slice& slice) {
        if (!options.max_ids) return encoder->add_text(slice, added, interrupt);
        encode_start(encoder, slice, *options.max_ids, cuts, added, interrupt);
    };
    const auto deliver = [&](Buffer<TokenId>& ids, size_t, size_t task) {
        output.deliver(task, ids);
    };
    finish(flat, encode_tasks(engine, plan, options, interrupt, encode, deliver), options.id_size);
    return flat;
}

FlatSpans encode_batch_with_spans(const Engine& engine, const Documents& documents,
                                  const AddedTokens& added, const BatchOptions& options,
                                  const std::optional<Trimming>& trimming, Interrupt& interrupt) {
    constexpr size_t kSize = sizeof(uint32_t);
    const WorkPlan plan(documents, kMaxSpannedLength);
    const size_t likely = likely_ids(documents, options);
    FlatSpans result{{ResultMemory(likely * options.id_size), {0}},
                     ResultMemory(2 * likely * kSize),
                     ResultMemory(likely * kSize)};
    OrderedOutput all_ids(plan.tasks(), result.flat.ids, options.id_size);
    OrderedOutput all_spans(plan.tasks(), result.spans, kSize),
        all_words(plan.tasks(), result.words, kSize);
    std::vector<SpanColumns> by_thread(threads_for(engine, plan, options.threads));

    const auto encode = [&](const Engine::Lease& encoder, size_t thread, const Slice& slice) {
        SpanColumns& columns = by_thread[thread];
        Buffer<TokenSpan>& found = columns.found;
        const size_t first = encoder->ids.size();
        found.clear();
        encoder->encode(slice.text, added, interrupt, found);
        if (slice.starts_document) columns.add_none(options.before_each.size());
        columns.add_found([&](size_t i) {
            if (!trimming) return Range{found[i].begin, found[i].end};
            return trimming->trim(found[i], encoder->ids[first + i], i == 0, engine.decoder());
        });
        columns.add_none(options.after_each.size());
    };
    const auto deliver = [&](Buffer<TokenId>& ids, size_t thread, size_t task) {
        all_ids.deliver(task, ids);
        all_spans.deliver(task, by_thread[thread].spans);
        all_words.deliver(task, by_thread[thread].words);
    };
    finish(result.flat, encode_tasks(engine, plan, options, interrupt, encode, deliver),
           options.id_size);
    const auto count = static_cast<size_t>(result.flat.offsets.back());
    result.spans.shrink(2 * count * kSize);
    result.words.shrink(count * kSize);
    return result;
}

std::vector<int64_t> count_batch(const Engine& engine, const Documents& documents,
                                 const AddedTokens& added, size_t threads, Interrupt& interrupt) {
    const WorkPlan plan(documents, CutFinder(engine.pipeline(), added, interrupt));
    return encode_tasks(
        engine, plan, {.threads = threads}, interrupt,
        [&](const Engine::Lease& encoder, size_t, const Slice& slice) {
            encoder->add_text(slice, added, interrupt);
        },
        [](Buffer<TokenId>& ids, size_t, size_t) { ids.clear(); });
}

}  // namespace tokmill
