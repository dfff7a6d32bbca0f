import re

import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from pydantic_ai.models.test import TestModel as ScriptedModel

from tests.sdk import scenario
from tests.support.needs import ROOT


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_sdk_examples_record_what_they_say(seen):
    for code in examples("sdk.md"):
        exec(code, {})

    assert [(call["tool"], call["status"]) for call in seen.calls] == [
        ("create_ticket", "ok"),
        ("get_weather", "ok"),
        ("send_email", "cancelled"),
    ]
    assert [each["verdict"] for each in seen.readbacks] == ["passed", "failed"]


@pytest.mark.parametrize("code", examples("frameworks.md"), ids=lambda code: code.split()[1])
def test_the_framework_examples_run(seen, code):
    model = ScriptedModel() if "pydantic_ai" in code else GenericFakeChatModel(messages=iter([]))
    names = {"model": model, "weather": scenario.weather}

    exec(code, names)

    assert names.keys() & {"agent", "node", "instrument", "client"}
