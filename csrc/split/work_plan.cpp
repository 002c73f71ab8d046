#include "split/work_plan.h"

namespace tokmill {
namespace {

// About half a millisecond of work: enough to pay for a thread, and its ids stay in the L2 cache.
constexpr size_t kTaskLength = size_t{128} << 10;
constexpr size_t kCostOfSlice = 16;  // so that many empty texts make several tasks too

}  // namespace

WorkPlan::WorkPlan(const Documents& documents, const CutFinder& cuts) {
    slices.reserve(documents.texts.size());
    for (const Text& text : documents.texts) {
        size_t begin = 0;
        do {
            const size_t end = cuts.next(text, begin + kTaskLength);
            add({.text = text.slice(begin, end),
                 .starts_document = begin == 0,
                 .ends_document = end == text.length()},
                end - begin);
            begin = end;
        } while (begin < text.length());
    }
    finish(documents);
}

WorkPlan::WorkPlan(const Documents& documents, size_t length) {
    for (const Text& text : documents.texts) add({text}, std::min(length, text.length()));
    finish(documents);
}

void WorkPlan::add(const Slice& slice, size_t length) {
    slices.push_back(slice);
    task_length_ += length + kCostOfSlice;
    if (task_length_ < kTaskLength) return;
    task_starts.push_back(slices.size());
    task_length_ = 0;
}

void WorkPlan::finish(const Documents& documents) {
    if (task_length_ > 0) task_starts.push_back(slices.size());
    if (documents.first_follows_cut && !slices.empty()) slices[0].starts_document = false;
}

}  // namespace tokmill
