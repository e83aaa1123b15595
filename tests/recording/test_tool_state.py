"""What a recorded tool is given besides its arguments, and what it talks to."""

import asyncio
import contextlib
import importlib
import socket
import ssl
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import trustme

from harness.baselines.staging import promotion, write_stage
from harness.errors import CallRefused
from harness.intercept.tools import functions
from harness.intercept.tools.functions import Functions
from harness.settings import Project
from harness.store.cassettes import Cassettes
from tests.support.children import database
from tests.support.in_process import hooks_in_place

DESK = """
import asyncio, dataclasses, threading, typing
import pydantic


class Db:
    region = "eu"
    queries = 0

    def __init__(self, tenant, **more):
        self.tenant, self.connection, self.cache, self.calls = tenant, None, {}, 0
        vars(self).update(more)

    def get(self, id):
        self.connection = self.connection or threading.Lock()
        self.calls += 1
        Db.queries += 1
        return self.cache.setdefault(id, f"{self.tenant} {id}")

    async def fetch(self, id):
        self.queries += 1
        await asyncio.sleep(0.01)
        return id


@dataclasses.dataclass(slots=True)
class Slotted:
    tenant: object

    def get(self, id): return id


class Model(pydantic.BaseModel):
    _tenant: str

    def __init__(self, tenant):
        super().__init__()
        self._tenant = tenant

    def get(self, id): return id


class Named(typing.NamedTuple):
    tenant: str

    def get(self, id): return id


class Config:
    def __init__(self, **fields): vars(self).update(fields)


class Table(dict):
    def get(self, id): return id


class Rows(list):
    def get(self, id): return id


def reader_for(tenant):
    def read(id):
        nonlocal calls
        calls += 1
        return f"{tenant} {id}"

    calls = 0
    return read


def run(job):
    return JOBS[job]()


async def run_async(job):
    return await JOBS[job]()


read, JOBS = reader_for("acme"), {}
"""


@pytest.fixture
def case(tmp_path, monkeypatch):
    """Give a case that has imported the tools afresh, as a new process would. Its `desk` is their module."""
    (tmp_path / "tool_desk.py").write_text(DESK)
    monkeypatch.syspath_prepend(tmp_path)

    @contextlib.contextmanager
    def case(*names, live=False, before=lambda desk: None):
        with hooks_in_place(tmp_path, live=live) as run:
            run.desk = importlib.import_module("tool_desk")
            try:
                before(run.desk)
                Functions(run.recorder).add("demo", [f"tool_desk:{name}" for name in names])
                with run.case():
                    yield run
            finally:
                del sys.modules["tool_desk"]

    return case


def stored(root):
    return "".join(path.read_text() for path in root.glob("cassettes/demo/**/*.json"))


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("Db", lambda desk, tenant: desk.Db(tenant)),
        ("Db", lambda desk, tenant: desk.Db("", settings={"tenant": tenant, "lock": threading.Lock()})),
        ("Db", lambda desk, tenant: desk.Db("", settings=desk.Slotted([tenant, threading.Lock()]))),
        ("Db", lambda desk, tenant: setattr(desk.Db, "region", tenant) or desk.Db("")),
        ("Db", lambda desk, tenant: desk.Db("", region="eu" if tenant == "acme" else None)),
        ("Db", lambda desk, tenant: desk.Db("", rows=[*range(1000), tenant])),
        ("Db", lambda desk, tenant: desk.Db("", config=desk.Config(tenant=tenant))),
        ("Db", lambda desk, tenant: desk.Db("", config=desk.Config(all=[desk.Config(tenant=tenant)]))),
        ("Table", lambda desk, tenant: desk.Table(tenant=tenant, lock=threading.Lock())),
        ("Rows", lambda desk, tenant: desk.Rows([tenant])),
        ("Slotted", lambda desk, tenant: desk.Slotted(tenant)),
        ("Model", lambda desk, tenant: desk.Model(tenant)),
        ("Named", lambda desk, tenant: desk.Named(tenant)),
    ],
)
def test_another_value_in_a_field_of_self_is_a_miss(case, name, make):
    with case(f"{name}.get", live=True) as run:
        result = make(run.desk, "acme").get(1)
    with case(f"{name}.get") as run:
        assert make(run.desk, "acme").get(1) == result
        with pytest.raises(CallRefused):
            make(run.desk, "globex").get(1)
    assert [problem.kind for problem in run.ledger.problems] == ["miss"]


