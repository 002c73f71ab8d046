// The calls that programs make on a word or a line at a time, as plain functions.
#include "base/cores.h"
#include "bindings/engine.h"
#include "bindings/keywords.h"
#include "bindings/plain_function.h"
#include "encode/batch.h"

namespace tokmill {
namespace {

constexpr size_t kOneThreadBelow = 256 << 10;  // characters

// Encodes one text, and returns make(ids).
template <class Make>
py::object encode_one(const PyEngine& engine, const Text& text, const SpecialTokenPlan& plan,
                      Make make) {
    if (text.length() >= kOneThreadBelow) {
        const BatchOptions options{thread_count(0), sizeof(TokenId), plan.before, plan.after};
        FlatIds flat = without_gil([&](Interrupt& interrupt) {
            return encode_batch(engine, {{&text, 1}}, *plan.added, options, interrupt);
        });
        return make(std::move(flat));
    }
    const Engine::Lease encoder(engine);
    for (const TokenId id : plan.before) encoder->ids.push_back(id);
    without_gil([&](Interrupt& interrupt) { encoder->encode({text}, *plan.added, interrupt); },
                text.length() >= kKeepGilBelow);
    for (const TokenId id : plan.after) encoder->ids.push_back(id);
    return make(encoder->ids.view());
}

// Converts the ids of encode_one() to a Python list.
struct ToList {
    py::object operator()(std::span<const TokenId> ids) const { return engine.to_list(ids); }
    py::object operator()(const FlatIds& flat) const { return engine.to_list(flat.row(0)); }

    PyEngine& engine;
};

// Converts the ids of encode_one() to a numpy array.
struct ToArray {
    py::object operator()(std::span<const TokenId> ids) const {
        py::array_t<TokenId> array(std::ssize(ids));
        std::ranges::copy(ids, array.mutable_data());
        return array;
    }
    py::object operator()(FlatIds flat) const {
        return to_array(std::move(flat.ids), py::dtype::of<TokenId>());
    }
};

py::object encode_to_list(PyEngine& engine, const Text& text, const SpecialTokenPlan& plan) {
    return encode_one(engine, text, plan, ToList{engine});
}

py::object encode_to_array(PyEngine& engine, const Text& text, const SpecialTokenPlan& plan) {
    return encode_one(engine, text, plan, ToArray{});
}

py::object count_one(PyEngine& engine, const Text& text, const SpecialTokenPlan& plan) {
    const bool is_long = text.length() >= kOneThreadBelow;
    const size_t count = without_gil(
        [&](Interrupt& interrupt) {
            if (is_long) {
                return static_cast<size_t>(
                    count_batch(engine, {{&text, 1}}, *plan.added, thread_count(0), interrupt)[0]);
            }
            const Engine::Lease encoder(engine);
            encoder->encode({text}, *plan.added, interrupt);
            return encoder->ids.size();
        },
        text.length() >= kKeepGilBelow);
    return py::int_(plan.before.size() + count + plan.after.size());
}

// Returns the text as UTF-8. Text that is already UTF-8 is read in place.
Bytes utf8_of(py::handle str_or_bytes, Buffer<uint8_t>& scratch) {
    const Text text =
        PyUnicode_Check(str_or_bytes.ptr()) ? text_of(str_or_bytes) : Text(bytes_of(str_or_bytes));
    if (text.form() == Text::kUtf8) return {text.data(), text.length()};
    text.append_utf8(scratch);
    return scratch.view();
}

// Keeps an engine alive for a function that may outlive its other users.
struct HeldEngine {
    explicit HeldEngine(py::object object)
        : owner(std::move(object)), engine(&owner.cast<PyEngine&>()) {}

    py::object owner;
    PyEngine* engine;
};

py::object encode_function(py::object engine, const py::object& added) {
    const SpecialTokenPlan plan{&added.cast<const AddedTokens&>(), {}, {}};
    return plain_function<1>(
        "encode", [held = HeldEngine(std::move(engine)), owner = added, plan](py::handle text) {
            return encode_to_list(*held.engine, text_of_str(text.ptr()), plan);
        });
}

// Makes the plain functions behind a tokenizer's short calls. Each encoding function takes its
// text, and then the three keywords about special tokens.
class ShortCalls {
public:
    ShortCalls(py::object engine, py::object interpret)
        : held_(std::move(engine)), cache_(std::make_shared<KeywordCache>(std::move(interpret))) {}

