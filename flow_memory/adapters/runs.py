"""Tools and a prompt that take their user from each run of an agent. Each framework's module builds on these."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

from flow_memory.aliases import Name
from flow_memory.errors import FlowMemoryError, InvalidInput, NotAllowed, StoreUnavailable, describe
from flow_memory.facts.facts import Facts
from flow_memory.facts.tools import bound_tool, offered_tools, permission_check
from flow_memory.memory import AsyncMemory, Memory, default_memory
from flow_memory.threads.tools import Conversations, conversation_tools

Tool = Callable[..., Any]
UserOf = Callable[[Any], Name | None]
Writable = Mapping[str, Iterable[str] | Literal["all"]]

_QUERY_CHARACTERS = 1000
_UNOPENED = "sqlite:///unopened.db"


class RunMemory:
    """Memory as an agent sees it. Each call finds its user in the framework's context that it is given.

    `sources` gives the objects of a context that may have a `user_id`, each under the words that tell how to pass it.
    """

    def __init__(
        self,
        memory: Memory | AsyncMemory | None,
        agent_id: Name | None,
        user_of: UserOf | None,
        sources: Callable[[Any], Mapping[str, object]],
    ) -> None:
        if not isinstance(memory, Memory | AsyncMemory | None):
            raise InvalidInput(
                f"The first argument is a {type(memory).__name__}. Pass a Memory, or leave it out. "
                "The user is named in each run."
            )
        if user_of is not None and not callable(user_of):
            raise InvalidInput(
                "user_id must be a function that finds the user in a run's context. "
                "For one fixed user, use memory.facts(user_id).tools() and prompt_block()."
            )
        self._given, self._agent_id, self._user_of, self._sources = memory, agent_id, user_of, sources
        self._last_used: object = None  # connections stay open between calls only while something holds their `Memory`

    def facts(self, context: Any) -> Facts:
        """Return the facts of the run's user, without reading any. Raise `NotAllowed` if it names no user, or two."""
        return Facts(self._memory(), self._user(context), self._agent_id)

    def prompt(self, context: Any, question: object, max_tokens: int) -> str:
        """Return the user's facts, those that match the question first. It is empty if the agent may not read them."""
        facts = self._last_used = self.facts(context)
        try:
            return facts.prompt_block(_text_of(question)[:_QUERY_CHARACTERS], max_tokens=max_tokens)
        except NotAllowed:
            return ""

    def tools(self, collections: Writable | None, conversations: Conversations, context_type: type) -> list[Tool]:
        """Return functions that take the framework's context first, and then the model's arguments."""
        conversations = list(conversations) if isinstance(conversations, Iterator) else conversations

        def tools_of(memory: Memory | AsyncMemory, user_id: Name) -> dict[str, Tool]:
            """Build one user's tools, which reads nothing."""
            facts = Facts(memory, user_id, self._agent_id)
            tools = [bound_tool(facts, name, raises=True) for name in offered_tools(facts, None)]
            if collections:
                from flow_memory.collections.tools import user_tools  # SQLAlchemy takes long to import

                tools += user_tools(memory, user_id, collections, raises=True)
            tools += conversation_tools(memory, user_id, conversations, permission_check(facts))
            return {tool.__name__: tool for tool in tools}

        def with_context(template: Tool) -> Tool:
            def tool(context: Any, *args: Any, **kwargs: Any) -> Any:
                memory = self._memory()
                bound = tools_of(memory, self._user(context))[template.__name__]
                self._last_used = memory
                try:
                    return bound(*args, **kwargs)
                except StoreUnavailable:
                    raise  # as an output it would be cached, and a retry of the flow would not make the write
                except FlowMemoryError as error:
                    return {"error": describe(error)}

            signature = inspect.signature(template)
            first = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=context_type)
            vars(tool)["__signature__"] = signature.replace(parameters=[first, *signature.parameters.values()])
            tool.__annotations__ = {"context": context_type} | template.__annotations__
            tool.__name__ = tool.__qualname__ = template.__name__
            tool.__doc__ = template.__doc__
            return tool

        # The names and arguments are the same for every user and store. These tools are described, and never called.
        memory = self._given or Memory(_UNOPENED, collections_url=_UNOPENED)
        return [with_context(template) for template in tools_of(memory, "anyone").values()]

    def _user(self, context: Any) -> Name:
        if self._user_of:
            named = {"the function given as user_id=": self._user_of(context)}
        else:
            named = {place: _user_in(source) for place, source in self._sources(context).items()}
        users = {place: user for place, user in named.items() if user not in (None, "")}
        if not users:
            raise NotAllowed(f"This run has no user, so it cannot use memory. Give a user_id in {' or '.join(named)}.")
        if len(set(map(str, users.values()))) > 1:
            both = " and ".join(f"{user!r} in {place}" for place, user in users.items())
            raise NotAllowed(f"This run names two users: {both}. Give one, or choose with user_id=.")
        return next(iter(users.values()))

    def _memory(self) -> Memory | AsyncMemory:
        """Choose at each call, since an agent is usually built outside the flow whose block names the store."""
        return self._given or default_memory()


def _user_in(source: object) -> Any:
    return source.get("user_id") if isinstance(source, Mapping) else getattr(source, "user_id", None)


def _text_of(content: object) -> str:
    """Return the words of a message's content, which in each framework is a text or a list of parts."""
    if isinstance(content, list | tuple):
        return " ".join(_text_of(part.get("text") if isinstance(part, Mapping) else part) for part in content)
    return content if isinstance(content, str) else ""
