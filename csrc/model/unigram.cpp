#include "model/unigram.h"

#include "model/piece_cache.h"
#include "model/viterbi.h"

namespace tokmill {
namespace {

constexpr double kLargestScore = 1e30;  // so that no sum overflows

}  // namespace

// Searches each piece as a text of its own. With sentencepiece's coarse sums, nearly any word can
// depend on all the text before it, so those models can use no other worker.
template <class Sum>
class Unigram::TextWorker : public Worker {
public:
    explicit TextWorker(const Unigram& model)
        : viterbi_(model.trie_, model.options_), seams_(model.seams_.get()) {}

    void encode(Bytes piece, Buffer<TokenId>& ids, Call& call) override {
        search_in_parts(piece, call,
                        [&](Bytes part, size_t) { viterbi_.append_ids(part, ids, call); });
    }

    std::vector<Range> locate(Bytes piece, Call& call) override {
        std::vector<Range> ranges;
        search_in_parts(piece, call, [&](Bytes part, size_t start) {
            for (const auto [begin, end] : viterbi_.ranges(part, call))
                ranges.push_back({start + begin, start + end});
        });
        return ranges;
    }

    void trim() override { viterbi_.trim(); }

protected:
    Viterbi<Sum> viterbi_;

private:
    // Searches from seam to seam, carrying the sum, since a search needs many bytes of memory for
    // each character.
    template <class Use>
    void search_in_parts(Bytes piece, Call& call, Use use) {
        constexpr size_t kPartSize = 1 << 12;
        Sum sum = 0;
        for (size_t start = 0, end = 0; start < piece.size(); start = end) {
            end = seams_ != nullptr ? seams_->next(piece, start + kPartSize) : piece.size();
            const Bytes part = piece.subspan(start, end - start);
            sum = viterbi_.search(part, sum, call);
            use(part, start);
            if (end < piece.size()) call.interrupt->check();
        }
    }

    const UnigramSeams* seams_;
};

// Searches fragments of words, which lie between seams. A fragment is searched from a sum of 0, and
// not from that of the fragments before it, so it is rounded differently. That matters only in a
// near tie, such as among the orders of "--" and "-". Such a fragment is unsettled, and is searched
// within its word.
class Unigram::FragmentWorker final : public TextWorker<double> {
public:
    explicit FragmentWorker(const Unigram& model)
        : TextWorker(model),
          error_per_byte_(model.largest_score_ * UnigramSeams::kMaxSegmentSize * 0x1p-49) {}

    void encode(Bytes piece, Buffer<TokenId>& ids, Call& call) override {
        if (piece.size() > UnigramSeams::kMaxSegmentSize)
            return TextWorker::encode(piece, ids, call);
        if (search_alone(piece, call)) return viterbi_.append_ids(piece, ids, call);
        ids.push_back(kUnsettled);
    }

    void settle(Bytes piece, Buffer<TokenId>& ids, Call& call) override {
        const Bytes word = call.word_up_to(piece);
        if (word.size() > PieceCache::kMaxPieceSize) {
            search_in_word(piece, call);
            return viterbi_.append_ids(piece, ids, call);
        }
        if (settled_.is_crowded()) settled_.renew();
        const PieceKey key = key_for(word);
        PieceCache::Bucket& home = *settled_.index().home(key);
        if (settled_.find(home, key, word, ids)) return;
        const size_t first = ids.size();
        search_in_word(piece, call);
        viterbi_.append_ids(piece, ids, call);
        if (!done_.has_met_special && !viterbi_.has_met_special())
            settled_.add(home, key, word, ids.view().subspan(first));
    }

    std::vector<Range> locate(Bytes piece, Call& call) override {
        if (piece.size() > UnigramSeams::kMaxSegmentSize) return TextWorker::locate(piece, call);
        if (!search_alone(piece, call)) search_in_word(piece, call);
        return viterbi_.ranges(piece, call);
    }

private:
    static PieceKey key_for(Bytes word) {
        if (word.size() > kMaxShortPiece) return PieceCache::long_key(word);
        uint8_t padded[sizeof(PieceKey)] = {};
        std::ranges::copy(word, padded);
        return key_of(padded, word.size());
    }

    // Returns whether the result holds wherever the piece stands.
    bool search_alone(Bytes piece, Call& call) {
        viterbi_.search(piece, 0, call);
        return viterbi_.margin() > error_per_byte_ * static_cast<double>(piece.size());
    }

    // Searches the piece within its word. It resumes after the last such piece, so a long word
    // takes linear time.
    void search_in_word(Bytes piece, Call& call) {
        const Bytes word = call.word_up_to(piece);
        if (done_.text_number != call.text_number || done_.word != word.data())
            done_ = {call.text_number, word.data()};
        for (const Bytes part :
             {word.first(word.size() - piece.size()).subspan(done_.size), piece}) {
            done_.sum = viterbi_.search(part, done_.sum, call);
            done_.has_met_special |= viterbi_.has_met_special();
        }
        done_.size = word.size();
    }

    // How far the latest word has been searched.
    struct Progress {
        uint64_t text_number = 0;
        const uint8_t* word = nullptr;
        size_t size = 0;
        double sum = 0;
        bool has_met_special = false;
    };

    double error_per_byte_;
    Progress done_;
    PieceCache settled_;  // the ids of an unsettled fragment, by its word up to its end
};

Unigram::Unigram(const TokenList& tokens, const TokenList& others, Options options)
    : Model(tokens, others),
      options_(std::move(options)),
      trie_(tokens, options_.scores, options_.special_ids, options_.over_chars),
      largest_score_(std::abs(options_.unknown_score)) {
    options_.fallback.check();
    bool are_ordinary = !options_.scores.empty() && largest_score_ <= kLargestScore;
    for (const double score : options_.scores) {
        are_ordinary &= std::abs(score) <= kLargestScore;
        largest_score_ = std::max(largest_score_, std::abs(score));
    }
    if (!are_ordinary) throw InputError("each token needs a score from -1e30 to 1e30");
    options_.scores = std::vector<double>();  // the trie has them
    if (!options_.over_chars) return;
    std::vector<TokenId> unreliable = options_.special_ids;
    unreliable.push_back(options_.fallback.unknown);
    seams_ = std::make_shared<UnigramSeams>(tokens, unreliable);
}

std::vector<std::shared_ptr<const PreTokenizer>> Unigram::seams() const {
    if (options_.single_precision || seams_ == nullptr) return {};
    return {seams_};
}

std::unique_ptr<Model::Worker> Unigram::make_worker() const {
    if (options_.single_precision) return std::make_unique<TextWorker<float>>(*this);
    return std::make_unique<FragmentWorker>(*this);
}

size_t Unigram::width_of(TokenId id, bool) const {
    const Fallback& fallback = options_.fallback;
    const bool falls_back = id == fallback.unknown || std::ranges::count(fallback.byte_ids, id) > 0;
    return falls_back ? 0 : token_bytes().at(id).size();
}

}  // namespace tokmill
