#include "regex/program.h"

#include <map>
#include <tuple>

namespace tokmill {
namespace {

using Index = Program::Index;
using Node = Program::Node;

constexpr size_t kMaxSteps = size_t{1} << 17;

// One point of the pattern: its node in the main graph, and then in the copy of each atomic group
// around it. The innermost copy decides every choice, for all of them.
using Point = std::vector<Index>;

// Where to go after a part of the pattern. A loop must know whether its last round took anything.
struct Next {
    Point after_text, after_nothing;

    bool operator<(const Next& other) const {
        return std::tie(after_text, after_nothing) <
               std::tie(other.after_text, other.after_nothing);
    }
};

Next always(const Point& point) { return {point, point}; }

// Builds the graph from its end to its start.
class Compiler {
public:
    Point compile(const Regex& regex, Next next) {
        if (!regex.can_be_empty) next.after_nothing = next.after_text;
        take_step();
        const auto [entry, is_new] = compiled_.try_emplace({&regex, next});
        if (is_new) entry->second = compile_anew(regex, next);
        return entry->second;
    }

    std::vector<Node> nodes{2};
    std::vector<CharSet> sets;

private:
    Point compile_anew(const Regex& regex, const Next& next) {
        switch (regex.kind) {
            case Regex::kChar:
                return one_char(regex.chars, next.after_text);
            case Regex::kSequence:
                return sequence(regex, next);
            case Regex::kChoice:
                return choice(regex, next);
            case Regex::kRepeat:
                return repeat(regex, next);
            case Regex::kAtomic:
                return atomic(regex, next);
            case Regex::kAhead:
            case Regex::kBehind:
                break;
        }
        return look_around(regex, next.after_nothing);
    }

    Point one_char(const CharSet& chars, Point next) {
        const uint32_t set = index_of(chars);
        for (Index& index : next) index = add({.kind = Node::kChar, .set = set, .yes = index});
        return next;
    }

    // The ways into `item`, for text that has and has not been taken before it.
    Next before(const Regex& item, const Next& next) {
        return {compile(item, always(next.after_text)), compile(item, next)};
    }

    Point sequence(const Regex& regex, Next next) {
        for (size_t i = regex.items.size(); i-- > 0;) next = before(*regex.items[i], next);
        return next.after_nothing;
    }

    Point choice(const Regex& regex, const Next& next) {
        Point rest(next.after_text.size(), Program::kFail);
        for (size_t i = regex.items.size(); i-- > 0;) {
            rest = either(compile(*regex.items[i], next), rest);
        }
        return rest;
    }

    Point repeat(const Regex& regex, const Next& exit) {
        const Regex& item = *regex.items[0];
        const auto round_or_exit = [&](const Next& round) {
            const auto prefer = [&](const Point& more, const Point& done) {
                return regex.greedy ? either(more, done) : either(done, more);
            };
            const Point after_text = prefer(round.after_text, exit.after_text);
            if (exit.after_text == exit.after_nothing) return always(after_text);
            return Next{after_text, prefer(round.after_nothing, exit.after_nothing)};
        };

        Next next = exit;
        if (regex.most) {
            for (uint32_t count = regex.least; count < *regex.most; ++count) {
                next = round_or_exit(before(item, next));
            }
        } else {
            // A round that takes nothing ends the loop, as in Perl.
            Point again = exit.after_text;
            for (Index& index : again) index = add({});
            next = round_or_exit({compile(item, {again, exit.after_text}),
                                  compile(item, {again, exit.after_nothing})});
            for (size_t i = 0; i < again.size(); ++i) {
                nodes[again[i]] = {
                    .kind = Node::kBranch, .test = Program::kAccept, .yes = next.after_text[i]};
            }
            // This makes the last required round the loop's own, and not a copy.
            if (next.after_nothing == next.after_text) next.after_nothing = again;
            next.after_text = again;
        }
        for (uint32_t count = 0; count < regex.least; ++count) next = before(item, next);
        return next.after_nothing;
    }

