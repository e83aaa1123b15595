"""A marked test may set out to meet a refused connection."""

import socket

TESTS = """
import socket, openai, pytest

def ask(port, **options):
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}", api_key="none", max_retries=1)
    messages = [{"role": "user", "content": "Hi"}]
    client.chat.completions.create(model="gpt-4o-mini", messages=messages, **options)

@pytest.mark.replay
def test_closed_port():
    with pytest.raises(openai.APIConnectionError):
        ask(PORT, timeout=0.5)

@pytest.mark.replay("named")
def test_in_a_named_folder():
    with pytest.raises(openai.APIConnectionError):
        ask(PORT)

@pytest.mark.replay()
def test_port_that_it_found_free():
    with socket.socket() as finder:
        finder.bind(("127.0.0.1", 0))
        port = finder.getsockname()[1]
    with pytest.raises(openai.APIConnectionError):
        ask(port)
"""


def test_record_names_the_marker_with_which_a_refused_connection_is_kept_and_replayed(project):
    with socket.socket() as closed:  # it is bound, so that nobody else takes the port, and does not listen
        closed.bind(("127.0.0.1", 0))
        project.write("tests/test_down.py", TESTS.replace("PORT", str(closed.getsockname()[1])))
        said = project.record(code=3).stdout
        markers = {
            "@pytest.mark.replay\n": "@pytest.mark.replay(outage=True)\n",
            '@pytest.mark.replay("named")\n': '@pytest.mark.replay("named", outage=True)\n',
        }
        for old, new in markers.items():
            assert new in said
            project.edit("tests/test_down.py", old, new)
        assert "model_servers" not in project.record().stdout

        closed.listen()  # a replay that connected would now time out
        assert "3 passed" in project.pytest().stdout
