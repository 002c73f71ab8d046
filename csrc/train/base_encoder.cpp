#include "train/base_encoder.h"

namespace tokmill {
namespace {

TokenList ordered_by_id(const TokenList& tokens, size_t id_count) {
    if (id_count > kMaxTokens) throw InputError("over the limit of 2,000,000 tokens");
    std::vector<Bytes> by_id(id_count);
    for (size_t index = 0; index < tokens.size(); ++index) {
        if (tokens.id(index) >= id_count) throw InputError("a token has the id of a new one");
        by_id[tokens.id(index)] = tokens.bytes(index);
    }
    TokenList ordered;
    for (TokenId id = 0; id < id_count; ++id) ordered.add(by_id[id], id);
    return ordered;
}

// Returns each byte's id. It is empty unless the ids are those of the 256 bytes and nothing else.
std::vector<TokenId> find_byte_ids(const TokenList& by_id) {
    std::vector<TokenId> ids(256, kNoToken);
    if (by_id.size() != ids.size()) return {};
    for (TokenId id = 0; id < by_id.size(); ++id) {
        if (by_id.bytes(id).size() == 1) ids[by_id.bytes(id)[0]] = id;
    }
    return std::ranges::count(ids, kNoToken) == 0 ? ids : std::vector<TokenId>();
}

// Sets a spare unknown id, so that text that the vocabulary cannot encode is not an error, and a
// true unknown token joins nothing.
MergeRules with_spare_unknown(MergeRules rules) {
    rules.fallback.unknown = BaseEncoder::kNoOrdinaryToken;
    return rules;
}

// Long pieces seldom repeat, but the words in them do.
Pipeline cutting_at_seams(const BpeModel& model) {
    Pipeline::PreTokenizers stages = model.seams();
    if (model.is_plain_over_bytes()) {
        stages.insert(stages.begin(),
                      std::make_shared<ByteSeams>(model.merges(), model.token_bytes()));
    }
    return {{}, std::move(stages)};
}

}  // namespace

BaseEncoder::BaseEncoder(const TokenList& tokens, const MergeRules& rules, size_t id_count,
                         size_t threads)
    : by_id_(ordered_by_id(tokens, id_count)),
      byte_ids_(find_byte_ids(by_id_)),
      model_(tokens, {}, with_spare_unknown(rules)),
      seams_(cutting_at_seams(model_)),
      encoders_(threads) {
    for (TokenId id = 0; id < id_count; ++id) is_ordinary_.push_back(!by_id_.bytes(id).empty());
}

std::span<const TokenId> BaseEncoder::encode(size_t thread, Bytes piece, Interrupt& interrupt) {
    std::unique_ptr<Encoder>& encoder = encoders_[thread];
    if (!encoder) encoder = std::make_unique<Encoder>(model_, seams_, /*two_steps=*/nullptr);
    encoder->reset();
    encoder->encode({Text(piece)}, none_added_, interrupt);
    for (TokenId& id : std::span(encoder->ids.data(), encoder->ids.size())) {
        if (id >= is_ordinary_.size() || !is_ordinary_[id]) id = kNoOrdinaryToken;
    }
    return encoder->ids.view();
}

}  // namespace tokmill
