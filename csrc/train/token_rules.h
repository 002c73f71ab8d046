// Which new tokens may be made.
#pragma once

#include <set>
#include <string>

#include "vocab/token_list.h"

namespace tokmill {

class TokenRules {
public:
    size_t max_size = kMaxTokenSize;
    size_t max_words = 0;           // runs of anything but ASCII white space; 0 for any number
    bool whole_characters = false;  // valid UTF-8, or the start of one character

    // No new token may have these bytes.
    void reserve(std::string token) { reserved_.insert(std::move(token)); }

    // No new token may be a prefix or a suffix of this one. Where any two neighbours that make a
    // token merge, it would let that old token be made, in place of newer ones.
    void keep_unreachable(const std::string& token);

    bool allows(Bytes left, Bytes right) const;

private:
    std::set<std::string> reserved_, unreachable_, unreachable_reversed_;
};

}  // namespace tokmill
