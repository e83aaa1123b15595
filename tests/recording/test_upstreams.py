import pytest

from harness.recording.traffic.upstreams import moved_to, upstreams


def test_only_the_variables_that_are_set_stand_for_an_address():
    env = {"OPENAI_BASE_URL": " http://own/v1", "ANTHROPIC_BASE_URL": "", "AWS_REGION": "eu-west-1"}
    assert upstreams(env) == {"OPENAI_BASE_URL": "http://own/v1"}


@pytest.mark.parametrize(
    "host", [":56789", "1.2.3.4", "own:1/path/", "http://own", "https://own/path", "[::1]", "[::1]:2"]
)
def test_ollama_host_is_read_as_its_client_reads_it(host):
    from ollama._client import _parse_host

    assert upstreams({"OLLAMA_HOST": host})["OLLAMA_HOST"] == _parse_host(host)


@pytest.mark.parametrize("name", ["OPENAI_BASE_URL", "OLLAMA_HOST"])
@pytest.mark.parametrize("value", ["own:port", "http://[", "unix:///run/model.sock"])
def test_what_is_no_http_address_is_left_to_the_child(name, value):
    assert name not in upstreams({name: value})


def test_a_moved_url_keeps_its_user_path_and_query():
    assert moved_to("https://me:pw@own.example/v1/?a=b", 9) == "http://me:pw@127.0.0.1:9/v1/?a=b"
