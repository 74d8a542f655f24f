"""One agent learns a preference, and another uses it. Each also has notes that the other never sees."""

from prefect import flow

from flow_memory.nodes.facts import prompt_block, remember_agent_fact, remember_user_fact, update_identity


@flow
def assistant(user_id: str, preference: str) -> str:
    learned = remember_user_fact(preference, overrides=True, user_id=user_id, agent_id="assistant")
    remember_agent_fact("Small talk goes down badly", user_id=user_id, agent_id="assistant")
    return f"Learned: {preference}" + (f", in place of: {learned.superseded.content}" if learned.superseded else "")


@flow
def reviewer(user_id: str, request: str) -> str:
    """Gives the system prompt that it would send to a model."""
    update_identity({"role": "code reviewer"}, user_id=user_id, agent_id="reviewer")
    return prompt_block(request, max_tokens=200, user_id=user_id, agent_id="reviewer")


if __name__ == "__main__":
    print(assistant("ada", "Prefers tabs over spaces"))
    print(assistant("ada", "Prefers spaces over tabs"))
    print(reviewer("ada", "Should this file use tabs?"))
