// Documents from any object that exports Arrow's capsules.
#include "bindings/texts.h"

namespace tokmill {
namespace {

// Moves the structure out of its capsule, whose destructor then does nothing.
template <class Structure>
arrow::Owned<Structure> take_from_capsule(const py::object& capsule, const char* name) {
    auto* inside = static_cast<Structure*>(PyCapsule_GetPointer(capsule.ptr(), name));
    if (inside == nullptr) throw py::error_already_set();
    if (inside->release == nullptr) throw py::value_error("this Arrow data was already consumed");
    arrow::Owned<Structure> taken(new Structure(*inside));
    inside->release = nullptr;
    return taken;
}

template <class Structure>
arrow::Owned<Structure> read_from_stream(arrow::Stream& stream,
                                         int (*call)(arrow::Stream*, Structure*)) {
    arrow::Owned<Structure> result(new Structure{});
    if (call(&stream, result.get()) == 0) return result;
    const char* reason = stream.get_last_error(&stream);
    throw py::value_error(std::string("reading the Arrow stream failed: ") +
                          (reason != nullptr ? reason : "it gave no reason"));
}

// Throws TypeError for a table, since iterating over one would quietly encode the names of its
// columns.
bool is_column_of_texts(const arrow::Schema& schema) {
    if (std::string_view(schema.format) == "+s") {
        throw py::type_error("`texts` is a table; pass one column of it, such as table['text']");
    }
    return holds_texts(schema);
}

void append(Texts& texts, const arrow::Schema& schema, arrow::Owned<arrow::Array> array) {
    append_texts(schema, *array, texts);
    texts.arrays.push_back(std::move(array));
}

}  // namespace

std::optional<Texts> texts_of_arrow(const py::object& source) {
    Texts texts;
    if (py::hasattr(source, "__arrow_c_array__")) {
        const py::tuple capsules = source.attr("__arrow_c_array__")();
        const auto schema = take_from_capsule<arrow::Schema>(capsules[0], "arrow_schema");
        if (!is_column_of_texts(*schema)) return std::nullopt;
        append(texts, *schema, take_from_capsule<arrow::Array>(capsules[1], "arrow_array"));
        return texts;
    }
    if (!py::hasattr(source, "__arrow_c_stream__")) return std::nullopt;
    const auto stream =
        take_from_capsule<arrow::Stream>(source.attr("__arrow_c_stream__")(), "arrow_array_stream");
    const auto schema = read_from_stream(*stream, stream->get_schema);
    if (!is_column_of_texts(*schema)) return std::nullopt;
    while (true) {
        auto chunk = read_from_stream(*stream, stream->get_next);
        if (chunk->release == nullptr) return texts;
        append(texts, *schema, std::move(chunk));
    }
}

}  // namespace tokmill