    Point atomic(const Regex& regex, Next next) {
        next.after_text.push_back(Program::kAccept);
        next.after_nothing.push_back(Program::kAccept);
        Point entry = compile(*regex.items[0], next);
        entry.pop_back();
        return entry;
    }

    Point look_around(const Regex& regex, const Point& next) {
        const Index test = regex.kind == Regex::kAhead
                               ? compile(*regex.items[0], always({Program::kAccept}))[0]
                               : add({.kind = Node::kBehind, .set = index_of(regex.chars)});
        const Point fail(next.size(), Program::kFail);
        return regex.negated ? branch(test, fail, next) : branch(test, next, fail);
    }

    Point either(const Point& first, const Point& second) {
        return branch(first.back(), first, second);
    }

    Point branch(Index test, Point yes, const Point& no) {
        for (size_t i = 0; i < yes.size(); ++i) {
            yes[i] = add({.kind = Node::kBranch, .test = test, .yes = yes[i], .no = no[i]});
        }
        return yes;
    }

    // Equal nodes are shared, which keeps the automata small. A loop's placeholder is always new.
    Index add(const Node& node) {
        take_step();
        const auto index = static_cast<Index>(nodes.size());
        if (node.kind != Node::kEnd) {
            const auto [entry, is_new] =
                known_.try_emplace({node.kind, node.set, node.test, node.yes, node.no}, index);
            if (!is_new) return entry->second;
        }
        nodes.push_back(node);
        return index;
    }

    uint32_t index_of(const CharSet& chars) {
        const auto [entry, is_new] = set_indices_.try_emplace(chars, sets.size());
        if (is_new) sets.push_back(chars);
        return static_cast<uint32_t>(entry->second);
    }

    void take_step() {
        if (++steps_ > kMaxSteps) throw PatternTooLarge();
    }

    std::map<std::pair<const Regex*, Next>, Point> compiled_;
    std::map<std::tuple<Node::Kind, uint32_t, Index, Index, Index>, Index> known_;
    std::map<CharSet, size_t> set_indices_;
    size_t steps_ = 0;
};

// Lists the nodes that can be reached, each branch after those that it names. That is possible
// because every cycle in the graph takes a character.
std::vector<Index> in_order(const std::vector<Node>& nodes, Index start) {
    std::vector<Index> order{Program::kFail, Program::kAccept}, roots{start}, path;
    std::vector<bool> is_listed(nodes.size());
    is_listed[Program::kFail] = is_listed[Program::kAccept] = true;
    while (!roots.empty() || !path.empty()) {
        if (path.empty()) {
            path.push_back(roots.back());
            roots.pop_back();
        }
        const Index index = path.back();
        const Node& node = nodes[index];
        const size_t length = path.size();
        for (const Index named : {node.test, node.yes, node.no}) {
            if (node.kind == Node::kBranch && !is_listed[named]) path.push_back(named);
        }
        if (path.size() > length) continue;
        path.pop_back();
        if (is_listed[index]) continue;
        is_listed[index] = true;
        order.push_back(index);
        if (node.kind == Node::kChar) roots.push_back(node.yes);
    }
    return order;
}

}  // namespace

Program::Program(const Regex& regex, bool skips_empty) {
    Compiler compiler;
    const Index entry = compiler.compile(regex, {{kAccept}, {skips_empty ? kFail : kAccept}})[0];
    const std::vector<Index> order = in_order(compiler.nodes, entry);
    std::vector<Index> renumbered(compiler.nodes.size());
    for (Index index = 0; index < order.size(); ++index) renumbered[order[index]] = index;
    for (const Index old : order) {
        Node& node = nodes.emplace_back(compiler.nodes[old]);
        for (Index* named : {&node.test, &node.yes, &node.no}) *named = renumbered[*named];
    }
    sets = std::move(compiler.sets);
    start = renumbered[entry];
}

}  // namespace tokmill
