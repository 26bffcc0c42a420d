"""Scripts for `ModelServer` that play the simulated user's model."""

import json

from standins.anthropic import answer, last_said, text_of

NOT_WAITING = answer({"waiting": False, "quotes": [], "answer": ""})
DOES_NOT_KNOW = answer({"waiting": True, "quotes": [], "answer": ""})


def is_for_user(body):
    return text_of(body.get("system")).startswith("You play the user")


def user_says(text, quote=None):
    """`quote`, or else the text itself, must be in the persona."""
    return answer({"waiting": True, "quotes": [quote or text], "answer": text})


def with_user(script, text=None, quote=None):
    """Gives that answer to any message with a question mark, and leaves other requests to `script`."""

    def play(body):
        if not is_for_user(body):
            return script(body)
        if "?" not in json.loads(last_said(body))["agent_message"]:
            return NOT_WAITING
        return user_says(text, quote) if text else DOES_NOT_KNOW

    return play
