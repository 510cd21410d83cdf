"""`py-scheduler run` as a real process."""

import json
import signal
import sys
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from py_scheduler.sandbox.processes import free_port
from tests.support.waiting import wait_until

# The first renewal must get through while the proxy sets up TLS for all the watches, which is slow on a busy machine.
SHORT_LEASE = {"leaderElect": True, "resourceNamespace": "py-scheduler"}
SHORT_LEASE |= {"leaseDuration": "6s", "renewDeadline": "5s", "retryPeriod": "500ms"}


def configuration(path, *, gang=None, scale_in=None, **fields):
    """Writes a configuration file with these arguments of Gang and CompactScaleIn, and returns its flag."""
    plugins = [{"name": name, "args": args} for name, args in (("Gang", gang), ("CompactScaleIn", scale_in)) if args]
    profile = {"schedulerName": "py-scheduler", "pluginConfig": plugins}
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    path.write_text(json.dumps(header | {"profiles": [profile], **fields}))
    return f"--config={path}"


class Operator:
    def __init__(self, sandbox, kubeconfig, *flags, env=None, command=(sys.executable, "-m", "py_scheduler")):
        self.port = free_port()
        where = [f"--kubeconfig={kubeconfig}", f"--http-address=127.0.0.1:{self.port}", "--log-format=json"]
        self._start = lambda: sandbox.start("py-scheduler", [*command, "run", *where, *map(str, flags)], env)
        self.processes = []  # all that it has been, the latest last
        self.restart()

    def restart(self):
        """Starts it again after it has ended, with a new log."""
        self.process = self._start()
        self.processes.append(self.process)

    @property
    def alive(self):
        return self.process.popen.poll() is None

    @property
    def output(self):
        return self.process.log.read_text()

    def logged(self, event=None, **fields):
        """The log lines with this event and these fields."""
        lines = [json.loads(line) for line in self.output.split("\n")[:-1] if line.startswith("{")]
        wanted = fields | ({"event": event} if event else {})
        return [line for line in lines if wanted.items() <= line.items()]

    def wait_for(self, event, **fields):
        def seen():
            if not (found := self.logged(event, **fields)):
                self.process.check()
            return found

        return wait_until(seen, f"the log line {event} {fields}", timeout=60, details=lambda: self.output)

    def get(self, path):
        """The status and the text."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.port}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        samples = [
            sample for family in text_string_to_metric_families(self.get("/metrics")[1]) for sample in family.samples
        ]
        values = [sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()]
        assert values, f"no metric {name} {labels}"
        return sum(values)

    def signal(self, number):
        self.process.popen.send_signal(number)

    def stop(self):
        """Ends it gracefully, and returns its exit status."""
        self.signal(signal.SIGTERM)
        return self.process.popen.wait(30)

    def kill(self):
        self.process.kill()