    template <auto kCall, bool kTakesBytes = false>
    py::object of_one_text() const {
        return plain_function<4>(
            "encode", [held = held_, cache = cache_](py::handle object, py::handle allowed,
                                                     py::handle disallowed, py::handle adds) {
                const Text text = kTakesBytes ? text_of(object) : text_of_str(object.ptr());
                return cache->with_plan(
                    {allowed, disallowed, is_true(adds)}, object,
                    [&](const SpecialTokenPlan& plan) { return kCall(*held.engine, text, plan); });
            });
    }

    py::object of_batch() const {
        return plain_function<5>("encode_batch", [held = held_, cache = cache_](
                                                     py::handle objects, py::handle allowed,
                                                     py::handle disallowed, py::handle adds,
                                                     py::handle threads) {
            const Texts texts = texts_of_objects(objects, false, false);
            return cache->with_plan({allowed, disallowed, is_true(adds)}, texts.objects,
                                    [&](const SpecialTokenPlan& plan) {
                                        return encode_to_lists(*held.engine, texts, *plan.added,
                                                               threads.cast<size_t>(), plan.before,
                                                               plan.after, std::nullopt);
                                    });
        });
    }

    py::object decode_text() const {
        return plain_function<4>(
            "decode", [held = held_](py::handle tokens, py::handle errors, py::handle skip_unknown,
                                     py::handle skip_special) {
                return tokmill::decode_text(*held.engine, tokens, errors, is_true(skip_unknown),
                                            is_true(skip_special));
            });
    }

    py::object decode_bytes() const {
        return plain_function<4>(
            "decode_bytes", [held = held_](py::handle tokens, py::handle skip_unknown,
                                           py::handle skip_special, py::handle starts_text) {
                return tokmill::decode_bytes(*held.engine, tokens, is_true(skip_unknown),
                                             is_true(skip_special), is_true(starts_text));
            });
    }

    // `as_stored` is for a decoder in Python, whose steps make a token's text depend on its place.
    py::object token_bytes(bool as_stored) const {
        as_stored |= !held_.engine->decoder().changes_tokens();
        return plain_function<1>("token_bytes", [held = held_, as_stored](py::handle token) {
            const TokenId id = read_id(token);
            const std::optional<Bytes> stored = held.engine->model().token_bytes().find(id);
            if (!stored) throw py::key_error(std::to_string(id));
            if (as_stored) return to_python(*stored);
            return tokmill::decode_bytes(*held.engine, py::make_tuple(id), false, false, false);
        });
    }

    py::object encode_piece() const {
        return plain_function<1>("encode_piece", [held = held_](py::handle piece) {
            Buffer<uint8_t> scratch;
            return tokmill::encode_piece(*held.engine, utf8_of(piece, scratch));
        });
    }

    py::object find_token() const {
        return plain_function<1>("find_token", [held = held_](py::handle token) -> py::object {
            Buffer<uint8_t> scratch;
            const TokenId id = held.engine->model().find(utf8_of(token, scratch));
            if (id == kNoToken) return py::none();
            return py::int_(id);
        });
    }

private:
    HeldEngine held_;
    std::shared_ptr<KeywordCache> cache_;
};

}  // namespace

void bind_short_calls(py::module_& module, py::class_<PyEngine>& engine_class) {
    engine_class.def("encode_function", encode_function, "added"_a)
        .def(
            "encode",
            [](PyEngine& engine, py::handle text, const AddedTokens& added) {
                return encode_to_list(engine, text_of_str(text.ptr()), {&added, {}, {}});
            },
            "text"_a, "added"_a);
    py::class_<ShortCalls>(module, "ShortCalls")
        .def(py::init<py::object, py::object>(), "engine"_a, "interpret"_a)
        .def("make_encode", &ShortCalls::of_one_text<encode_to_list>)
        .def("make_encode_to_numpy", &ShortCalls::of_one_text<encode_to_array>)
        .def("make_count", &ShortCalls::of_one_text<count_one, /*kTakesBytes=*/true>)
        .def("make_encode_batch", &ShortCalls::of_batch)
        .def("make_decode_text", &ShortCalls::decode_text)
        .def("make_decode_bytes", &ShortCalls::decode_bytes)
        .def("make_token_bytes", &ShortCalls::token_bytes, "as_stored"_a)
        .def("make_encode_piece", &ShortCalls::encode_piece)
        .def("make_find_token", &ShortCalls::find_token);
}

}  // namespace tokmill
