"""What a call costs in USD, from the prices bundled with genai-prices. None is unknown, never free."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from harness.wire.call import Call
from harness.wire.formats import embeddings
from harness.wire.routes import find_target
from harness.wire.values import Json, count, obj

_BYTES_A_TOKEN = 4
_USUAL_OUTPUT_TOKENS = 1000
_OUTPUT_CAPS = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "maxTokens",
)


def price(call: Call) -> float | None:
    """None also when the reply gives no token counts, as in an OpenAI stream without `include_usage`."""
    if call.provider is None:
        return None if call.exchange.method == "POST" and 200 <= (call.status or 0) < 300 else 0.0
    if _no_model_ran(call):
        return 0.0
    if call.input_tokens is None:
        return None
    usage = {
        "input_tokens": call.input_tokens,
        "output_tokens": call.output_tokens or 0,
        "cache_read_tokens": call.cache_read_tokens,
        "cache_write_tokens": call.cache_write_tokens,
    }
    return _price(call.provider, call.exchange.url, [call.reply_model, call.model], usage)


def estimate(method: str, url: str, request_body: bytes) -> float | None:
    """A rough cost before sending: the body's size in, and its output cap or 1,000 tokens out."""
    target = find_target(method, url, request_body)
    if target is None:
        return None
    output = 0 if target.route.format is embeddings else _output_cap(target.request)
    usage = {"input_tokens": len(request_body) // _BYTES_A_TOKEN, "output_tokens": output}
    return _price(target.provider, url, [target.model], usage)


def _no_model_ran(call: Call) -> bool:
    if call.exchange.ending == "connect" or (call.status or 0) >= 300:
        return True
    worked = call.input_tokens or call.output_tokens or call.text or call.tool_calls
    return call.finish == "error" and call.failure is not None and not worked


def _output_cap(request: Json) -> int:
    sections = [request.get(key) for key in ("generationConfig", "generation_config", "inferenceConfig")]
    caps = (count(obj(section).get(key)) for section in (request, *sections) for key in _OUTPUT_CAPS)
    return next(filter(None, caps), _USUAL_OUTPUT_TOKENS)


def _price(provider: str, url: str, models: Sequence[str | None], usage: dict[str, int]) -> float | None:
    if provider == "ollama":  # its models share names with hosted ones, but not their prices
        return None
    from genai_prices import Usage, calc_price

    tokens = Usage(**usage)
    names = [model for model in models if model]
    # ValueError: counts that contradict each other, such as more cached tokens than tokens.
    for name in names:
        with suppress(LookupError, ValueError, ArithmeticError):
            return float(calc_price(tokens, name, provider_api_url=url).total_price)
    for name, seller in _by_name(names):
        with suppress(LookupError, ValueError, ArithmeticError):
            return float(calc_price(tokens, name, provider_id=seller).total_price)
    return None


def _by_name(names: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Behind a gateway only the name is known, often after a prefix such as `openai/`."""
    for name in names:
        # A name alone does not lead to OpenAI's embedding models, nor to Bedrock's ids.
        for seller in (None, "openai", "aws"):
            yield name.rpartition("/")[2], seller
