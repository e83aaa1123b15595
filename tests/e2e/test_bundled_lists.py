"""Libraries use the lists that came with them, unless the project says otherwise."""


def test_a_project_s_own_setting_wins(project):
    project.settings('env = { LITELLM_LOCAL_MODEL_COST_MAP = "False" }')
    project.suite('return {name: value for name, value in os.environ.items() if name.startswith("LITELLM_")}')
    project.record_once()
    assert project.outputs()["a"] == {
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "LITELLM_LOCAL_MODEL_COST_MAP": "False",
    }