def test_an_object_that_holds_more_than_data_is_left_out(case):
    for live, family in ((True, socket.AF_INET), (False, socket.AF_UNIX)):
        with case("Db.get", live=live) as run, socket.socket(family) as sock:
            pool = run.desk.Config(pid=int(family), lock=threading.Lock())
            pool.itself = pool
            assert run.desk.Db("acme", pool=pool, sock=sock).get(1) == "acme 1"


def test_another_value_in_a_closure_is_a_miss(case):
    for live in (True, False):
        with case("read", live=live) as run:
            assert [run.desk.read(1), run.desk.read(2)] == ["acme 1", "acme 2"]
    edit = lambda desk: setattr(desk, "read", desk.reader_for("globex"))  # noqa: E731
    with case("read", before=edit) as run, pytest.raises(CallRefused):
        run.desk.read(1)


def test_what_the_tool_itself_changes_does_not_count_and_what_the_app_changes_does(case):
    def app(desk, second):
        db = desk.JOBS["db"] = desk.Db("acme")
        desk.JOBS["inside"] = lambda: db.get(9)
        found = [db.get(1), db.get(2), desk.run("inside"), desk.Db("acme").get(3)]
        db.tenant = second
        return [*found, db.get(4)]

    for live in (True, False):
        with case("Db.get", "run", live=live) as run:
            assert app(run.desk, "globex") == ["acme 1", "acme 2", "acme 9", "acme 3", "globex 4"]
    with case("Db.get", "run") as run, pytest.raises(CallRefused):
        app(run.desk, "initech")


def test_calls_that_overlap_do_not_see_each_others_changes(case):
    async def app(db):
        return [*await asyncio.gather(db.fetch(1), db.fetch(2)), await db.fetch(3)]

    for live in (True, False):
        with case("Db.fetch", live=live) as run:
            assert asyncio.run(app(run.desk.Db("acme"))) == [1, 2, 3]


def test_no_text_of_a_field_is_stored_and_a_key_or_a_path_may_differ(case, tmp_path, monkeypatch):
    for live, key in ((True, "key-0123456789abcdef"), (False, "key-fedcba9876543210")):
        monkeypatch.setenv("DESK_API_KEY", key)
        with case("Db.get", live=live) as run:
            run.desk.Db("a", login=("admin", "hunter2"), auth=f"Bearer {key}", file=tmp_path / "db").get(1)
    assert not [text for text in ("hunter2", "key-0123", str(tmp_path)) if text in stored(tmp_path)]
    assert "/harness-path/project/db" in stored(tmp_path)
    assert (tmp_path / "cassettes/_credentials/DESK_API_KEY").exists()


def test_a_damaged_recording_is_named_and_not_recorded_again_without_the_fields(case, tmp_path):
    with case("Db.get", live=True) as run:
        run.desk.Db("acme").get(1)
    [path] = tmp_path.glob("cassettes/demo/*.json")
    path.write_text("{")
    with case("Db.get", live=True) as run, pytest.raises(CallRefused, match="is damaged"):
        run.desk.Db("acme").get(1)
    assert stored(tmp_path) == "{"


