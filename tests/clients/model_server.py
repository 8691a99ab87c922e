"""Scripted models on loopback, which check each request against its provider's shape."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from jsonschema import Draft202012Validator
from pydantic import TypeAdapter

KEYS = {"ANTHROPIC_API_KEY": "anthropic-key-71d0", "OPENAI_API_KEY": "openai-key-93be"}
ANTHROPIC_REQUEST = TypeAdapter(MessageCreateParamsNonStreaming)


class Model:
    """Each turn of `script` is a list of (tool, arguments), and the last is the answer's text."""

    def __init__(self, *script):
        self.script, self.requests, self.tools, self.results = script, [], {}, []

    def answer(self, headers, request):
        self.requests.append(request)
        tools, asked, results = self.read(headers, request)
        for name, tool in tools.items():
            assert re.fullmatch(r"[\w-]{1,64}", name, re.ASCII), name
            assert tool["schema"]["type"] == "object"
            Draft202012Validator.check_schema(tool["schema"])
        assert asked == [call_id for call_id, _ in results], "each call has one result"
        self.tools, self.results = tools, [text for _, text in results]
        number = len(self.requests)
        turn = self.script[number - 1]
        if isinstance(turn, str):
            return self.write(turn, [])
        return self.write(None, [(f"call_{number}_{i}", *call) for i, call in enumerate(turn)])


class Anthropic(Model):
    def read(self, headers, request):
        assert headers["x-api-key"] == KEYS["ANTHROPIC_API_KEY"]
        assert headers["anthropic-version"] == "2023-06-01"
        _exhaust(ANTHROPIC_REQUEST.validate_python(request))
        roles = [message["role"] for message in request["messages"]]
        assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]
        lists = [m["content"] for m in request["messages"] if isinstance(m["content"], list)]
        blocks = [block for content in lists for block in content]
        tools = {
            tool["name"]: {"description": tool["description"], "schema": tool["input_schema"]}
            for tool in request["tools"]
        }
        asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
        results = [(b["tool_use_id"], b["content"]) for b in blocks if b["type"] == "tool_result"]
        return tools, asked, results

    def write(self, text, calls):
        uses = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": self.requests[-1]["model"],
            "content": uses or [{"type": "text", "text": text}],
            "stop_reason": "tool_use" if calls else "end_turn",
            "usage": {"input_tokens": 10, "output_tokens": 5},
        }


class OpenAi(Model):
    def read(self, headers, request):
        assert headers["authorization"] == f"Bearer {KEYS['OPENAI_API_KEY']}"
        messages = request["messages"]
        assert {m["role"] for m in messages} <= {"system", "user", "assistant", "tool"}
        calls = [call for message in messages for call in message.get("tool_calls", [])]
        assert all(entry["type"] == "function" for entry in calls + request["tools"])
        assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in calls)
        tools = {
            tool["name"]: {"description": tool["description"], "schema": tool["parameters"]}
            for tool in (entry["function"] for entry in request["tools"])
        }
        results = [(m["tool_call_id"], m["content"]) for m in messages if m["role"] == "tool"]
        return tools, [call["id"] for call in calls], results

    def write(self, text, calls):
        message = {"role": "assistant", "content": text}
        if calls:
            message["tool_calls"] = [
                {"id": i, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
                for i, n, a in calls
            ]
        reason = "tool_calls" if calls else "stop"
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "model": self.requests[-1]["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
        }


def _exhaust(value):
    """Pydantic checks an iterable only as it is read."""
    if isinstance(value, dict | list | Iterator):
        for item in value.values() if isinstance(value, dict) else value:
            _exhaust(item)


class Services(ThreadingHTTPServer):
    """Set `anthropic` and `openai` to models, and `pages` to (content type, text) by path."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.anthropic = self.openai = None
        self.pages = {}
        bases = {"ANTHROPIC_BASE_URL": self.origin, "OPENAI_BASE_URL": f"{self.origin}/v1"}
        self.environment = KEYS | bases


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, *self.server.pages[self.path.partition("?")[0]])

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        models = {"/v1/messages": self.server.anthropic, "/v1/chat/completions": self.server.openai}
        if self.path not in models:
            return self.do_GET()
        try:
            status, answer = 200, models[self.path].answer(self.headers, json.loads(body))
        except Exception as error:
            status, answer = 400, {"error": {"message": repr(error)}}
        return self.reply(status, "application/json", json.dumps(answer))

    def reply(self, status, content_type, text):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())


@contextmanager
def serving():
    with Services() as services:
        threading.Thread(target=services.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield services
        finally:
            services.shutdown()
