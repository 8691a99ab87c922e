"""What the shop's playbooks call: a warehouse, a payment provider and a scripted model."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def complete(request):
    """Asks the calculator, and then answers with its result."""
    last = request["messages"][-1]
    message = {"role": "assistant", "content": f"That comes to {last['content']} euros."}
    if last["role"] != "tool":
        function = {"name": "calculator", "arguments": json.dumps({"expression": "6 * 7.5"})}
        call = {"id": "call_1", "type": "function", "function": function}
        message = {"role": "assistant", "content": "Let me work that out.", "tool_calls": [call]}
    return {
        "model": request["model"],
        "choices": [{"index": 0, "message": message}],
        "usage": {"prompt_tokens": 412, "completion_tokens": 38, "total_tokens": 450},
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, answer = 200, {"ok": True}
        if self.path.endswith("/chat/completions"):
            answer = complete(request)
        elif request.get("card") in self.server.declined:
            status, answer = 503, {"error": "the card's issuer does not answer"}
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.declined = {"declined"}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
