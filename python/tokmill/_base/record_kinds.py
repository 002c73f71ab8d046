"""The kinds of record that a store may hold. Each store holds one kind."""

TEXT = "text"
CHAT = "chat"
PREFERENCE = "preference"
UNPAIRED = "unpaired"
PROMPT = "prompt"

KINDS = (TEXT, CHAT, PREFERENCE, UNPAIRED, PROMPT)

# A document of these kinds is a prompt and then its answers: two, one or none.
PROMPT_KINDS = (PREFERENCE, UNPAIRED, PROMPT)

# What messages call the records of each kind.
PLURALS = {
    TEXT: "texts",
    CHAT: "conversations",
    PREFERENCE: "preference pairs",
    UNPAIRED: "labelled answers",
    PROMPT: "prompts",
}
