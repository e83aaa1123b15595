"""However a project was edited and recorded, each case gives what it would give with no recorder.

HARNESS_SEEDS=20 tries twenty seeds in place of one.
"""

import contextlib
import inspect
import json
import os
import random

import httpx
import pytest

from tests.support.shop import Shop, shop_for

CASES = [f"c{number:02}" for number in range(24)]
# These clear their space by their first write. The test clears the others' between commands.
RESETTING = CASES[::2]
WORDS = ["tea", "jam", "oats"]  # few, so that requests recur within a case and across cases
ACTIONS = ["add", "add the answer", "look", "checkout", "write", "read", "start", "poll", "fetch", "ask"]


def run(program, space, client, ask):
    """Return what each step saw. The project runs this same source."""
    seen, job, answer = [], "none", "none"
    for action, word in program:
        match action:
            case "reset" | "checkout":
                seen.append(client.post(f"{space}/{action}", json={}).json())
            case "add" | "add the answer":
                seen.append(
                    client.post(f"{space}/cart", json={"item": word if action == "add" else answer}).json()
                )
            case "look":
                seen.append(client.get(f"{space}/cart").json())
            case "write":
                seen.append(client.put(f"{space}/note", json={"text": word}).json())
            case "read":
                seen.append(client.get(f"{space}/note").json())
            case "start":  # the id is new each time, so it stays out of the output
                job = client.post(f"{space}/jobs", json={"task": word}).json()["id"]
            case "poll":
                seen.append(client.get(f"{space}/jobs/{job}").json())
            case "fetch":
                seen.append(client.get(f"{space}/jobs/{job}/result").json())
            case "ask":
                seen.append(answer := ask(f"{word} {seen[-1:]}"[:40]))
    return seen


def random_step(chance):
    return chance.choice(ACTIONS), chance.choice(WORDS)


def random_program(chance):
    """Mostly writes and then mostly reads, so that an edit is likely to show."""
    writes = [(action, chance.choice(WORDS)) for action in chance.choices(["add", "write", "start"], k=3)]
    reads = [(action, "") for action in chance.sample(["look", "read", "poll", "fetch"], 2)]
    return [*writes, *(random_step(chance) for _ in range(chance.randint(1, 4))), *reads]


def edited(history, chance):
    program = list(history[-1])
    here, there = chance.sample(range(len(program)), 2)
    match chance.choice(["insert", "delete", "swap", "change", "revert", "keep"]):
        case "insert":
            program.insert(chance.randint(0, len(program)), random_step(chance))
        case "delete" if len(program) > 2:
            del program[here]
        case "swap":
            program[here], program[there] = program[there], program[here]
        case "change":
            program[here] = random_step(chance)
        case "revert":
            return chance.choice(history[:-1] or history)
    return program


def with_no_recorder(programs):
    with contextlib.closing(Shop()) as shop, httpx.Client(verify=False, trust_env=False) as client:
        return {name: run(steps, f"{shop.url}/{name}", client, str.upper) for name, steps in programs.items()}


def lose_files(project, chance):
    """Delete some recordings. They are chosen by what they hold, since their names vary with the ports."""
    marks = [chance.choice(WORDS).upper() + " ["]  # how a model's answer starts
    marks += [f"/{name}/{chance.choice(['reset', 'cart', 'note', 'jobs'])}" for name in CASES[:12]]
    lost = [
        name for name, text in project.files("cassettes").items() if any(m.encode() in text for m in marks)
    ]
    assert lost
    for name in lost:
        (project.root / name).unlink()


def assert_outputs(project, expected, histories, when):
    outputs = project.outputs()
    for name, output in expected.items():
        versions = "\n".join(map(str, histories[name]))
        assert outputs.get(name) == output, f"{name}, {when}. Its programs, from the first:\n{versions}"


@pytest.mark.parametrize("seed", range(int(os.environ.get("HARNESS_SEEDS", "1"))))
def test_recorded_and_replayed_outputs_are_those_with_no_recorder(project, seed):
    chance = random.Random(seed)
    project.cases(*CASES)
    project.write("steps.py", inspect.getsource(run))
    project.suite(
        'return run(PROGRAMS[case.id], os.environ["SHOP"] + "/" + case.id, client, ask)',
        top='from steps import run\nPROGRAMS = json.load(open("programs.json"))',
    )
    histories = {name: [random_program(chance)] for name in CASES}
    # A part is never last, so that the cases which it left out are recorded after two edits.
    rounds = ["first", *chance.sample(["part", "lost files"], 2), "workers"]
    with shop_for(project) as shop:
        for kind in rounds:
            programs = {
                name: [("reset", "")] * (name in RESETTING) + history[-1]
                for name, history in histories.items()
            }
            project.write("programs.json", json.dumps(programs))
            chosen = chance.sample(CASES, len(CASES) // 2) if kind == "part" else CASES
            expected = with_no_recorder({name: programs[name] for name in chosen})
            selection = ["-k", " or ".join(chosen)] if kind == "part" else []
            if kind == "lost files":
                lose_files(project, chance)

            shop.forget(*(name for name in CASES if name not in RESETTING))
            project.record(*selection, *(["-n", "2"] if kind == "workers" else []))
            assert_outputs(project, expected, histories, f"recorded in the round {kind!r}")

            heard = len(shop.heard), len(project.provider.heard)
            project.pytest(*selection, code=1)
            assert_outputs(project, expected, histories, f"replayed in the round {kind!r}")
            assert (len(shop.heard), len(project.provider.heard)) == heard

            for history in histories.values():
                history.append(edited(history, chance))
