#include "targets.h"

namespace tokmill {
namespace {

using Atoms = std::vector<std::string_view>;

// Besides each class and width: truncated characters, overlong forms, surrogates, and F5 to FF.
const Atoms kTextAtoms = {
    "a",
    "b",
    "Z",
    "s",
    "ll",
    "'",
    "'S",
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "/",
    "!",
    "1",
    "a b",
    "\xC3\xA9",
    "\xC5\xBF",
    "\xCC\x81",
    "\xC2\xA0",
    "\xC2\xBD",
    "\xE3\x80\x80",
    "\xE4\xB8\xAD",
    "\xE6\x96\x87",
    "\xE3\x80\x82",
    "\xF0\x9F\x98\x80",
    "\xF0\x9D\x90\x80",
    "\xE3\x80\x87",
    "\xE3\x83\xBB",
    "\x01",
    "\xE4\xB8",
    "\xE6",
    "\xF0\x9F\x98",
    "\x80",
    "\xC0\x80",
    "\xED\xA0\x80",
    "\xF4\x90\x80\x80",
    "\xF5\x80\x80\x80",
    "\xF8",
    "\xFF",
};
const Atoms kRankAtoms = {"YQ== 1\n", "YWI= 22\r\n", "YWJj",        "=",           " ",
                          "7",        "\n",          "99999999999", "\xEF\xBB\xBF"};
const Atoms kJsonAtoms = {
    "{\"t\":\"plain text here\"}\n",
    R"({"t":")",
    R"({"a":[1,-2.5e3,{}],"t":")",
    "\"}\n",
    "\"}",
    "text",
    "\\n",
    "\\",
    "\\u00e9",
    "\\ud83d",
    "\\udc4d",
    "\\u1",
    "\xE4\xB8\xAD",
    "\xE4",
    "\n",
    R"({"a":[[)",
    "tru",
};

std::string jumble(std::mt19937& random, const Atoms& atoms, size_t count) {
    std::string text;
    for (size_t i = 0; i < count; ++i) {
        const std::string_view atom = atoms[random() % atoms.size()];
        for (size_t times = random() % 60 == 0 ? 40 : 1; times > 0; --times) text += atom;
    }
    return text;
}

std::string noise(std::mt19937& random, size_t size) {
    std::string bytes(size, ' ');
    for (char& byte : bytes) byte = static_cast<char>(random());
    return bytes;
}

template <size_t kChoices>
std::string choices_and_text(std::mt19937& random, size_t round) {
    const std::string choices = noise(random, kChoices);
    return choices + text_seed(random, round);
}

std::string rank_file_seed(std::mt19937& random, size_t round) {
    return jumble(random, kRankAtoms, round % 6);
}

std::string json_lines_seed(std::mt19937& random, size_t round) {
    return jumble(random, kJsonAtoms, round % 7);
}

std::string tokenizer_json_seed(std::mt19937& random, size_t round) {
    std::string file = R"({"model": {"vocab": {"a": 0, "\u2581": 1, "a▁": 2}, "merges": [)";
    file += round % 2 == 0 ? R"("a ▁"]}})" : R"(["a", "▁"]]}})";
    const char damage = "\"\\ ]}a"[random() % 6];
    file[random() % file.size()] = damage;
    return file.substr(0, random() % (2 * file.size()));
}

// One rule, which writes "b c" for a space, and perhaps a damaged byte.
std::string char_map_seed(std::mt19937& random, size_t round) {
    std::array<uint32_t, 1 + 40> size_and_units{40 * sizeof(uint32_t)};
    const std::span units = std::span(size_and_units).subspan(1);
    units[' '] = 1 << 10 | 1 << 8 | ' ';
    units[' ' ^ 1] = 1U << 31;
    std::string map(reinterpret_cast<const char*>(size_and_units.data()), sizeof size_and_units);
    map += "b c";
    const std::string damage = noise(random, round % 2);
    return map.replace(random() % map.size(), damage.size(), damage);
}

constexpr Target kTargets[] = {
    {"splitting", check_splitting, choices_and_text<1>},
    {"patterns", check_patterns, choices_and_text<kPatternBytes>},
    {"encoding", check_encoding, choices_and_text<1>},
    {"vocabularies", check_vocabularies, text_seed},
    {"rank_file", check_rank_file, rank_file_seed},
    {"json_lines", check_json_lines, json_lines_seed},
    {"tokenizer_json", check_tokenizer_json, tokenizer_json_seed},
    {"char_map", check_char_map, char_map_seed},
    {"curation", check_curation, text_seed},
};

}  // namespace

std::span<const Target> targets() { return kTargets; }

std::string awkward_text(std::mt19937& random, size_t atoms) {
    return jumble(random, kTextAtoms, atoms);
}

std::string text_seed(std::mt19937& random, size_t round) {
    return round % 5 == 0 ? noise(random, round % 200) : awkward_text(random, round % 90);
}

}  // namespace tokmill
