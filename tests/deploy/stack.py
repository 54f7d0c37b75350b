"""Real Prometheus and Alertmanager on the shipped files, with every duration cut to a thirtieth."""

import json
import re
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import yaml

from stream_psi.config.durations import UNIT_MS
from tests.support import ROOT, free_port, require, wait_for

DEPLOY = ROOT / "deploy"


def quickened(text):
    return re.sub(
        r"(?<!\.)\b(\d+)([smhd])\b", lambda time: f"{int(time[1]) * UNIT_MS[time[2]] // 30}ms", text
    )


def fetch(url, form=None):
    """The body, or None while the server is not ready."""
    try:
        with build_opener(ProxyHandler({})).open(url, form and urlencode(form).encode(), 30) as response:
            return response.read().decode()
    except HTTPError as error:
        if error.code == 503:
            return None
        raise AssertionError(f"{url} {form}: {error.read().decode()}") from None
    except OSError:
        return None


@contextmanager
def _webhook(received):
    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


class Stack(ExitStack):
    """Only addresses, the job's name and the receiver's webhook differ from what is shipped."""

    def __init__(self, folder, targets):
        super().__init__()
        self.folder, self.targets, self.notifications = folder, targets, []
        self.address = f"127.0.0.1:{free_port()}"

    def start(self):
        alertmanager = f"127.0.0.1:{free_port()}"
        routing = self._shipped("alertmanager/alertmanager.yml")
        routing["receivers"][0]["webhook_configs"] = [
            {"url": self.enter_context(_webhook(self.notifications))}
        ]
        # Alertmanager's interval is also its deadline for a delivery.
        routing["route"]["group_interval"] = "5s"
        config = self._shipped("prometheus/prometheus.yml")
        config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager]}]
        config["scrape_configs"] = [{"job_name": "any-name", "static_configs": [{"targets": self.targets}]}]
        # A scrape may take no longer than its interval, and a busy machine needs more than half a second.
        config["global"]["scrape_interval"] = "2s"
        files = {
            "alertmanager": routing,
            "prometheus": config,
            "rules": self._shipped("prometheus/rules.yml"),
        }
        for name, document in files.items():
            (self.folder / f"{name}.yml").write_text(yaml.safe_dump(document))
        flags = ["--config.file=alertmanager.yml", "--storage.path=alerts", "--cluster.listen-address="]
        self._serve("prometheus-alertmanager", alertmanager, flags)
        self.start_prometheus()

    def start_prometheus(self):
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=series"]
        self.prometheus = self._serve("prometheus", self.address, flags)

    def query(self, expr, **at):
        """Each series' value, by its labels."""
        result = self.api("query", query=expr, **at)["result"]
        return {frozenset(series["metric"].items()): float(series["value"][1]) for series in result}

    def api(self, path, **form):
        return json.loads(fetch(f"http://{self.address}/api/v1/{path}", form or None))["data"]

    def notified(self, status, name=None):
        """Every alert in that status that any notification had, or only those of that name."""
        return [
            alert
            for notification in self.notifications
            for alert in notification["alerts"]
            if alert["status"] == status and (not name or alert["labels"]["alertname"] == f"StreamPsi{name}")
        ]

    def explain(self):
        return f"{self.api('alerts')}\n{self.notifications}\n{(self.folder / 'log').read_text()}"

    def _shipped(self, name):
        return yaml.safe_load(quickened((DEPLOY / name).read_text()))

    def _serve(self, program, address, flags):
        with (self.folder / "log").open("ab") as log:
            command = [require(program), f"--web.listen-address={address}", *flags]
            process = self.enter_context(subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log))
        self.callback(process.kill)
        wait_for(lambda: fetch(f"http://{address}/-/ready"), explain=(self.folder / "log").read_text)
        return process
