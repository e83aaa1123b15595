"""A DSPy program, with its caches on, as they are by default."""

import os

import dspy

PROMPT = "Is this review positive or negative? Answer with that one word."

dspy.configure(lm=dspy.LM("openai/gpt-4o-mini", api_base=os.environ["OPENAI_BASE_URL"]))
predict = dspy.Predict(dspy.Signature("review -> sentiment", PROMPT))


def label(text):
    return text.lower()


def plain(review):
    return label(predict(review=review).sentiment)


async def awaited(review):
    return label((await predict.acall(review=review)).sentiment)


async def streamed(review):
    listener = dspy.streaming.StreamListener(signature_field_name="sentiment")
    parts = [part async for part in dspy.streamify(predict, stream_listeners=[listener])(review=review)]
    return label(parts[-1].sentiment)
