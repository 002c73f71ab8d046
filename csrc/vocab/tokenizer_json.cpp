#include "vocab/tokenizer_json.h"

#include "base/buffer.h"
#include "json/reader.h"

namespace tokmill {
namespace {

// Parses a tokenizer.json. Each method reads one element, and returns whether it was as expected.
class FileParser : JsonReader {
public:
    FileParser(Bytes file, uint8_t* scratch, Rounding rounding)
        : JsonReader(file, scratch, kSpansLines), file_(file), rounding_(rounding) {}

    std::optional<TokenizerJson> parse() {
        const auto member = [&](std::string_view key) {
            return key == "model" ? !std::exchange(has_model_, true) && model() : skip_value();
        };
        if (!object(member) || !has_vocab_) return std::nullopt;
        rest_.append(to_chars(file_.subspan(copied_)));
        NamedTokens names(std::move(names_), merges_, prefix_size_);
        if (scores_.empty() && names.has_repeats()) return std::nullopt;
        return TokenizerJson{std::move(names), std::move(scores_), std::move(rest_)};
    }

private:
    bool model() {
        return object([&](std::string_view key) {
            if (key == "continuing_subword_prefix") return prefix();
            if (key != "vocab" && key != "merges") return skip_value();
            const bool is_vocab = key == "vocab";
            if (std::exchange(is_vocab ? has_vocab_ : has_merges_, true)) return false;
            rest_.append(to_chars(file_.subspan(copied_, position() - copied_))).append("null");
            const bool is_valid = is_vocab ? vocab() : merges();
            copied_ = position();
            return is_valid;
        });
    }

    bool prefix() {
        skip_blanks();
        prefix_size_ = 0;
        if (peek() != '"') return skip_value();
        uint8_t* const start = written();
        const bool is_valid = string();
        prefix_size_ = static_cast<size_t>(written() - start);
        unwrite(start);
        return is_valid;
    }

    bool scored_name() {
        uint8_t* const start = written();
        std::string_view score;
        if (!take_token('[') || !string() || !take_token(',') || !number_text(score)) return false;
        names_.add({start, written()}, static_cast<TokenId>(names_.size()));
        scores_.push_back(to_double(score, rounding_));
        unwrite(start);
        return take_token(']');
    }

    bool vocab() {
        if (take_token('[')) return items(']', [&] { return scored_name(); });
        return object([&](std::string_view name) {
            TokenId id = 0;
            if (!whole_number(id)) return false;
            names_.add(to_bytes(name), id);
            return true;
        });
    }

    bool merges() {
        return take_token('[') && items(']', [&] {
                   uint8_t* const start = written();
                   const bool is_valid = take_token('[') ? pair(start) : spaced_pair(start);
                   unwrite(start);
                   return is_valid;
               });
    }

    bool pair(const uint8_t* start) {
        if (!string()) return false;
        const auto left_size = static_cast<TokenId>(written() - start);
        if (!take_token(',') || !string() || !take_token(']')) return false;
        merges_.add({start, written()}, left_size);
        return true;
    }

    bool spaced_pair(uint8_t* start) {
        if (!string() || std::count(start, written(), ' ') != 1) return false;
        const auto left_size = static_cast<TokenId>(std::find(start, written(), ' ') - start);
        merges_.add({start, std::remove(start + left_size, written(), ' ')}, left_size);
        return true;
    }

    Bytes file_;
    Rounding rounding_;
    size_t copied_ = 0, prefix_size_ = 0;
    std::vector<double> scores_;
    std::string rest_;
    TokenList names_, merges_;
    bool has_model_ = false, has_vocab_ = false, has_merges_ = false;
};

}  // namespace

std::optional<TokenizerJson> read_tokenizer_json(Bytes file, Rounding rounding) {
    Buffer<uint8_t> scratch;
    try {
        return FileParser(file, scratch.room(file.size() + 8), rounding).parse();
    } catch (const InputError&) {
        return std::nullopt;
    }
}

}  // namespace tokmill
