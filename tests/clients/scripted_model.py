"""A chat model that makes a fixed list of tool calls, so that a real agent runs with no LLM."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class ScriptedModel(BaseChatModel):
    calls: list[tuple[str, dict]]
    first_prompt: str = ""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        turn = len(_tool_results(messages))
        if turn == 0:
            self.first_prompt = "\n".join(message.text for message in messages)
        if turn < len(self.calls):
            name, arguments = self.calls[turn]
            reply = AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": f"c{turn}"}])
        else:
            reply = AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


async def play(agent):
    """Run an agent to the end of its script, and return what its model saw of each call."""
    state = await agent.ainvoke({"messages": [{"role": "user", "content": "Go ahead."}]})
    return _tool_results(state["messages"])


def _tool_results(messages):
    return [message for message in messages if isinstance(message, ToolMessage)]
