// What must hold for any bytes. The tests feed these seeded input, and the fuzzers their own.
#pragma once

#include "pretokenize/grammar.h"
#include "split/pipeline.h"

#define CHECK(condition) ((condition) ? void() : ::tokmill::fail(#condition, __FILE__, __LINE__))

namespace tokmill {

[[noreturn]] void fail(const char* condition, const char* file, int line);

// The grammars that plain::Pattern implements.
inline constexpr Grammar kGrammars[] = {
    {.family = Grammar::kGpt2, .max_digits = 0},
    {.family = Grammar::kGpt2, .max_digits = 1},
    {.family = Grammar::kCl100k, .max_digits = 3, .whole_trailing_space = true},
    {.family = Grammar::kCl100k, .max_digits = 2},
    {.family = Grammar::kCl100k, .max_digits = 1},
    {.family = Grammar::kO200k, .max_digits = 3, .slash_in_tail = true},
};

Pipeline pipeline_of(const Grammar& grammar);

// The first byte chooses a pipeline. On the rest, every kernel gives the plain matcher's pieces,
// and cutting at a safe cut changes none.
void check_splitting(Bytes input);

constexpr size_t kPatternBytes = 24;

// The first bytes choose a pattern. On the rest, its tables, its plain steps and a backtracking
// matcher agree, and its safe cuts change nothing, alone or in a chain.
void check_patterns(Bytes input);

// The first byte chooses an engine, whose cache stays warm. On the rest, ids equal the plain
// encoder's and decode back.
void check_encoding(Bytes input);

// The same with a new vocabulary made from the text: one over bytes, and one over characters.
void check_vocabularies(Bytes text);

// Checks a model over characters, with ties and fallback, whole and cut in two.
void check_chars(Bytes text);

// SentencePiece's compiled rules are refused, or grow no text by more than they say.
void check_char_map(Bytes data);

// The table gives what the rules do grapheme by grapheme, and the same alignments.
void check_precompiled(Bytes char_map, Bytes text);

// BERT's normalizer, the fused split, WordPiece and Unigram each give what their plain ways do.
void check_words(Bytes text);

// The fast path leaves the file, or takes every name out of it.
void check_tokenizer_json(Bytes file);

// The file is refused, or its tokens survive being written and read again.
void check_rank_file(Bytes file);

// What is extracted is valid UTF-8, and survives being written and read again.
void check_json_lines(Bytes lines);

// Every kernel gives the words that a text has between its spaces, a text is near itself, and
// it is found as an evaluation item.
void check_curation(Bytes text);

}  // namespace tokmill
