"""One flow queues jobs, and any number of others work through them. A job that keeps failing is set aside."""

from prefect import task
from prefect.logging import get_run_logger

from flow_memory.nodes import current, memory_flow


@task
def parse(text: str, token: str) -> int:
    return int(text)


@memory_flow
def enqueue(texts: list[str]) -> None:
    with current("project").batch() as batch:
        for text in texts:
            batch.add_to_list("jobs", text)


@memory_flow(retries=1)
def work() -> list[int]:
    project = current("project")
    token = project.get_or_set("api token", lambda: "fetched by one worker for all", ttl=3000)
    while True:
        # The `try` is outside: an exception has to pass through `take` to put the job back.
        try:
            with project.take("jobs", max_attempts=2, dead_letter="failed jobs") as job:
                if job is None:
                    return list(current().get("numbers", default=[]))
                current().add_to_list("numbers", parse(job.item, token))
        except ValueError as error:
            get_run_logger().warning("A job failed: %s", error)


if __name__ == "__main__":
    enqueue(["1", "two", "3"])
    print(work(), current("project").get("failed jobs"))
