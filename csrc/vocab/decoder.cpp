#include "vocab/decoder.h"

#include <tuple>

#include "unicode/utf8.h"

namespace tokmill {
namespace {

bool has(const std::vector<TokenId>& sorted, TokenId id) {
    return !sorted.empty() && id >= sorted.front() && id <= sorted.back() &&
           std::ranges::binary_search(sorted, id);
}

template <class Test>
void erase_if(Buffer<TokenId>& ids, Test test) {
    ids.set_end(std::remove_if(ids.data(), ids.data() + ids.size(), test));
}

// Applies tokenizers' clean-up of spaces, which it does to one token at a time.
std::string cleaned_up(std::string text) {
    constexpr std::pair<std::string_view, std::string_view> kChanges[] = {
        {" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
        {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
        {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
    for (const auto& [old_text, new_text] : kChanges) {
        for (size_t at = 0; (at = text.find(old_text, at)) != std::string::npos;
             at += new_text.size())
            text.replace(at, old_text.size(), new_text);
    }
    return text;
}

bool may_need_cleaning(std::string_view name) {
    return name.find_first_of(" .?!,'") != std::string_view::npos;
}

}  // namespace

Decoder::Decoder(const TokenBytes& token_bytes, DecodeRules rules)
    : token_bytes_(token_bytes), rules_(std::move(rules)) {
    std::ranges::sort(rules_.special_ids);
    std::ranges::sort(rules_.byte_ids);
    std::ranges::sort(rules_.literal_space_ids);
}

bool Decoder::is_special(TokenId id) const { return has(rules_.special_ids, id); }

std::pair<TokenId, TokenId> Decoder::range_of_special_ids() const {
    const std::vector<TokenId>& ids = rules_.special_ids;
    return ids.empty() ? std::pair(kNoToken, kNoToken) : std::pair(ids.front(), ids.back());
}

Bytes Decoder::decode(Buffer<TokenId>& ids, const Options& options, Buffer<uint8_t>& out,
                      Interrupt& interrupt) const {
    if (options.skip_special) erase_if(ids, [&](TokenId id) { return is_special(id); });
    out.clear();
    std::ignore = out.room(1);  // so that even no bytes have an address

    const DecodeRules::Strip strip = options.starts_text ? rules_.strip : DecodeRules::kNothing;
    const bool is_plain = strip != DecodeRules::kSpacesOfFirstToken &&
                          rules_.text_overrides.empty() && !options.replaces_broken_runs &&
                          !rules_.word_prefix;
    if (is_plain) {
        append(ids.view(), options.skip_unknown, out, interrupt);
    } else {
        if (options.skip_unknown) erase_if(ids, [&](TokenId id) { return !token_bytes_.find(id); });
        if (rules_.word_prefix) {
            append_words(ids.view(), *rules_.word_prefix, options.starts_text, out);
        } else {
            append_one_by_one(ids.view(), options, out);
        }
    }
    const bool strips = strip == DecodeRules::kOneSpace && !out.empty() && out[0] == ' ';
    return out.view().subspan(strips ? 1 : 0);
}

void Decoder::append(std::span<const TokenId> ids, bool skip_unknown, Buffer<uint8_t>& out,
                     Interrupt& interrupt) const {
    constexpr size_t kIdsAtOnce = 4096;
    while (!ids.empty()) {
        const size_t wanted = std::min(ids.size(), kIdsAtOnce);
        const size_t done = token_bytes_.decode(ids.first(wanted), out);
        if (done < wanted && !skip_unknown) throw UnknownId(ids[done]);
        ids = ids.subspan(std::min(done + 1, wanted));
        if (!ids.empty()) interrupt.check();
    }
}

bool Decoder::is_byte_token(TokenId id) const { return has(rules_.byte_ids, id); }

void Decoder::append_words(std::span<const TokenId> ids, std::string_view prefix, bool starts_text,
                           Buffer<uint8_t>& out) const {
    for (const TokenId id : ids) {
        std::string_view name = to_chars(bytes_of(id));
        const size_t begin = out.size();
        if (!std::exchange(starts_text, false))
            name.starts_with(prefix) ? name.remove_prefix(prefix.size()) : out.push_back(' ');
        out.append(to_bytes(name));
        if (!rules_.cleans_up || !may_need_cleaning(name)) continue;
        const std::string clean = cleaned_up(std::string(to_chars(out.view().subspan(begin))));
        out.set_end(out.data() + begin);
        out.append(to_bytes(clean));
    }
}

Bytes Decoder::bytes_of(TokenId id) const {
    const auto text_overrides = rules_.text_overrides.find(id);
    if (text_overrides != rules_.text_overrides.end()) return to_bytes(text_overrides->second);
    const std::optional<Bytes> bytes = token_bytes_.find(id);
    if (!bytes) throw UnknownId(id);
    return *bytes;
}

void Decoder::append_one_by_one(std::span<const TokenId> ids, const Options& options,
                                Buffer<uint8_t>& out) const {
    const bool strips_first =
        options.starts_text && rules_.strip == DecodeRules::kSpacesOfFirstToken;
    size_t run_size = 0;
    const auto end_run = [&] {
        const Bytes run = out.view().last(std::exchange(run_size, 0));
        if (!options.replaces_broken_runs || valid_utf8_prefix(run) == run.size()) return;
        out.set_end(run.data());
        for (size_t i = 0; i < run.size(); ++i) {
            out.set_end(encode_utf8(kReplacementChar, out.room(4)));
        }
    };
    for (size_t i = 0; i < ids.size(); ++i) {
        const Bytes bytes = bytes_of(ids[i]);
        if (has(rules_.byte_ids, ids[i])) {
            run_size += bytes.size();
        } else {
            end_run();
        }
        out.append(bytes);
        if (i == 0 && strips_first && run_size == 0 && !has(rules_.literal_space_ids, ids[0])) {
            out.set_end(std::remove(out.data(), out.data() + out.size(), ' '));
        }
    }
    end_run();
}

}  // namespace tokmill
