// What must hold for any bytes. The tests feed these seeded input, and the fuzzers their own.
#pragma once

#include "pretokenize/grammar.h"
#include "split/pipeline.h"

#define CHECK(condition) ((condition) ? void() : ::tokmill::fail(#condition, __FILE__, __LINE__))

namespace tokmill {

[[noreturn]] void fail(const char* condition, const char* file, int line);

Pipeline pipeline_of(const Grammar& grammar);

// Every kernel gives the plain matcher's pieces, and cutting at a safe cut changes none.
void check_splitting(Bytes text);

// The first bytes choose a pattern. On the rest, its tables, its plain steps and a backtracking
// matcher agree, and its safe cuts change nothing, alone or in a chain.
void check_patterns(Bytes input);

// With a vocabulary made from the text, ids equal the plain encoder's and decode back.
void check_encoding(Bytes text);

// The same for a model over characters, with ties and fallback, whole and cut in two.
void check_chars(Bytes text);

// The fast path leaves the file, or takes every name out of it.
void check_tokenizer_json(Bytes file);

// The file is refused, or its tokens survive being written and read again.
void check_rank_file(Bytes file);

// What is extracted is valid UTF-8, and survives being written and read again.
void check_json_lines(Bytes lines);

}  // namespace tokmill
