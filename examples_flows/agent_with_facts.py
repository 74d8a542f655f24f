"""An agent is told a user's current facts with each request, and none of them stays in the conversation.

It needs the extra `pydantic-ai`. docs/reference/agents.md has the same for the other frameworks.
"""

from prefect import flow
from pydantic_ai import Agent, ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

from flow_memory.adapters.pydantic_ai import MessageHistory, memory_prompt
from flow_memory.nodes import memory

# Stands in for a model, so that no key is needed: it repeats the last line of its instructions.
MODEL = FunctionModel(lambda _, request: ModelResponse([TextPart((request.instructions or "").splitlines()[-1])]))

# One agent serves every user. A system_prompt would be saved with the first message, and sent for ever after.
agent = Agent(MODEL, instructions=memory_prompt())


@flow
def chat(user_id: str, text: str) -> str:
    history = MessageHistory(f"chat-{user_id}", user_id=user_id, max_token_estimate=4000)
    result = agent.run_sync(text, user_id=user_id, message_history=history.load_sync())
    history.save_sync(result)
    return result.output


if __name__ == "__main__":
    facts = memory().facts("ada")
    home = facts.add_memory("Lives in Berlin")
    print(chat("ada", "Where do I live?"))
    facts.update_memory(home.item_id, "Lives in Lisbon")
    print(chat("ada", "And now?"))
    print(memory().forget_user("ada").threads)
