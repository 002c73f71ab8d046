#include "rows/token_stream.h"

#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "base/mapped_file.h"
#include "base/pages.h"
#include "simd/kernel.h"

namespace tokmill {
namespace {

template <class Id>
void widen_scalar(const uint8_t* ids, size_t count, int64_t* out) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 ids are numbers, not characters.
    for (size_t i = 0; i < count; ++i) out[i] = load<Id>(ids + i * sizeof(Id));
}

}  // namespace

TokenStream::TokenStream(std::vector<Bytes> extents, size_t id_size, bool is_signed)
    : extents_(std::move(extents)), id_size_(id_size), is_signed_(is_signed) {
    if (id_size > 8 || !std::has_single_bit(id_size))
        throw InputError("ids must have 1, 2, 4 or 8 bytes");
    for (const Bytes extent : extents_) starts_.push_back(size() + extent.size() / id_size);
}

void TokenStream::check_range(uint64_t start, uint64_t count) const {
    if (start > size() || count > size() - start) {
        throw InputError(std::to_string(count) + " tokens from " + std::to_string(start) +
                         " run past the end, at " + std::to_string(size()));
    }
}

template <class Visit>
void TokenStream::for_each_run(uint64_t start, uint64_t count, Visit visit) const {
    check_range(start, count);
    auto extent =
        static_cast<size_t>(std::ranges::upper_bound(starts_, start) - starts_.begin()) - 1;
    for (; count > 0; ++extent) {
        const uint64_t run = std::min(count, starts_[extent + 1] - start);
        visit(extents_[extent].subspan((start - starts_[extent]) * id_size_, run * id_size_));
        start += run;
        count -= run;
    }
}

void TokenStream::copy(uint64_t start, uint64_t count, uint8_t* out) const {
    for_each_run(start, count, [&](Bytes run) { out = std::ranges::copy(run, out).out; });
}

void TokenStream::widen(uint64_t start, uint64_t count, int64_t* out) const {
    const auto convert =
        id_size_ == 1   ? (is_signed_ ? widen_scalar<int8_t> : widen_scalar<uint8_t>)
        : id_size_ == 2 ? (is_signed_ ? widen_scalar<int16_t> : kernel().widen_uint16)
        : id_size_ == 4 ? (is_signed_ ? widen_scalar<int32_t> : kernel().widen_uint32)
                        : widen_scalar<int64_t>;
    for_each_run(start, count, [&](Bytes run) {
        convert(run.data(), run.size() / id_size_, out);
        out += run.size() / id_size_;
    });
}

bool TokenStream::any_nonzero(uint64_t start, uint64_t count) const {
    bool found = false;
    for_each_run(start, count,
                 [&](Bytes run) { found = found || std::ranges::any_of(run, std::identity{}); });
    return found;
}

void TokenStream::prefetch(uint64_t start, uint64_t count) const {
    constexpr size_t kCacheLine = 64;
    for_each_run(start, count, [](Bytes run) {
        for (size_t at = 0; at < run.size(); at += kCacheLine) tokmill::prefetch(&run[at]);
    });
}

void TokenStream::read_ahead(uint64_t start, uint64_t count) const {
    for_each_run(start, count, tokmill::read_ahead);
}

}  // namespace tokmill
