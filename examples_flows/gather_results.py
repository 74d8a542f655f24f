"""Results gathered in a loop, and from tasks that run side by side."""

from prefect import task

from flow_memory.nodes import add_to_dictionary, add_to_list, get, memory_flow


@task
def count_words(line: str) -> int:
    return len(line.split())


@memory_flow
def gather_results(lines: list[str]) -> tuple[list[int], dict[str, int]]:
    for line in lines:
        add_to_list("counts", count_words(line))

    # Mapped writes land in any order, so each goes under a key of its own.
    add_to_dictionary.map("by_line", lines, count_words.map(lines)).result()

    return get("counts", default=[]), dict(sorted(get("by_line", default={}).items()))


if __name__ == "__main__":
    print(gather_results(["a b c", "d", "e f"]))
