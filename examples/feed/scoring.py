"""Three ways to have a model score a batch of headlines. Each returns {article id: score from 0 to 9}."""

import json
from string import ascii_lowercase

from openai import OpenAI

TASK = "Score how well each headline fits the reader's interest, from 0 (off topic) to 9 (on topic)."
POSITIONAL_PROMPT = f"{TASK} Reply in JSON. Give one score per headline, in the same order."
BY_ID_PROMPT = f"{TASK} Reply in JSON. Give one score per headline id."

# Worked examples: an interest, and the scores that some headlines deserve.
EXAMPLES = {
    "jazz music": {
        "Bus fares rise": 0,
        "Saxophonist records live jazz album": 9,
        "Jazz up your kitchen": 1,
        "Swing band tours again": 8,
    },
    "dogs": {
        "How to train a puppy": 9,
        "Bank cuts jobs": 0,
        "Storm closes bridge": 0,
        "Hot dog stand reopens": 1,
        "Shelter finds homes for old dogs": 9,
    },
}

client = OpenAI(base_url="http://127.0.0.1:11434/v1", api_key="ollama")


def positional(interest, batch):
    """Pairs scores with articles in order. One score too few or too many shifts the rest unnoticed."""
    scores = _ask_for_list(interest, batch)
    return {article.id: score for article, score in zip(batch, scores, strict=False)}


def guarded(interest, batch):
    """Sends the same prompt, but discards a list of the wrong length and tries once more."""
    for _ in range(2):
        scores = _ask_for_list(interest, batch)
        if len(scores) == len(batch):
            return {article.id: score for article, score in zip(batch, scores, strict=True)}
    return {}


def by_id(interest, batch):
    """Has the model echo a short id with each score, so that neither count nor order matters."""
    messages = [{"role": "system", "content": BY_ID_PROMPT}]
    for topic, scores in EXAMPLES.items():
        messages += _worked(_lettered(topic, scores), _by_letter(scores.values()))
    choice = _ask(messages, _lettered(interest, [article.headline for article in batch]), max_tokens=64)
    if choice.finish_reason != "stop":
        return {}
    scores = json.loads(choice.message.content)
    return {article.id: scores[letter] for letter, article in _by_letter(batch).items() if letter in scores}


def _ask_for_list(interest, batch):
    messages = [{"role": "system", "content": POSITIONAL_PROMPT}]
    for topic, scores in EXAMPLES.items():
        messages += _worked(_bulleted(topic, scores), {"scores": list(scores.values())})
    choice = _ask(messages, _bulleted(interest, [article.headline for article in batch]))
    return json.loads(choice.message.content)["scores"]


def _ask(messages, question, **options):
    reply = client.chat.completions.create(
        model="smollm2",
        messages=[*messages, {"role": "user", "content": question}],
        response_format={"type": "json_object"},
        temperature=0.3,  # at 0, a retry could only repeat the mistake
        **options,
    )
    return reply.choices[0]


def _worked(question, answer):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": json.dumps(answer)}]


def _by_letter(items):
    return dict(zip(ascii_lowercase, items, strict=False))


def _bulleted(interest, headlines):
    return "\n".join([f"Interest: {interest}", *(f"- {headline}" for headline in headlines)])


def _lettered(interest, headlines):
    lines = (f"{letter}: {headline}" for letter, headline in _by_letter(headlines).items())
    return "\n".join([f"Interest: {interest}", *lines])
