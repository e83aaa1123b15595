import pytest

from harness.capture.upstreams import moved_to, upstreams

BEDROCK = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"


def test_an_unset_variable_stands_for_the_providers_own_address():
    assert upstreams({"ANTHROPIC_BASE_URL": ""}) == {
        "OPENAI_BASE_URL": "https://api.openai.com/v1",
        "OPENAI_API_BASE": "https://api.openai.com/v1",
        "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
        "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
        "GROQ_BASE_URL": "https://api.groq.com",
        "OLLAMA_HOST": "http://127.0.0.1:11434",
    }


def test_the_older_openai_variable_follows_the_newer():
    assert upstreams({"OPENAI_BASE_URL": "http://own/v1"})["OPENAI_API_BASE"] == "http://own/v1"


def test_a_child_that_uses_azure_alone_is_not_pointed_at_openai():
    azure = {"AZURE_OPENAI_ENDPOINT": "https://own.example"}
    assert not [name for name in upstreams(azure) if name.startswith("OPENAI")]
    assert "OPENAI_BASE_URL" in upstreams(azure | {"OPENAI_API_KEY": "k"})


def test_bedrock_is_followed_only_where_no_signature_is_needed():
    assert BEDROCK not in upstreams({"AWS_REGION": "eu-west-1"})
    found = upstreams({"AWS_REGION": "eu-west-1", "AWS_BEARER_TOKEN_BEDROCK": "k"})
    assert found[BEDROCK] == "https://bedrock-runtime.eu-west-1.amazonaws.com"


@pytest.mark.parametrize(
    "host", ["", ":56789", "1.2.3.4", "own:1/path/", "http://own", "https://own/path", "[::1]", "[::1]:2"]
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
