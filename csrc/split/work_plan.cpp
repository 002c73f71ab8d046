#include "split/work_plan.h"

namespace tokmill {
namespace {

// About half a millisecond of work: enough to pay for a thread, and its ids stay in the L2 cache.
constexpr size_t kTaskLength = size_t{128} << 10;
constexpr size_t kCostOfSlice = 16;  // so that many empty texts make several tasks too

}  // namespace

WorkPlan::WorkPlan(const Documents& documents, const CutFinder& cuts) {
    size_t task_length = 0;
    slices.reserve(documents.texts.size());
    for (const Text& text : documents.texts) {
        size_t begin = 0;
        do {
            const size_t end = cuts.next(text, begin + kTaskLength);
            slices.push_back({.text = text.slice(begin, end),
                              .starts_document = begin == 0,
                              .ends_document = end == text.length()});
            task_length += end - begin + kCostOfSlice;
            if (task_length >= kTaskLength) {
                task_starts.push_back(slices.size());
                task_length = 0;
            }
            begin = end;
        } while (begin < text.length());
    }
    if (task_length > 0) task_starts.push_back(slices.size());
    if (documents.first_follows_cut && !slices.empty()) slices[0].starts_document = false;
}

}  // namespace tokmill
