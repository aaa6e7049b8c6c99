"""An MCP server with one tool, which returns the variable WORD."""

import json
import os
import sys

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    results = {
        "initialize": {
            "protocolVersion": request.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "atlas", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "word", "description": "A word.", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": f"The word is {os.environ['WORD']}."}]},
    }
    known = request["method"] in results
    answer = {"result": results[request["method"]]} if known else {"error": {"code": -32601, "message": "Unknown."}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
