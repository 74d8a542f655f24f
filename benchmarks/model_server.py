"""Serves a Hugging Face chat model at an OpenAI-compatible address on loopback. Needs torch and transformers.

python -m benchmarks.model_server HuggingFaceTB/SmolLM2-1.7B-Instruct 8080

It decodes greedily and does not enforce a JSON schema, so the results show what the prompt alone achieves.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def serve(name, port):
    tokenizer, model = (
        AutoTokenizer.from_pretrained(name),
        AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32),
    )

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompt = tokenizer.apply_chat_template(
                request["messages"], add_generation_prompt=True, return_dict=True, return_tensors="pt"
            )
            tokens = model.generate(**prompt, max_new_tokens=request["max_tokens"], do_sample=False)[
                0, prompt["input_ids"].shape[1] :
            ]
            message = {"role": "assistant", "content": tokenizer.decode(tokens, skip_special_tokens=True)}
            print(message["content"], flush=True)
            choice = {
                "index": 0,
                "message": message,
                "finish_reason": "length" if len(tokens) == request["max_tokens"] else "stop",
            }
            body = json.dumps(
                {"id": "1", "object": "chat.completion", "created": 1, "model": name, "choices": [choice]}
            ).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()


if __name__ == "__main__":
    serve(*sys.argv[1:])
