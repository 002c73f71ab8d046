"""Conversations for the chat tests, each awkward in its own way."""

from itertools import groupby


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


SYSTEM = {"role": "system", "content": "Be brief."}
WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Tells the weather <now> & later.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string", "description": "Such as Zürich."}},
            "required": ["city"],
        },
    },
}
CALL = {
    "id": "abcdefghi",
    "type": "function",
    "function": {"name": "get_weather", "arguments": {"city": "Köln"}},
}
RESULT = {"role": "tool", "tool_call_id": "abcdefghi", "name": "get_weather", "content": "Drizzle"}

PLAIN_TALK = {
    "one turn": [user("What is 2+2?"), assistant("Four.")],
    "a system message": [
        SYSTEM,
        user("Hi"),
        assistant("Hello 世界!"),
        user("Bye"),
        assistant("Go."),
    ],
    "the same words": [user("Echo"), assistant("Echo"), user("Echo"), assistant("Echo")],
    "the word assistant": [
        user("assistant"),
        assistant("assistant"),
        user("a"),
        assistant("model"),
    ],
    "spaces to trim": [user(" Hi \n"), assistant("\n Hello \n"), user("So?"), assistant(" Yes ")],
    "a question last": [user("Hi"), assistant("Hello"), user("Still there?")],
}
REASONING = [
    user("Hi"),
    assistant("Hello", reasoning_content="A greeting."),
    user("2+2?"),
    assistant("Four", reasoning_content="Add them."),
]
TOOL_USE = [user("Weather?"), assistant("", tool_calls=[CALL]), RESULT, assistant("It is wet.")]


def learned_texts(decode, ids, mask):
    """Returns the text of each run of learned tokens."""
    runs = groupby(zip(ids, mask, strict=True), lambda pair: pair[1])
    return [decode([token for token, _ in run]) for is_learned, run in runs if is_learned]
