"""BERT's vocab.txt: a token to a line, with BERT's defaults for everything else."""

from __future__ import annotations

import re

from tokmill import _native
from tokmill._base.checked_json import Json
from tokmill._base.errors import refuse
from tokmill._formats.huggingface.classes import class_defaults, class_name
from tokmill._formats.huggingface.config import USUAL_ROLES, Config
from tokmill._formats.huggingface.reading import read_content
from tokmill._formats.tokenizer_file import TokenizerFile, Vocabulary
from tokmill._tokenizer.definition import Definition
from tokmill._tokenizer.white_space import WHITE_SPACE

_ROLES = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")}


def recognises(file: TokenizerFile) -> bool:
    if file.is_json:
        return False
    has_a_known_line = re.search(rb"\[(PAD|UNK|CLS)\][^!-~\n]*\n", file.data[: 1 << 16])
    return file.path.name == "vocab.txt" or bool(has_a_known_line)


def read(file: TokenizerFile) -> Definition:
    config = Config(file.find)
    kind = class_name(config.settings, config.of_model)
    if kind not in ("", "Bert", "MPNet") or (not kind and config.of_model.get("model_type")):
        what = kind or config.of_model["model_type"]
        refuse(f"{what} without a tokenizer.json, since nothing says how it splits text")
    text = file.data.decode("utf-8-sig").removesuffix("\n")
    lines = [line.rstrip(WHITE_SPACE) for line in text.split("\n")]
    pairs = _native.TokenList.of_pairs((line.encode(), i) for i, line in enumerate(lines))
    names = _native.NamedTokens(pairs, _native.TokenList.of_pairs([]))

    named = config.special_entries_by_role()
    usual = class_defaults(config.settings, config.of_model, over_chars=True) or _ROLES
    roles = {role: text for role, text in usual.items() if role.endswith("_token")}
    roles |= {role: entry["content"] for role, entry in named.items()}
    ids = {role: names.id_of(text.encode()) for role, text in roles.items()}
    needed = ("unk_token", "cls_token", "sep_token")
    missing = [roles[role] for role in needed if ids[role] is None]
    if missing:
        raise ValueError(
            f"it has no line {missing[0]}, so it is not a whole vocabulary of BERT's kind; "
            "load its model's folder or tokenizer.json"
        )
    ends = {role: [roles[f"{role}_token"], ids[f"{role}_token"]] for role in ("cls", "sep")}
    in_order = dict.fromkeys([*(role for role in USUAL_ROLES if role in roles), *roles])
    entries = [named.get(role, {"content": roles[role], "special": True}) for role in in_order]
    if kind == "MPNet":  # its class has the mask take the space before it
        entries = [each | {"lstrip": each["content"] == roles["mask_token"]} for each in entries]
    has_capitals = any(len(line) == 1 and "A" <= line <= "Z" for line in lines)
    if kind and has_capitals and "do_lower_case" not in config.settings:
        raise ValueError(
            "it has capital letters, and yet transformers would lower-case all text; set "
            "do_lower_case in the tokenizer_config.json, as the model was trained"
        )
    content: Json = {
        "added_tokens": entries,
        "role_to_token": roles,
        # If the settings say nothing, a capital among the tokens shows that case is kept.
        "normalizer": _normalizer(lowercases=not has_capitals),
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "RobertaProcessing" if kind == "MPNet" else "BertProcessing",
            **ends,
        },
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": roles["unk_token"],
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }
    definition = read_content(file.name, content, config, Vocabulary(names))
    if len(set(lines)) < len(lines) and any(t.id >= len(lines) for t in definition.added_tokens):
        refuse("a vocab.txt with a repeated line and added tokens, which would share ids")
    return definition


def _normalizer(lowercases: bool) -> Json:
    return {
        "type": "BertNormalizer",
        "clean_text": True,
        "handle_chinese_chars": True,
        "lowercase": lowercases,
    }
