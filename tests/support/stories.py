"""One case recorded in process, and the receipt that `harness report` would have of it."""

import httpx

from harness.baselines.baseline import Baseline
from harness.findings.registry import BUILT_IN_CHECKS
from harness.gate.assemble import assemble
from harness.gate.earlier import add_earlier_calls
from harness.gate.job import Job
from harness.settings import Project
from harness.suites.calling import Caller
from harness.suites.case import Case
from harness.suites.result_builder import ResultBuilder
from harness.suites.results.result import CaseResult
from harness.suites.runner import run_case
from harness.suites.suite import ATTRIBUTE, suite
from tests.support.in_process import running
from tests.support.provider import completion
from tests.support.runs import manifest, write_baseline


class Story:
    """`run` takes the app, a function of no arguments. The suite is `demo`, and its case `a`."""

    def __init__(self, root, provider):
        self.root, self.provider = root, provider
        self.client = httpx.Client(verify=False)

    def send(self, messages, **fields):
        body = {"model": "small-1", "messages": messages, **fields}
        reply = self.client.post(f"{self.provider.url}/v1/chat/completions", json=body)
        return reply.json()["choices"][0]["message"]

    def ask(self, text, system="Be kind.", **fields):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
        return self.send(messages, **fields)["content"]

    def agent(self, system="Be kind.", result="Nothing found."):
        """Go on while the model calls tools. `system` may be a function of the history's length."""
        history = [{"role": "user", "content": "Find my order."}]
        while True:
            prompt = system(len(history)) if callable(system) else system
            said = self.send([{"role": "system", "content": prompt}, *history])
            if not said.get("tool_calls"):
                return said["content"]
            history += [
                said,
                {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": result},
            ]

    def script(self, *tools):
        """Have the model call these tools in turn, and then answer."""

        def answer(heard):
            if (turn := len(heard.json["messages"]) // 2 - 1) >= len(tools):
                return "Done."
            function = {"name": tools[turn], "arguments": "{}"}
            call = {"id": f"call_{len(self.provider.heard)}", "type": "function", "function": function}
            return completion(None, finish="tool_calls", tool_calls=[call])

        self.provider.answer = answer

    def run(self, app, *, whole=True, checks=BUILT_IN_CHECKS, **options):
        def demo(case):
            return app()

        case = Case("a", "A ticket.")
        declared = getattr(suite(cases=[case], **options)(demo), ATTRIBUTE)
        with running(self.root, live=True) as run:
            run.scope.checks = checks
            samples = run_case(declared, "demo", case, {}, run.scope, Caller(run.recorder))
            builder = ResultBuilder(declared, samples, run.scope)
            row = builder.row(case, "1")
            evidence = builder.evidence(case, row, full=True, whole=whole)
        cassettes, collected = run.recorder.cassettes, manifest(["a"])
        options = collected.suites[0].metrics["m"]
        collected.suites[0].metrics = {metric.name: options for metric in declared.metrics}
        result = CaseResult(suite="demo", case="a", row=row, evidence=evidence, problems=run.ledger.problems)
        receipt = assemble(cassettes, Job.new(), collected, [result])
        if whole:
            add_earlier_calls(cassettes, receipt)
        return receipt

    def accept(self, app, **options):
        card = self.run(app, **options).suites[0].card
        write_baseline(Project.at(self.root), Baseline(**vars(card), reason="as intended"))
