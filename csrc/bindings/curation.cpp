// What `curate` does to every document.
#include <pybind11/stl.h>

#include <deque>
#include <mutex>

#include "bindings/engine.h"
#include "bindings/gil.h"
#include "curate/contamination.h"
#include "curate/duplicates.h"
#include "curate/minhash.h"

namespace tokmill {
namespace {

using KeyArray = py::array_t<uint64_t, py::array::c_style | py::array::forcecast>;
using Strings = std::pair<py::object, Int64Array>;  // some bytes, and where each string starts

// Keeps Python's strings alive while the GIL is released.
class HeldTexts {
public:
    explicit HeldTexts(const Strings& strings)
        : data_(strings.first),
          offsets_(span_of(strings.second).begin(), span_of(strings.second).end()),
          texts(data_.bytes(), offsets_) {}

    size_t size_in_bytes() const { return data_.bytes().size(); }

private:
    HeldBuffer data_;
    std::vector<int64_t> offsets_;  // a copy, so that no other thread can change them

public:
    TextList texts;
};

void require_size(const Int64Array& values, size_t size) {
    if (span_of(values).size() != size) throw InputError("each text needs one value");
}

KeyArray hash_texts(const Strings& strings) {
    const HeldTexts held(strings);
    KeyArray hashes({held.texts.size(), size_t{2}});
    uint64_t* out = hashes.mutable_data();
    without_gil([&](Interrupt&) {
        for (size_t i = 0; i < held.texts.size(); ++i)
            out = std::ranges::copy(hash_128(held.texts[i]), out).out;
    });
    return hashes;
}

KeyArray band_keys(const Strings& strings, const Int64Array& salts, double similarity) {
    const HeldTexts held(strings);
    require_size(salts, held.texts.size());
    MinHash minhash(similarity);
    KeyArray keys({held.texts.size(), minhash.bands()});
    uint64_t* out = keys.mutable_data();
    without_gil([&, salt = span_of(salts)](Interrupt& interrupt) {
        for (size_t i = 0; i < held.texts.size(); ++i) {
            interrupt.check();
            const bool has_shingle = minhash.assign(held.texts[i], static_cast<uint64_t>(salt[i]));
            for (size_t band = 0; band < minhash.bands(); ++band)
                *out++ = has_shingle ? minhash.band_key(band) : 0;
        }
    });
    return keys;
}

// The next output of SplitMix64 from each state.
KeyArray split_mix(const KeyArray& states) {
    KeyArray outputs(states.size());
    std::transform(states.data(), states.data() + states.size(), outputs.mutable_data(),
                   [](uint64_t state) { return scramble(state + kGoldenRatio); });
    return outputs;
}

Int64Array prompt_keys(const Strings& strings) {
    const HeldTexts held(strings);
    std::vector<int64_t> keys(held.texts.size());
    without_gil([&](Interrupt& interrupt) {
        Words words;
        for (size_t i = 0; i < keys.size(); ++i) {
            interrupt.check();
            keys[i] = static_cast<int64_t>(prompt_key(held.texts[i], words));
        }
    });
    return copy_to_array(keys);
}

Int64Array first_equal(const KeyArray& keys) {
    if (keys.ndim() != 2) throw InputError("each key must be a row");
    const std::span<const uint64_t> all(keys.data(), static_cast<size_t>(keys.size()));
    const auto width = static_cast<size_t>(keys.shape(1));
    return copy_to_array(
        without_gil([&](Interrupt& interrupt) { return first_equal_keys(all, width, interrupt); }));
}

Int64Array find_items(const EvaluationIndex& index, const Strings& strings) {
    const HeldTexts held(strings);
    std::vector<int64_t> items(held.texts.size(), -1);
    without_gil([&](Interrupt& interrupt) {
        Words words;
        for (size_t i = 0; i < items.size(); ++i) {
            interrupt.check();
            words.assign(held.texts[i], Numbers::kKept);
            if (const auto item = index.find(words)) items[i] = static_cast<int64_t>(*item);
        }
    });
    return copy_to_array(items);
}

// These two change, so only one thread at a time may use one.
template <class Inner>
struct Guarded {
    template <class Argument>
    explicit Guarded(Argument argument) : inner(argument) {}

    std::unique_lock<std::mutex> lock() {
        std::unique_lock held(mutex, std::try_to_lock);
        if (!held.owns_lock()) throw InputError("another thread is using it");
        return held;
    }

