"""Plain references for `curate`, and corpora with planted duplicates."""

import random
import unicodedata

import regex

UNSPACED = r"[\p{Han}\u3040-\u30ff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]"
SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]


def words_of(text, folds_numbers=True):
    if folds_numbers:
        text = regex.sub(r"\p{N}+([.,]\p{N}+)?", "0", text)
    text = regex.sub(r"[\xad\u200c\u200d\u2060]", "", text)
    text = regex.sub(r"[^\p{L}\p{M}\p{N}]", " ", text)
    text = unicodedata.normalize("NFKD", text).casefold().replace("ı", "i")
    text = regex.sub(r"\p{Mn}", "", unicodedata.normalize("NFD", text))
    return regex.sub(UNSPACED, r" \g<0> ", text).split()


def runs_of(words, length):
    return {tuple(words[at : at + length]) for at in range(len(words) - length + 1)}


def shingles_of(text):
    return runs_of(words_of(text), 5)


def jaccard(first, second):
    return len(first & second) / len(first | second) if first and second else 0


def random_words(generator, count):
    return ["".join(generator.choices(SYLLABLES, k=3)) for _ in range(count)]


def edited(generator, words, changes):
    words = list(words)
    for at in generator.sample(range(len(words)), changes):
        words[at] = random_words(generator, 1)[0]
    return words


def corpus_with_near_duplicates(count, seed=0):
    """Most texts are an earlier one with a few words changed, so every similarity occurs."""
    generator, texts = random.Random(seed), []
    for _ in range(count):
        if texts and generator.random() < 0.6:
            words = generator.choice(texts)
            share = generator.choice([0, 0.004, 0.008, 0.015, 0.03, 0.06])
            texts.append(edited(generator, words, round(share * len(words))))
        else:
            texts.append(random_words(generator, generator.choice([12, 60, 150, 300])))
    return [" ".join(words) for words in texts]


def similar_pairs(texts, least):
    """Returns the similarity of each such pair. Only pairs with no common shingle are not tried."""
    shingles, holders, found = list(map(shingles_of, texts)), {}, {}
    for later, own in enumerate(shingles):
        for earlier in {each for shingle in own for each in holders.get(shingle, ())}:
            if (similarity := jaccard(shingles[earlier], own)) >= least:
                found[earlier, later] = similarity
        for shingle in own:
            holders.setdefault(shingle, []).append(later)
    return found


def texts_in(store):
    documents = map(store.document, range(store.num_documents))
    return [store.encoding.decode(ids[:-1]) for ids in documents]


def shards_of(store):
    """Returns what the files hold, which their names end in a hash of."""
    return sorted(path.name.partition("-g")[2][2:] for path in store.path.rglob("*-g*"))