@pytest.fixture
def recorded_without_state(case, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(functions._Call, "_holders", lambda call: {})
        with case("Db.get", live=True) as run:
            run.desk.Db("acme").get(1), run.desk.Db("globex").get(1)


@pytest.mark.usefixtures("recorded_without_state")
def test_a_recording_without_the_fields_serves_as_it_did(case, tmp_path):
    before = stored(tmp_path)
    for live in (False, True):
        with case("Db.get", live=live) as run:
            assert [run.desk.Db("x").get(1), run.desk.Db("y").get(1)] == ["acme 1", "globex 1"]
    assert stored(tmp_path) == before
    assert "harness rebuild demo --fresh" in run.recorder.warnings[0]


@pytest.mark.usefixtures("recorded_without_state")
def test_promoting_a_recording_with_the_fields_removes_the_one_without(case, tmp_path):
    project = Project.at(tmp_path)
    [old] = project.folder("demo").glob("*.json")
    project.folder("demo").rename(tmp_path / "aside")
    with case("Db.get", live=True) as run:
        run.desk.Db("acme").get(1)
    project.stage("demo").parent.mkdir()
    project.folder("demo").rename(project.stage("demo"))
    (tmp_path / "aside").rename(project.folder("demo"))
    write_stage(project, "demo", fresh=True)
    assert (None, old) in list(promotion(Cassettes(project), "demo"))


def test_the_proof_and_a_miss_name_the_field(project):
    project.write("desk.py", DESK)
    top = "import desk\ndb = desk.Db('acme', session=os.urandom(8).hex())"
    project.suite("return ask(db.get(case.input))", top=top, options='tools=["desk:Db.get"]')
    assert 'ignore_fields = ["self.session"]' in project.record(code=3).text
    project.settings('ignore_fields = ["self.session"]')
    project.settle()
    project.edit("tests/test_demo.py", "acme", "globex")
    said = project.harness("check", code=3).text
    assert "self.tenant" in said
    assert "mask" not in said


@contextlib.contextmanager
def websocket_server(tls=None):
    server = pytest.importorskip("websockets.sync.server")

    def echo(connection):
        for message in connection:
            connection.send(message)

    with server.serve(echo, "127.0.0.1", 0, ssl=tls) as serving:
        threading.Thread(target=serving.serve_forever, daemon=True).start()
        yield f"ws{'s' if tls else ''}://127.0.0.1:{serving.socket.getsockname()[1]}/v1/realtime"


def costs(run):
    return [entry.call.cost for entry in run.ledger.entries]


def test_each_call_over_a_websocket_is_warned_of_and_unpriced_in_replay_too(case):
    client = pytest.importorskip("websockets.sync.client")
    with websocket_server() as url, contextlib.ExitStack() as stack:
        opened = []

        def talk():
            opened[:] = opened or [stack.enter_context(client.connect(url, proxy=None))]
            opened[0].send("hi")
            return opened[0].recv()

        with case("run", live=True) as run:
            run.desk.JOBS.update(talk=talk, idle=str)
            assert [run.desk.run(job) for job in ("talk", "talk", "idle")] == ["hi", "hi", ""]
    [warning] = run.recorder.warnings
    assert "tool_desk:run talks over a WebSocket" in warning
    assert (costs(run), run.session.claims.budget.read().unpriced) == ([None, None, 0], 2)
    with case("run") as run:
        run.desk.run("talk")
    assert costs(run) == [None]


def test_a_websocket_is_seen_inside_asyncios_tls(case):
    client = pytest.importorskip("websockets.asyncio.client")
    authority, theirs, ours = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.create_default_context(),
    )
    authority.issue_cert("127.0.0.1").configure_cert(theirs)
    authority.configure_trust(ours)

    async def talk():
        async with client.connect(url, ssl=ours, proxy=None) as connection:
            await connection.send("hi")
            return await connection.recv()

    with websocket_server(theirs) as url, case("run_async", live=True) as run:
        run.desk.JOBS["talk"] = talk
        asyncio.run(run.desk.run_async("talk"))
    assert (costs(run), len(run.recorder.warnings)) == ([None], 1)


async def talk_by_websockets(url):
    async with pytest.importorskip("websockets.asyncio.client").connect(url, proxy=None) as connection:
        await connection.send("hi")
        return await connection.recv()


async def talk_by_aiohttp(url):
    async with (
        pytest.importorskip("aiohttp").ClientSession() as session,
        session.ws_connect(url) as connection,
    ):
        await connection.send_json("hi")
        return await connection.receive_json()


@pytest.mark.parametrize("talk", [talk_by_websockets, talk_by_aiohttp])
def test_a_websocket_is_seen_on_uvloops_native_sockets(case, talk):
    uvloop = pytest.importorskip("uvloop")
    with websocket_server() as url, case("run_async", live=True) as run:
        run.desk.JOBS["talk"] = lambda: talk(url)
        assert uvloop.run(run.desk.run_async("talk")) == "hi"
    assert (costs(run), len(run.recorder.warnings)) == ([None], 1)


def test_grpc_on_a_channel_from_before_is_unpriced(case):
    grpc = pytest.importorskip("grpc")
    server = grpc.server(ThreadPoolExecutor(1))
    methods = {"Ask": grpc.unary_unary_rpc_method_handler(lambda request, _: request)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Model", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        ask = channel.unary_unary("/Model/Ask")
        with case("run", live=True) as run:
            run.desk.JOBS["ask"] = lambda: ask(b"hi")
            run.desk.run("ask")
    server.stop(None).wait()
    assert costs(run) == [None]
    assert "talks over gRPC" in run.recorder.warnings[0]


def test_a_model_over_http_is_unpriced_and_a_database_or_another_page_is_free(case, provider):
    def query():
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(b"SELECT 1")
            return connection.recv(99)

    def post(path):
        return httpx.post(
            provider.url + path, json={"messages": [{"content": "a"}]}, verify=False
        ).status_code

    with database() as server, case("run", live=True) as run:
        run.desk.JOBS.update(
            query=query, page=lambda: post("/page"), ask=lambda: post("/v1/chat/completions")
        )
        for job in ("query", "page", "ask"):
            run.desk.run(job)
    assert (costs(run), len(run.recorder.warnings)) == ([0, 0, None], 1)
