"""An OpenAI-compatible chat server on loopback that answers as a test tells it to.

    with ScriptedModel(Status(429), {"facts": []}) as server:
        ask(settings, server.model, ...)
        server.requests, server.prompts, server.headers

Each request takes the next answer, and the last one repeats. A dict is the model's JSON answer, a str its
exact words, and a function gets the user's prompt and returns one of these.
"""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Status:
    """An HTTP reply with exactly this body."""

    code: int
    body: str = '{"error": {"message": "scripted"}}'
    retry_after: str | None = "0"
    content_type: str = "application/json"


class Silence:
    """No reply for as long as the server runs."""


class HangUp:
    """The connection closes with no reply."""


def prompt_of(request):
    return next(message["content"] for message in request["messages"] if message["role"] == "user")


def ending(words, finish_reason):
    return Status(200, json.dumps(completion({"model": "scripted"}, words, finish_reason)))


def completion(request, answer, finish_reason="stop"):
    words = answer if isinstance(answer, str) else json.dumps(answer)
    message = {"role": "assistant", "content": words}
    if request.get("tools"):
        function = {"name": request["tools"][0]["function"]["name"], "arguments": words}
        message |= {"content": None, "tool_calls": [{"id": "call-1", "type": "function", "function": function}]}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return {"id": "1", "object": "chat.completion", "created": 1, "model": request["model"], "choices": [choice]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        script = self.server.script
        script.paths.append(self.path)
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = script.answer_to(request, {name.lower(): value for name, value in self.headers.items()})
        if isinstance(answer, Silence):
            script.stopped.wait()
        if isinstance(answer, Silence | HangUp):
            return
        reply = answer if isinstance(answer, Status) else Status(200, json.dumps(completion(request, answer)))
        body = reply.body.encode()
        self.send_response(reply.code)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(body)))
        if reply.retry_after is not None:
            self.send_header("Retry-After", reply.retry_after)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class ScriptedModel:
    def __init__(self, *answers):
        self.answers = list(answers)
        self.requests, self.headers, self.paths = [], [], []
        self.stopped = threading.Event()
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.script = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.model = f"scripted@{self.url}"

    @property
    def prompts(self):
        return [prompt_of(request) for request in self.requests]

    def answer_to(self, request, headers):
        with self._lock:
            self.requests.append(request)
            self.headers.append(headers)
            answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        return answer(prompt_of(request)) if callable(answer) else answer

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self._server.shutdown()
        self._server.server_close()
