// What turns a piece into ids: BPE, WordPiece or Unigram. A model never changes, so threads share
// it, each through a worker of its own. The cache and the splitter are the same for all.
#pragma once

#include <memory>
#include <vector>

#include "pretokenize/pieces.h"
#include "vocab/token_bytes.h"

namespace tokmill {

// A worker may take the pieces that the cache lacks in batches: at most this many, of at most this
// size.
inline constexpr size_t kMaxBatchedPieces = 64, kMaxBatchedPieceSize = 32;

// Stands in for a piece's ids, where those depend on what comes before it in its word.
inline constexpr TokenId kUnsettled = kNoToken;

// What becomes of a character, or a byte, that has no token.
struct Fallback {
    std::vector<TokenId> byte_ids;  // none, or 256 with kNoToken for those that are missing
    TokenId unknown = kNoToken;     // for what has no byte tokens
    bool fuses_unknown = false;     // one id stands for a whole run

    TokenId byte_id(uint8_t byte) const { return byte_ids.empty() ? kNoToken : byte_ids[byte]; }
    bool has_byte_ids_for(Bytes unit) const {
        return std::ranges::all_of(unit, [&](uint8_t byte) { return byte_id(byte) != kNoToken; });
    }

    // Throws InputError if there are byte ids, and not 256.
    void check() const;
};

// Throws the InputError for a character or a byte that has no token.
[[noreturn]] void throw_missing(Bytes unit);

// The callbacks and state that a worker needs from the current encode call.
class Call {
public:
    // A vocabulary may list a special token among its own. Text becomes it only if it is allowed.
    virtual bool allows(TokenId special) = 0;

    // Returns the piece's word, up to the piece's end. Without seams, that is the piece itself.
    virtual Bytes word_up_to(Bytes piece) = 0;

    Interrupt* interrupt = nullptr;
    uint64_t text_number = 0;  // changes whenever the pieces' text may have changed

protected:
    ~Call() = default;
};

// The interface of BPE, WordPiece and Unigram.
class Model {
public:
    // Encodes pieces, and holds one thread's scratch space. No piece is empty, and none gets more
    // ids than it has bytes. Each method throws InputError if a piece needs a token that the
    // vocabulary lacks.
    class Worker {
    public:
        virtual ~Worker() = default;

        // Appends the piece's ids, or kUnsettled.
        virtual void encode(Bytes piece, Buffer<TokenId>& ids, Call& call) = 0;

        // Appends the ids of a piece that gave kUnsettled.
        virtual void settle(Bytes /*piece*/, Buffer<TokenId>& /*ids*/, Call& /*call*/) {}

        // Whether the worker is faster on a batch of short pieces than on each alone.
        virtual bool takes_batches() const { return false; }

        // Appends the ids of a batch, and writes where each piece's ids end. It needs
        // takes_batches().
        virtual void encode_pieces(std::span<const Bytes> /*pieces*/, Buffer<TokenId>& /*ids*/,
                                   size_t* /*ends*/) {}

        // Returns the byte range of the piece that each of its ids stands for.
        virtual std::vector<Range> locate(Bytes piece, Call& call) = 0;

        // Frees the extra memory that a huge piece needed.
        virtual void trim() {}
    };

    // `others` are the tokens that the model itself never makes, such as added ones.
    Model(const TokenList& tokens, const TokenList& others) : token_bytes_(tokens, others) {}
    Model(const Model&) = delete;
    Model& operator=(const Model&) = delete;
    virtual ~Model() = default;

    const TokenBytes& token_bytes() const { return token_bytes_; }

    virtual std::unique_ptr<Worker> make_worker() const = 0;

    // The stages that cut pieces at their seams.
    virtual std::vector<std::shared_ptr<const PreTokenizer>> seams() const { return {}; }

    // How many bytes of a piece this token always stands for, or 0 if only locate() can tell.
    virtual size_t width_of(TokenId id, bool starts_piece) const = 0;

    // Whether tokenizers names this token by the text that it stands for, as Unigram's unknown one.
    virtual bool is_named_by_text(TokenId /*id*/) const { return false; }

    // Whether such a name has one of GPT-2's letters for each byte.
    virtual bool names_bytes() const { return false; }

    // The id of the ordinary token with these bytes, or kNoToken.
    virtual TokenId find(Bytes token) const = 0;

private:
    TokenBytes token_bytes_;
};

}  // namespace tokmill
