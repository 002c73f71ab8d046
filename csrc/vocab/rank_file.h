// tiktoken's vocabulary format: a line for each token, with its bytes in base64 and its rank.
#pragma once

#include "vocab/token_list.h"

namespace tokmill {

// Accepts a BOM, blank lines and any line ends. An InputError starts with the line number.
TokenList parse_rank_file(Bytes file);

// Writes the tokens in order of rank.
std::string write_rank_file(const TokenList& tokens);

}  // namespace tokmill
