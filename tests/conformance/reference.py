"""The real kube-scheduler, asked about one pod at a time.

An extender records the feasible nodes, and the log gives the scores and the choice. A new process is started for each
cluster, once all its objects exist, so it never decides on a cache that is behind.
"""

import json
import re
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import TIMEOUT

_LINE = re.compile(r'\] "(?P<message>[^"]*)"(?P<fields>.*)')
_FIELD = re.compile(r'(\w+)=(?:"((?:[^"\\]|\\.)*)"|(\S+))')
# No controller runs, so a pod with an unbound claim stays assumed on its node and is never bound.
_PLACED = ("Successfully bound pod to node", "AssumePodVolumes")
_REFUSED = ("Unable to schedule pod; no fit; waiting", "Error scheduling pod; retrying")


@dataclass
class Answer:
    node: str | None = None
    feasible: frozenset = frozenset()
    scores: dict = field(default_factory=lambda: defaultdict(dict))  # weighted, by plugin and node
    why: str = ""
    error: bool = False


class Reference:
    def __init__(self, process, log, feasible):
        self._process, self._log, self._feasible = process, log, feasible

    def answer(self, namespace, name):
        answer = Answer()
        for message, fields in self._entries():
            if fields.get("pod") != f"{namespace}/{name}":
                continue
            if message == "Plugin scored node for pod":
                answer.scores[fields["plugin"]][fields["node"]] = int(fields["score"])
            elif message in _PLACED + _REFUSED:
                answer.node = fields["node"] if message in _PLACED else None
                answer.why = fields.get("err", "")
                answer.error = message == _REFUSED[1]
                # The extender is not called if no node is feasible.
                answer.feasible = self._feasible.get(name, frozenset())
                break
        return answer

    def _entries(self):
        deadline, line = time.monotonic() + TIMEOUT, ""
        while time.monotonic() < deadline:
            line += self._log.readline()
            if not line.endswith("\n"):
                self._process.check()
                time.sleep(0.001)
                continue
            if entry := _LINE.search(line):
                yield entry["message"], {key: text or bare for key, text, bare in _FIELD.findall(entry["fields"])}
            line = ""
        raise AssertionError(f"kube-scheduler decided nothing in {TIMEOUT} s; see {self._log.name}")


@contextmanager
def kube_scheduler(sandbox, profiles):
    feasible = {}

    class Recorder(BaseHTTPRequestHandler):
        def do_POST(self):
            args = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            feasible[args["Pod"]["metadata"]["name"]] = frozenset(args["NodeNames"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"NodeNames": args["NodeNames"]}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        config = {
            "profiles": profiles,
            "extenders": [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True, "httpTimeout": "30s"}],
            "clientConnection": {"qps": 5000, "burst": 5000},
        }
        process = sandbox.start_kube_scheduler(config, flags=["--vmodule=schedule_one=10,binder=4"])
        try:
            with open(process.log) as log:
                yield Reference(process, log, feasible)
        finally:
            process.kill()
            server.shutdown()
