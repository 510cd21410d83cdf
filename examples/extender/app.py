"""An extender that keeps pods off hot nodes and favours cool ones. Start it with `flask run --port 8888`."""

from flask import Flask, request

app = Flask(__name__)


def degrees(node):
    return int(node["metadata"].get("labels", {}).get("example.com/degrees", 50))


@app.post("/filter")
def cool_enough():
    limit = int(request.json["Pod"]["metadata"].get("annotations", {}).get("example.com/max-degrees", 80))
    nodes = request.json["Nodes"]["items"]
    return {
        "Nodes": {"items": [node for node in nodes if degrees(node) <= limit]},
        "FailedNodes": {node["metadata"]["name"]: "node(s) were too hot" for node in nodes if degrees(node) > limit},
    }


@app.post("/prioritize")
def coolest():
    nodes = request.json["Nodes"]["items"]
    return [{"Host": node["metadata"]["name"], "Score": max(0, 10 - degrees(node) // 10)} for node in nodes]
