// Seeded tests of the core, for running under sanitizers and on other CPUs.
#include <sys/mman.h>

#include <cstdio>
#include <random>

#include "encode/batch.h"
#include "rows/sampler.h"
#include "targets.h"
#include "train/piece_counter.h"
#include "train/trainer.h"

namespace tokmill {
namespace {

// Runs `use` on a copy that ends exactly where an unreadable page begins.
template <class Use>
void at_page_end(std::string_view text, Use use) {
    const size_t size = (text.size() / page_size() + 1) * page_size();
    const Pages pages(size + page_size());
    CHECK(mprotect(pages.as<char>() + size, page_size(), PROT_NONE) == 0);
    char* start = pages.as<char>() + size - text.size();
    std::ranges::copy(text, start);
    use(to_bytes({start, text.size()}));
}

void test_kernels_agree(Bytes text) {
    std::vector<uint8_t> padded(text.begin(), text.end());
    padded.resize(text.size() + kReadPadding, 'b');
    std::vector<BlockMasks> expected(block_count(text.size())), found = expected;
    const Kernel& portable = *portable_kernel();
    portable.classify(padded.data(), text.size(), expected.data());
    const size_t pair = std::min(to_chars(text).find(" a"), text.size());
    for (const Kernel* other : available_kernels()) {
        other->classify(padded.data(), text.size(), found.data());
        CHECK(std::memcmp(found.data(), expected.data(), found.size() * sizeof(BlockMasks)) == 0);
        CHECK(other->find_pair(padded.data(), text.size(), to_bytes(" "), to_bytes("a")) == pair);
    }
}

// Each kernel must go as far as it can, and write no more than the input's size.
void test_json_text_agrees(Bytes text) {
    std::string json;
    for (const uint8_t byte : text) {
        const size_t escape = std::string_view("\n\t\"\\").find(static_cast<char>(byte));
        json += escape < 4 ? std::string{'\\', "nt\"\\"[escape]}
                           : std::string(1, static_cast<char>(byte));
    }
    at_page_end(json, [&](Bytes input) {
        for (const Kernel* each : available_kernels()) {
            std::vector<uint8_t> out(input.size());
            const Copied copied = each->copy_json_text(input, out.data());
            CHECK(to_chars(text).starts_with(to_chars(Bytes(out).first(copied.written))));
            CHECK(copied.read + 3 * kBlockSize > input.size() || input[copied.read] < ' ');
        }
    });
}

void test_utf8_check(Bytes text) {
    size_t valid = 0;
    while (valid < text.size() && decode_utf8(text, valid).code != kInvalidChar)
        valid += decode_utf8(text, valid).size;
    CHECK(valid_utf8_prefix(text) == valid);
}

// The pieces take each size from 1 to 40 in turn.
void test_keys_agree(Bytes text) {
    std::vector<uint8_t> padded(text.begin(), text.end());
    padded.resize(text.size() + kReadPadding, 'b');
    std::vector<uint32_t> bounds{0};
    while (bounds.back() + 40 <= text.size()) {
        bounds.push_back(bounds.back() + static_cast<uint32_t>(bounds.size() + text[0]) % 40 + 1);
    }
    const size_t count = bounds.size() - 1;
    bounds.resize(bounds.size() + kKeysAtOnce);
    const PieceList pieces{padded.data(), bounds.data(), bounds.data() + 1, count};
    const QuickHash hash{{32767, 16385, 20011, 30001, 17777, 29123, 25555, 18181}};
    for (const Kernel* each : available_kernels()) {
        std::vector<PieceKey> keys(count + kKeysAtOnce);
        std::vector<uint32_t> offsets(keys.size());
        each->make_keys(pieces, hash, 13, keys.data(), offsets.data());
        for (size_t i = 0; i < count; ++i) {
            CHECK(keys[i] == key_of(pieces[i].data(), pieces[i].size()));
            CHECK(offsets[i] == (hash(keys[i]) >> 13) * 64);
        }
    }
}

void test_windows(Bytes bytes) {
    if (bytes.size() < 40) return;
    const Bytes ids = bytes.last(bytes.size() / 2 * 2);
    const TokenStream stream({ids.first(6), {}, ids.subspan(6)}, 2, false);
    const size_t length = 9, rows = stream.size() - length;
    const RowPicker picker({{rows, 0, 0}}, {}, Order::kShuffled, 1, 1);
    const Rows windows{.tokens = &stream, .windows = {.size = length + 1, .stride = 1}};
    const Sampler sampler({windows}, picker, {Form::kShifted, length, 0});
    std::vector<int64_t> x(rows * length), y(rows * length);
    sampler.fill(0, rows, rows, {x.data(), y.data(), nullptr});
    for (size_t i = 0; i < y.size(); ++i) {
        const uint8_t* at = &ids[2 * (picker.pick(i / length).row + i % length)];
        CHECK(x[i] == load<uint16_t>(at) && y[i] == load<uint16_t>(at + 2));
    }
}

// Each byte is a token, and a document ends after each that is a multiple of eight.
void test_packing(Bytes bytes) {
    const TokenStream stream({bytes}, 1, false);
    std::vector<int64_t> ends;
    for (size_t i = 0; i < bytes.size(); ++i) {
        if (bytes[i] % 8 == 0 || i + 1 == bytes.size()) ends.push_back(static_cast<int64_t>(i + 1));
    }
    const auto length = static_cast<uint32_t>(bytes.size() % 70 + 1);
    const ShardIndex shard{bytes.size(), ends};
    Interrupt interrupt;
    const Packing packing({&shard, 1}, nullptr, {length, TooLong::kSplit, true}, interrupt);
    const Rows rows{.tokens = &stream, .packing = &packing};
    const RowWriter writer{Form::kPacked, length, -1};
    std::vector<int64_t> ids(length), labels(length), positions(length), found;
    for (size_t row = 0; row < packing.rows(); ++row) {
        writer.fill(rows, row, {ids.data(), labels.data(), positions.data()}, 0);
        std::ranges::copy_if(ids, std::back_inserter(found), [](int64_t id) { return id >= 0; });
    }
    CHECK(std::ranges::is_permutation(found, bytes));
}

void test_wide_text(Bytes bytes) {
    const Bytes units = bytes.last(bytes.size() / 2 * 2);
    const Text text(units.data(), units.size() / 2, Text::kUcs2);
    Buffer<uint8_t> slow;
    for (size_t at = 0; at < text.length(); at += text.char_at(at).size) {
        slow.set_end(encode_utf8(text.char_at(at).code, slow.room(4)));
    }
    for (const Kernel* each : available_kernels()) {
        Buffer<uint8_t> fast;
        each->append_utf8(text, fast);
        CHECK(std::ranges::equal(fast.view(), slow.view()));
    }
}

TokenList byte_tokens() {
    TokenList bytes;
    for (TokenId id = 0; id < 256; ++id) bytes.add(std::array{static_cast<uint8_t>(id)}, id);
    return bytes;
}

// Whoever knows the seed can make long pieces collide: a factor of the hash becomes zero.
void test_colliding_pieces() {
    const std::string seed(reinterpret_cast<const char*>(kProcessSeed.data()), sizeof(uint64_t));
    const std::string first = "a piece:" + seed + "its tail",
                      second = "another:" + seed + "its tail";
    CHECK(PieceCache::long_key(to_bytes(first)) == PieceCache::long_key(to_bytes(second)));

    const Engine engine(byte_tokens(), {}, {}, Pipeline({}, {}));
    const Engine::Lease encoder(engine);
    const AddedTokens added{AddedTokenSet({{"<between>", '|'}}), {}, {}};
    const std::string text = first + "<between>" + second, expected = first + '|' + second;
    Interrupt never;
    for (int round = 0; round < 2; ++round) {  // as misses, and then from the cache
        encoder->ids.clear();
        encoder->encode({Text(to_bytes(text))}, added, never);
        CHECK(std::ranges::equal(encoder->ids.view(), to_bytes(expected)));
    }
}

void test_properties() {
    test_colliding_pieces();
    std::mt19937 random(1);
    for (size_t round = 0; round < 1500; ++round) {
        for (const Target& target : targets()) {
            // check_splitting takes one pipeline at a time and is cheap, so it runs more often.
            for (size_t times = target.check == check_splitting ? 12 : 1; times > 0; --times) {
                at_page_end(target.seed(random, round), target.check);
            }
        }
        const std::string text = text_seed(random, round);
        for (const auto check : {test_kernels_agree, test_json_text_agrees, test_utf8_check,
                                 test_keys_agree, test_windows, test_packing, test_wide_text}) {
            at_page_end(text, check);
        }
    }
}

TokenList train(const Text& text, size_t threads) {
    Interrupt never;
    PieceCounter counter(pipeline_of({}), {}, threads);
    counter.add_texts({{&text, 1}}, never);
    const TokenList bytes = byte_tokens();
    Trainer trainer(counter.take(never), {bytes, {}, 256}, {.merges = 30, .threads = threads},
                    never);
    while (trainer.tokens().size() < 3000) CHECK(trainer.merge_next(never).has_value());
    return trainer.tokens();
}

void test_threads() {
    std::mt19937 random(2);
    const std::string bytes = awkward_text(random, 400'000);
    const Text text(to_bytes(bytes));
    const TokenList tokens = train(text, 1), shared = train(text, 5);
    for (size_t i = 0; i < tokens.size(); ++i)
        CHECK(std::ranges::equal(tokens.bytes(i), shared.bytes(i)));

    const Engine engine(tokens, {}, {}, pipeline_of({}));
    const auto encode = [&](size_t threads, const AddedTokens& added) {
        Interrupt never;
        const FlatIds flat = encode_batch(engine, {{&text, 1}}, added, {.threads = threads}, never);
        return std::vector(flat.ids.as<TokenId>(), flat.ids.as<TokenId>() + flat.offsets[1]);
    };
    const std::vector<TokenId> expected = encode(1, {});
    std::vector<std::thread> callers;
    for (size_t threads = 2; threads < 6; ++threads) {
        callers.emplace_back([&, threads] {
            bool refused = false;
            try {
                encode(threads, {{}, {}, AddedTokenSet({{"a b!", 0}})});
            } catch (const DisallowedSpecial&) {
                refused = true;
            }
            CHECK(refused && encode(threads, {}) == expected);
        });
    }
    for (std::thread& caller : callers) caller.join();
}

}  // namespace
}  // namespace tokmill

int main(int count, char** arguments) {
    CHECK(count == 2);
    if (std::string_view(arguments[1]) == "threads") {
        tokmill::test_threads();
    } else {
        tokmill::test_properties();
    }
    for (const tokmill::Kernel* kernel : tokmill::available_kernels()) {
        std::printf("checked with the %s kernel\n", kernel->name.data());
    }
}
