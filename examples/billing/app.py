"""An agent that explains an invoice, with tools from an MCP server.

The model is too small to plan, so the agent sets each step and offers one tool. The model makes the call.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass

from mcp import Client
from openai import AsyncOpenAI

PROMPT = "You investigate billing tickets."
STEPS = [
    ("find_invoice", "Call find_invoice with the invoice number in the ticket."),
    ("list_invoices", "The number may be mistyped. Call list_invoices with the customer's id."),
    ("find_invoice", "Call find_invoice with the number of the last invoice in that list."),
    ("read_pricing", "Call read_pricing."),
    ("read_deploy_log", "Call read_deploy_log."),
]
QUESTION = "Which change in the deploy log made the invoice too high? Answer in one sentence."
MAX_ATTEMPTS = 3
REMEMBERED_TURNS = 2

Turn = list[dict]  # an instruction, the model's reply, and the results of its tool calls


@dataclass(frozen=True)
class Hooks:
    """Where a deployment can change the agent's behaviour."""

    before_tool: Callable[[dict], dict] = lambda arguments: arguments
    after_tool: Callable[[str], str] = lambda result: result
    should_retry: Callable[[str], bool] = lambda result: False
    trim_history: Callable[[list[Turn]], list[Turn]] = lambda turns: turns[-REMEMBERED_TURNS:]


class Agent:
    def __init__(self, model: AsyncOpenAI, tools: Client, hooks: Hooks, ticket: str) -> None:
        self.model = model
        self.tools = tools
        self.hooks = hooks
        self.ticket = ticket
        self.turns: list[Turn] = []
        self.calls: list[dict] = []

    async def investigate(self) -> dict:
        declared = {tool.name: tool for tool in (await self.tools.list_tools()).tools}
        for name, instruction in STEPS:
            for _ in range(MAX_ATTEMPTS):
                results = await self._take_turn(instruction, declared[name])
                if not any(self.hooks.should_retry(result) for result in results):
                    break
        answer = await self._ask(QUESTION)
        return {"answer": answer.content, "calls": self.calls}

    async def _take_turn(self, instruction: str, tool) -> list[str]:
        function = {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
        reply = await self._ask(instruction, tools=[{"type": "function", "function": function}])
        said = {"role": "assistant", "content": reply.content}
        results = []
        for call in reply.tool_calls or []:
            arguments = self.hooks.before_tool(json.loads(call.function.arguments))
            result = await self._call_tool(call.function.name, arguments)
            made = {"name": call.function.name, "arguments": json.dumps(arguments)}
            said.setdefault("tool_calls", []).append({"id": call.id, "type": "function", "function": made})
            results.append({"role": "tool", "tool_call_id": call.id, "content": result})
        self.turns.append([{"role": "user", "content": instruction}, said, *results])
        return [result["content"] for result in results]

    async def _call_tool(self, name: str, arguments: dict) -> str:
        self.calls.append({"name": name, "arguments": arguments})
        result = await self.tools.call_tool(name, arguments)
        return self.hooks.after_tool("".join(block.text for block in result.content))

    async def _ask(self, instruction: str, **options):
        messages = [
            {"role": "system", "content": PROMPT},
            {"role": "user", "content": self.ticket},
            *(message for turn in self.hooks.trim_history(self.turns) for message in turn),
            {"role": "user", "content": instruction},
        ]
        reply = await self.model.chat.completions.create(
            model="smollm2", messages=messages, temperature=0, max_tokens=96, **options
        )
        return reply.choices[0].message


async def answer_ticket(ticket: str, tools: Client, hooks: Hooks) -> dict:
    async with AsyncOpenAI(base_url="http://127.0.0.1:11434/v1", api_key="ollama") as model:
        return await Agent(model, tools, hooks, ticket).investigate()
