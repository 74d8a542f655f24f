"""One flow sets a flag, and every flow of the project sees it."""

from flow_memory.nodes import add_to_dictionary, get_from_dictionary, memory_flow


@memory_flow
def set_flag(name: str, on: bool) -> None:
    add_to_dictionary("flags", name, on, scope="project")


@memory_flow
def checkout() -> str:
    is_new = get_from_dictionary("flags", "new_checkout", default=False, scope="project")
    return "new checkout" if is_new else "old checkout"


if __name__ == "__main__":
    for on in (True, False):
        set_flag("new_checkout", on)
        print(checkout())
