#include "bindings/keywords.h"

#include <pybind11/stl.h>

#include "bindings/texts.h"

namespace tokmill {
namespace {

bool is_mutable_collection(py::handle value) {
    return Py_IS_TYPE(value.ptr(), &PySet_Type) || PyList_CheckExact(value.ptr());
}

// Of any other type, equal values might mean different things, and reading one might use it up.
bool is_plain_value(py::handle value) {
    return value.is_none() || PyUnicode_CheckExact(value.ptr()) ||
           PyTuple_CheckExact(value.ptr()) || PyFrozenSet_CheckExact(value.ptr()) ||
           is_mutable_collection(value);
}

bool names_tokens(py::handle value) {
    return !value.is_none() && !PyUnicode_Check(value.ptr()) && py::len(value) > 0;
}

py::object snapshot(py::handle value) {
    return is_mutable_collection(value) ? value.attr("copy")()
                                        : py::reinterpret_borrow<py::object>(value);
}

bool is_same(py::handle given, const py::object& kept) {
    if (given.is(kept)) return true;
    if (Py_TYPE(given.ptr()) != Py_TYPE(kept.ptr())) return false;
    if (PyAnySet_CheckExact(given.ptr())) {
        const Py_ssize_t size = PySet_GET_SIZE(given.ptr());
        if (size != PySet_GET_SIZE(kept.ptr())) return false;
        if (size == 0) return true;
    }
    return given.equal(kept);
}

}  // namespace

const KeywordCache::Answer* KeywordCache::find(const Keywords& keywords) const {
    for (const std::atomic<const Answer*>& slot : answers_) {
        const Answer* const answer = slot.load(std::memory_order_acquire);
        if (answer == nullptr) break;
        if (answer->adds_special_tokens == keywords.adds_special_tokens &&
            is_same(keywords.disallowed, answer->disallowed) &&
            is_same(keywords.allowed, answer->allowed)) {
            return answer;
        }
    }
    return nullptr;
}

std::unique_ptr<const KeywordCache::Answer> KeywordCache::ask(const Keywords& keywords,
                                                              py::handle texts) const {
    auto answer = std::make_unique<Answer>();
    answer->allowed = snapshot(keywords.allowed);
    answer->disallowed = snapshot(keywords.disallowed);
    answer->adds_special_tokens = keywords.adds_special_tokens;
    const py::object all_texts = PyTuple_Check(texts.ptr())
                                     ? py::reinterpret_borrow<py::object>(texts)
                                     : py::object(py::make_tuple(texts));
    const py::tuple found =
        interpret_(all_texts, answer->allowed, answer->disallowed, answer->adds_special_tokens);
    answer->owner_of_added = found[0];
    answer->meaning = {&answer->owner_of_added.cast<const AddedTokens&>(),
                       found[1].cast<std::vector<TokenId>>(),
                       found[2].cast<std::vector<TokenId>>()};
    answer->is_reusable = found[3].cast<bool>() && is_plain_value(keywords.allowed) &&
                          is_plain_value(keywords.disallowed);
    return answer;
}

void KeywordCache::keep(std::unique_ptr<const Answer> answer) {
    if (!answer->is_reusable) return;
    if (find({answer->allowed, answer->disallowed, answer->adds_special_tokens}) != nullptr) return;
    // Sets of tokens can be endless in number, and must leave room for the defaults.
    const bool is_usual = !names_tokens(answer->allowed) && !names_tokens(answer->disallowed);
    const size_t room = is_usual ? answers_.size() : answers_.size() / 2;
    for (std::atomic<const Answer*>& slot : std::span(answers_).first(room)) {
        const Answer* empty = nullptr;
        if (!slot.compare_exchange_strong(empty, answer.get())) continue;
        std::ignore = answer.release();
        return;
    }
}

}  // namespace tokmill
