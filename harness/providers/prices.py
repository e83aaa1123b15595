"""What a call costs in USD: as its reply states, else from genai-prices. None is unknown, never free."""

import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from harness.models import UNPRICED_HEADER, Call, Request, Response, Usage
from harness.providers.provider import Provider
from harness.providers.registry import PROVIDERS
from harness.providers.routes import Endpoint, find_endpoint
from harness.providers.values import Json, count, load, obj

if TYPE_CHECKING:
    import genai_prices

_BYTES_A_TOKEN = 4
_USUAL_OUTPUT_TOKENS = 1000
_OUTPUT_CAPS = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "max_new_tokens",
    "max_gen_len",
    "maxOutputTokens",
    "maxTokens",
    "maxTokenCount",
)
_CAP_SECTIONS = ("generationConfig", "generation_config", "inferenceConfig", "textGenerationConfig")
_ATTACHMENT = re.compile(rb"[A-Za-z0-9+/]{1000,}")  # base64, which is not billed by its length
_TICKS_A_DOLLAR = 1e10  # xAI's unit
_USUAL_TIERS = ("", "auto", "default", "standard")
# ValueError: counts that contradict each other, such as more cached tokens than tokens.
_UNPRICED = (LookupError, ValueError, ArithmeticError)


def load_price_list() -> None:
    """Do the slow part of the first look-up."""
    _price(PROVIDERS["openai"], "", ["gpt-4o-mini"], {"input_tokens": 1})


def price(call: Call) -> float | None:
    """Return the cost of a call. None also when the reply counts no tokens, as some streams do not."""
    if call.provider is None:
        return None if _may_be_a_model(call.request, call.response) else 0.0
    if call.pending or _no_model_ran(call):
        return 0.0
    if (stated := _stated_cost(call)) is not None:
        return stated
    provider = PROVIDERS[call.provider]
    if not call.input_tokens or provider.unpriced:
        return None
    costs = [_part_cost(provider, call, usage) for usage in call.usage]
    if costs and None not in costs:
        return sum(filter(None, costs))
    if len(costs) > 1:
        return None
    tier = call.usage[0].tier if call.usage else None
    # The totals alone will do where the finer counts are absent or at odds.
    return _price(provider, call.request.url, [call.reply_model, call.model], _totals(call), tier)


def estimate(method: str, url: str, request_body: bytes) -> float | None:
    """Return a rough cost before sending: the body's size in, and its output cap or 1,000 tokens out."""
    endpoint = find_endpoint(method, url, request_body)
    if endpoint is None or endpoint.route.method != "POST" or endpoint.provider.unpriced:
        return None
    size = len(request_body)
    size += -size % (1 << max(0, size.bit_length() - 8))  # under 1% more, so that like requests share a price
    tokens = tuple(_likely_tokens(endpoint, size, None).items())
    return _estimated(endpoint.provider.name, url, endpoint.model, tokens)


@functools.lru_cache(1024)
def _estimated(
    provider: str, url: str, model: str | None, tokens: tuple[tuple[str, int], ...]
) -> float | None:
    return _price(PROVIDERS[provider], url, [model], dict(tokens))


class Forecast(NamedTuple):
    """What a model call is likely to use."""

    model: str | None = None
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None


def forecast(request: Request, like: Call | None, grown: int = 0) -> Forecast:
    """Return what a request, `grown` bytes longer, will use if its reply is like that of an earlier call."""
    endpoint = find_endpoint(request.method, request.url, request.body)
    if endpoint is None:
        return Forecast()
    tokens = _likely_tokens(endpoint, _text_size(request) + grown, like)
    provider = endpoint.provider

    def listed(units: dict[str, int]) -> float | None:
        return None if provider.unpriced else _price(provider, request.url, [endpoint.model], units)

    cost = listed(tokens)
    is_same_model = like is not None and (like.request.url, like.model) == (request.url, endpoint.model)
    # Its own price knows more than the list: a tier, audio, an alias's model, or a cost that it states.
    if like and is_same_model and (paid := price(like)) is not None:
        if cost and (then := listed(_totals(like))):
            cost = paid * cost / then
        else:
            used = (like.input_tokens or 0) + (like.output_tokens or 0)
            cost = paid * (tokens["input_tokens"] + tokens["output_tokens"]) / used if used else paid
    return Forecast(
        endpoint.model, tokens["input_tokens"], tokens["cache_read_tokens"], tokens["output_tokens"], cost
    )


def _text_size(request: Request) -> int:
    return len(_ATTACHMENT.sub(b"", request.body))


