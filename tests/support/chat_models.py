"""Small tokenizers and templates for the chat tests, each loaded by us and by transformers."""

import tokenizers
import tokmill
import transformers
from tokenizers import pre_tokenizers

SPECIALS = ["<|im_start|>", "<|im_end|>"]
_PROMPT = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    + _PROMPT
)
# It trims, writes tools and calls, and drops all reasoning but the last.
AGENT = (
    "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role + '\n' }}"
    "{% if m.reasoning_content and loop.last %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content | trim }}"
    "{% for call in m.tool_calls %}<call>{{ call.function.name }}"
    "{% for key, value in call.function.arguments.items() %} {{ key }}={{ value | tojson }}"
    "{% endfor %}</call>{% endfor %}<|im_end|>\n{% endfor %}" + _PROMPT
)


def both_tokenizers(folder, specials=SPECIALS, template=None, eos="</s>"):
    """Each byte is a token."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = tokenizers.Tokenizer(
        tokenizers.models.BPE({c: i for i, c in enumerate(alphabet)}, [])
    )
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.add_special_tokens(["<s>", "</s>", *specials])
    theirs = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token=eos, chat_template=template
    )
    theirs.save_pretrained(folder)
    return tokmill.load_encoding(folder), theirs


def tiny_model(vocab_size):
    transformers.set_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(
        vocab_size=vocab_size,
        num_attention_heads=2,
        initializer_range=0.5,
        use_cache=False,
        **sizes,
    )
    return transformers.LlamaForCausalLM(config)
