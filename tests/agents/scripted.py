"""A chat model that calls the search tool once and repeats its reply. No small local model calls tools."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class ToolCaller(BaseChatModel):
    arguments: dict

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        if isinstance(messages[-1], ToolMessage):
            reply = AIMessage(messages[-1].text)
        else:
            reply = AIMessage("", tool_calls=[{"name": "search_media", "args": self.arguments, "id": "1"}])
        return ChatResult(generations=[ChatGeneration(message=reply)])