def _likely_tokens(endpoint: Endpoint, size: int, like: Call | None) -> dict[str, int]:
    sent, read, written = size // _BYTES_A_TOKEN, 0, 0
    cap = _output_cap(endpoint.request)
    if like is None:
        output = (cap or _USUAL_OUTPUT_TOKENS) if endpoint.route.reader.operation == "chat" else 0
    elif like.input_tokens is None:
        output = len(like.text + "".join(str(tool.arguments) for tool in like.tool_calls)) // _BYTES_A_TOKEN
    else:
        before, output = _text_size(like.request), like.output_tokens or 0
        if size < before:
            sent = round(like.input_tokens * size / before)
        else:
            sent = like.input_tokens + (size - before) // _BYTES_A_TOKEN
        share = sent / (like.input_tokens or 1)
        read, written = int(like.cache_read_tokens * share), int(like.cache_write_tokens * share)
    output = min(output, cap * (1 + len(like.other_choices))) if cap and like else output
    return {
        "input_tokens": sent,
        "output_tokens": output,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
    }


def _may_be_a_model(request: Request, response: Response) -> bool:
    taken = response.ending != "connect" if response.status is None else 200 <= response.status < 300
    return (taken and request.method.upper() == "POST") or UNPRICED_HEADER in response.headers


def _no_model_ran(call: Call) -> bool:
    if call.response.ending == "connect" or (call.status or 0) >= 300:
        return True
    worked = call.input_tokens or call.output_tokens or call.text or call.tool_calls
    return call.finish == "error" and call.failure is not None and not worked


def _stated_cost(call: Call) -> float | None:
    usage = obj(call.usage[0].reply.get("usage")) if call.usage else {}
    cost = _amount(usage.get("cost"))
    if cost is not None and usage.get("is_byok"):  # OpenRouter's fee, on top of the vendor's bill
        upstream = _amount(obj(usage.get("cost_details")).get("upstream_inference_cost"))
        return None if upstream is None else cost + upstream
    ticks = _amount(usage.get("cost_in_usd_ticks"))
    stated = (
        cost,
        _amount(obj(usage.get("cost")).get("total_cost")),  # Perplexity
        _amount(usage.get("estimated_cost")),  # DeepInfra
        ticks / _TICKS_A_DOLLAR if ticks else None,
        # LiteLLM says 0 when it has no price, and before a stream.
        _amount(load(call.response.headers.get("x-litellm-response-cost", "0"))) or None,
    )
    return next((each for each in stated if each is not None), None)


def _amount(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 1e18 else None


def _totals(call: Call) -> dict[str, int]:
    return {
        "input_tokens": call.input_tokens or 0,
        "output_tokens": call.output_tokens or 0,
        "cache_read_tokens": call.cache_read_tokens,
        "cache_write_tokens": call.cache_write_tokens,
    }


def _part_cost(provider: Provider, call: Call, usage: Usage) -> float | None:
    from genai_prices import extract_usage

    try:
        units = extract_usage(usage.reply, provider_id=usage.maker, api_flavor=usage.flavor).usage
    except (*_UNPRICED, TypeError, AttributeError):  # the last two: a field of the wrong type
        return None
    for unit, number in usage.counts.items():
        if number:
            setattr(units, unit, number)
    models = [usage.model] if usage.model else [call.reply_model, call.model]
    return _price(provider, call.request.url, models, units, usage.tier)


def _output_cap(request: Json) -> int | None:
    sections = [request, *map(request.get, _CAP_SECTIONS)]
    caps = (count(obj(section).get(key)) for section in sections for key in _OUTPUT_CAPS)
    return next(filter(None, caps), None)


def _price(
    provider: Provider,
    url: str,
    models: Sequence[str | None],
    units: "dict[str, int] | genai_prices.Usage",
    tier: dict[str, str] | None = None,
) -> float | None:
    import genai_prices

    usage = genai_prices.Usage(**units) if isinstance(units, dict) else units
    special = {name: value for name, value in (tier or {}).items() if value not in _USUAL_TIERS}
    context: dict[str, Any] = {"price_context": special} if special else {}
    for name, seller in _listings(provider, url, [model for model in models if model]):
        with suppress(*_UNPRICED, TypeError):  # an early genai-prices knows no tiers, so the cost is unknown
            return float(genai_prices.calc_price(usage, name, **context, **seller).total_price)
    return None


def _listings(provider: Provider, url: str, names: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield where to look for a price, best first."""
    for name in names:
        yield name, {"provider_api_url": url}
    # Behind a gateway only the format and the name are known, often after a prefix such as `openai/`.
    bare = [name.rpartition("/")[2] for name in names]
    for name in bare if provider.price_list else ():
        yield name, {"provider_id": provider.price_list}
    for name in bare:
        # A name alone does not lead to OpenAI's embedding models, nor to Bedrock's ids.
        for seller in (None, "openai", "aws"):
            yield name, {"provider_id": seller}
