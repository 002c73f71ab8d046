#include "curate/contamination.h"
#include "curate/duplicates.h"
#include "curate/minhash.h"
#include "properties.h"

namespace tokmill {
namespace {

// A word at the end of its text is always read by characters, which is the plain way.
std::vector<Word> words_between_spaces(Bytes text, Numbers numbers) {
    std::vector<Word> all;
    Words words;
    for (size_t start = 0; start < text.size();) {
        const size_t end = std::min(to_chars(text).find(' ', start), text.size());
        words.assign(text.subspan(start, end - start), numbers);
        all.insert(all.end(), words.view().begin(), words.view().end());
        start = end + 1;
    }
    return all;
}

void check_words_of(Bytes text, Numbers numbers) {
    const std::vector<Word> expected = words_between_spaces(text, numbers);
    Words words;
    for (const Kernel* each : available_kernels()) {
        choose_kernel(each->name);
        words.assign(text, numbers);
        CHECK(std::ranges::equal(words.view(), expected));
    }
}

}  // namespace

void check_curation(Bytes text) {
    for (const Numbers numbers : {Numbers::kKept, Numbers::kAllAlike})
        check_words_of(text, numbers);

    Words words;
    words.assign(text, Numbers::kAllAlike);
    NearDuplicateIndex near(0.8);
    CHECK(!near.add({7, text, {}, 0, ~0U, false}));
    const bool has_shingle = words.size() >= MinHash::kShingleWords;
    CHECK(near.add({8, text, {}, 0, ~0U, false}).has_value() == has_shingle);

    Interrupt never;
    const std::array<int64_t, 2> offsets{0, static_cast<int64_t>(text.size())};
    const EvaluationIndex items({text, offsets}, 1 + text.size() % 15, 4, never);
    words.assign(text, Numbers::kKept);
    CHECK(items.find(words).has_value() == (items.items_too_short() == 0));
    CHECK(text.empty() || hash_128(text) != hash_128(text.first(text.size() - 1)));
}

}  // namespace tokmill
