#include "bindings/keywords.h"

#include <pybind11/stl.h>

#include "bindings/texts.h"

namespace tokmill {
namespace {

bool is_mutable_collection(py::handle value) {
    return Py_IS_TYPE(value.ptr(), &PySet_Type) || PyList_CheckExact(value.ptr());
}

// Whether the value can be a cache key. With other types, equal values might mean different things,
// and reading one might consume it.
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

const KeywordCache::Entry* KeywordCache::find(const Keywords& keywords) const {
    for (const std::atomic<const Entry*>& slot : entries_) {
        const Entry* const entry = slot.load(std::memory_order_acquire);
        if (entry == nullptr) break;
        if (entry->adds_special_tokens == keywords.adds_special_tokens &&
            is_same(keywords.disallowed, entry->disallowed) &&
            is_same(keywords.allowed, entry->allowed)) {
            return entry;
        }
    }
    return nullptr;
}

std::unique_ptr<const KeywordCache::Entry> KeywordCache::make_entry(const Keywords& keywords,
                                                                    py::handle texts) const {
    auto entry = std::make_unique<Entry>();
    entry->allowed = snapshot(keywords.allowed);
    entry->disallowed = snapshot(keywords.disallowed);
    entry->adds_special_tokens = keywords.adds_special_tokens;
    const py::object all_texts = PyTuple_Check(texts.ptr())
                                     ? py::reinterpret_borrow<py::object>(texts)
                                     : py::object(py::make_tuple(texts));
    const py::tuple found =
        interpret_(all_texts, entry->allowed, entry->disallowed, entry->adds_special_tokens);
    entry->owner_of_added = found[0];
    entry->plan = {&entry->owner_of_added.cast<const AddedTokens&>(),
                   found[1].cast<std::vector<TokenId>>(), found[2].cast<std::vector<TokenId>>()};
    entry->is_reusable = found[3].cast<bool>() && is_plain_value(keywords.allowed) &&
                         is_plain_value(keywords.disallowed);
    return entry;
}

void KeywordCache::insert(std::unique_ptr<const Entry> entry) {
    if (!entry->is_reusable) return;
    if (find({entry->allowed, entry->disallowed, entry->adds_special_tokens}) != nullptr) return;
    // Callers may pass any number of token sets, so half the entries are kept for the defaults.
    const bool is_usual = !names_tokens(entry->allowed) && !names_tokens(entry->disallowed);
    const size_t room = is_usual ? entries_.size() : entries_.size() / 2;
    for (std::atomic<const Entry*>& slot : std::span(entries_).first(room)) {
        const Entry* empty = nullptr;
        if (!slot.compare_exchange_strong(empty, entry.get())) continue;
        std::ignore = entry.release();
        return;
    }
}

}  // namespace tokmill
