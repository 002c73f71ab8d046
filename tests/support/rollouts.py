"""Plays a conversation into a Rollout, as a model that samples the canonical ids would."""

import tokmill

from tests.support.conversations import CALL, RESULT, assistant, user


def call_and_results(number, count=1):
    ids = [f"call{number:03}{index:02}" for index in range(count)]
    results = [RESULT | {"tool_call_id": each, "content": f"Rain {each}"} for each in ids]
    return [assistant("", tool_calls=[CALL | {"id": each} for each in ids]), *results]


def conversation_of(letters):
    """Each letter is an answer and then the user's turn (u), a result (t), or two results (p)."""
    messages = [user("Weather?")]
    for number, letter in enumerate(letters):
        if letter == "u":
            messages += [assistant(f"Answer {number}."), user(f"And {number}?")]
        else:
            messages += call_and_results(number, 2 if letter == "p" else 1)
    return messages


def steps_of(messages):
    """Yields the number of each answer, and that of the first message after its replies."""
    answers = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
    yield from zip(answers, [*answers[1:], len(messages)], strict=True)


def replay(enc, messages, template, tools=None, **variables):
    """Returns whether the template kept its history, so that the rollout equals `encode_chat`.

    Otherwise what each step adds must still be how the whole conversation ends.
    """

    def prompt(count):
        options = {"chat_template_kwargs": variables}
        return tokmill.encode_chat(enc, messages[:count], True, template, tools, **options)[0]

    steps = list(steps_of(messages))
    rollout = tokmill.Rollout(enc, messages[: steps[0][0]], tools, template, variables)
    keeps_history = True
    for answer, end in steps:
        before, whole, settled = prompt(answer), prompt(end), rollout.ids
        keeps_history = keeps_history and whole[: len(before)] == before
        rest = whole[len(before) :] if keeps_history else []
        stops = [at for at, token in enumerate(rest) if token in rollout.stop_ids]
        keeps_history = bool(stops)
        sampled = rest[: stops[0] + 1] if stops else enc.encode("Cut off")
        rollout.add_sampled(sampled)
        rollout.add_messages(messages[answer + 1 : end])

        added = rollout.ids[len(settled) + len(sampled) :]
        assert rollout.ids == settled + sampled + added
        assert rollout.mask[len(settled) :] == [1] * len(sampled) + [0] * len(added)
        assert whole[-len(added) :] == added, (enc.decode(added), enc.decode(whole))
        assert all(each["content"] in enc.decode(added) for each in messages[answer + 1 : end])
        assert rollout.ids == whole or not keeps_history, (
            enc.decode(rollout.ids),
            enc.decode(whole),
        )
    return keeps_history
