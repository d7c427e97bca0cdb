"""An agent that searches a folder. Name a chat model that calls tools: CHAT_MODEL=ollama:qwen3 python agent.py"""

import os
import sys

from langchain.agents import create_agent
from samples import FOLDER, reranker

from askrank.agents import search_tool


def main(chat_model):
    agent = create_agent(chat_model, tools=[search_tool(FOLDER, reranker)])
    state = agent.invoke({"messages": [("user", "Do I have a photo of a cat?")]})
    for message in state["messages"]:
        print(f"{message.type}: {message.text}")


if __name__ == "__main__":
    main(os.environ.get("CHAT_MODEL") or sys.exit(__doc__))