    Inner inner;
    std::mutex mutex;
};

Int64Array add_documents(Guarded<NearDuplicateIndex>& index, const Strings& strings,
                         const std::vector<Strings>& answer_strings, const Int64Array& numbers,
                         const Int64Array& salts, const Int64Array& shared_bands,
                         int64_t first_removable) {
    const HeldTexts held(strings);
    const std::deque<HeldTexts> answers(answer_strings.begin(), answer_strings.end());
    std::vector<NearDuplicateIndex::Document> documents(held.texts.size());
    for (const Int64Array* values : {&numbers, &salts, &shared_bands})
        require_size(*values, documents.size());
    for (const HeldTexts& each : answers) require_size(numbers, each.texts.size());
    for (size_t i = 0; i < documents.size(); ++i) {
        documents[i] = {.number = span_of(numbers)[i],
                        .text = held.texts[i],
                        .answers = {},
                        .salt = static_cast<uint64_t>(span_of(salts)[i]),
                        .shared_bands = static_cast<uint32_t>(span_of(shared_bands)[i]),
                        .is_always_kept = span_of(numbers)[i] < first_removable};
        for (const HeldTexts& each : answers) documents[i].answers.push_back(each.texts[i]);
    }
    std::vector<int64_t> matches;
    const auto lock = index.lock();
    without_gil([&](Interrupt& interrupt) {
        for (const NearDuplicateIndex::Document& document : documents) {
            interrupt.check();
            matches.push_back(index.inner.add(document).value_or(-1));
        }
    });
    return copy_to_array(matches);
}

void join_pairs(Guarded<DisjointSets>& sets, const Int64Array& firsts, const Int64Array& seconds) {
    const std::span<const int64_t> ones = span_of(firsts), others = span_of(seconds);
    require_size(seconds, ones.size());
    const auto lock = sets.lock();
    for (size_t i = 0; i < ones.size(); ++i) sets.inner.join(ones[i], others[i]);
}

Int64Array roots_of(Guarded<DisjointSets>& sets, const Int64Array& numbers) {
    Int64Array roots(numbers.size());
    const auto lock = sets.lock();
    std::ranges::transform(span_of(numbers), roots.mutable_data(),
                           [&](int64_t number) { return sets.inner.root_of(number); });
    return roots;
}

// Each special token becomes a space, so that a template's markers are no words and join none.
template <class Id>
void decode_without_specials(const Decoder& decoder, Bytes stored, DecodeBuffers& scratch,
                             Buffer<uint8_t>& out, Interrupt& interrupt) {
    const size_t count = stored.size() / sizeof(Id);
    const auto [lowest, highest] = decoder.range_of_special_ids();
    for (size_t at = 0; at < count; ++at) {
        scratch.ids.clear();
        TokenId* ids = scratch.ids.room(count - at);
        for (; at < count; ++at) {
            const TokenId id = load<Id>(&stored[at * sizeof(Id)]);
            if (id - lowest <= highest - lowest && decoder.is_special(id)) [[unlikely]]
                break;
            *ids++ = id;
        }
        scratch.ids.set_end(ids);
        out.append(decoder.decode(scratch.ids, {.skip_unknown = true}, scratch.bytes, interrupt));
        out.push_back(' ');
    }
}

py::tuple decode_documents(const PyEngine& engine, const Strings& strings, size_t id_size) {
    const HeldTexts held(strings);
    const auto decode =
        id_size == 2 ? decode_without_specials<uint16_t> : decode_without_specials<uint32_t>;
    JoinedTexts texts;
    without_gil([&](Interrupt& interrupt) {
        DecodeBuffers scratch;
        constexpr size_t kUsualBytesPerToken = 6;
        std::ignore =
            texts.bytes.room(held.size_in_bytes() / (id_size == 2 ? 2 : 4) * kUsualBytesPerToken);
        for (size_t i = 0; i < held.texts.size(); ++i) {
            decode(engine.decoder(), held.texts[i], scratch, texts.bytes, interrupt);
            texts.end_text();
        }
    });
    return data_and_offsets(texts);
}

}  // namespace

void bind_curation(py::module_& module) {
    module.attr("MAX_NGRAM") = EvaluationIndex::kMaxNgram;
    module.attr("MAX_BANDS") = MinHash::kMaxBands;
    module.def("decode_documents", decode_documents, "engine"_a, "ids"_a, "id_size"_a);
    module.def("hash_texts", hash_texts, "texts"_a);
    module.def("band_keys", band_keys, "texts"_a, "salts"_a, "similarity"_a);
    module.def("split_mix", split_mix, "states"_a);
    module.def("prompt_keys", prompt_keys, "prompts"_a);
    module.def("first_equal_keys", first_equal, "keys"_a);
    py::class_<EvaluationIndex>(module, "EvaluationIndex")
        .def(py::init([](const Strings& items, size_t ngram, size_t least_words) {
                 const HeldTexts held(items);
                 return without_gil([&](Interrupt& interrupt) {
                     return std::make_unique<EvaluationIndex>(held.texts, ngram, least_words,
                                                              interrupt);
                 });
             }),
             "items"_a, "ngram"_a, "least_words"_a)
        .def("items_too_short", &EvaluationIndex::items_too_short)
        .def("find", find_items, "texts"_a);
    py::class_<Guarded<NearDuplicateIndex>>(module, "NearDuplicateIndex")
        .def(py::init<double>(), "similarity"_a)
        .def("add", add_documents, "texts"_a, "answers"_a, "numbers"_a, "salts"_a, "shared_bands"_a,
             "first_removable"_a);
    py::class_<Guarded<DisjointSets>>(module, "DisjointSets")
        .def(py::init<size_t>(), "size"_a)
        .def("join", join_pairs, "firsts"_a, "seconds"_a)
        .def("roots_of", roots_of, "numbers"_a);
}

}  // namespace tokmill
