"""qopt-lsp-server, spoken to over its standard streams as an editor would."""

import json
import re

from support import tool

URI = "file:///model.mlir"
MODEL = """\
func.func @main(%x: tensor<4xf32>, %scale: tensor<f32>) -> tensor<4xi8> {
  %q = qopt.quantize %x, %scale as <i8, symmetric> : (tensor<4xf32>, tensor<f32>) -> tensor<4xi8>
  return %q : tensor<4xi8>
}
"""


def edit(text, *requests):
    """Opens a document and sends requests on it. Returns its diagnostics, then each result."""
    document = {"uri": URI, "languageId": "mlir", "version": 1, "text": text}
    messages = [
        {"id": "start", "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
    ]
    for index, (method, line, character) in enumerate(requests):
        params = {"textDocument": {"uri": URI}, "position": {"line": line, "character": character}}
        messages.append({"id": index, "method": f"textDocument/{method}", "params": params})
    messages += [{"id": "stop", "method": "shutdown"}, {"method": "exit"}]
    bodies = [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
    stream = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    printed = tool("qopt-lsp-server", stdin=stream).stdout
    _, published, *answers, _ = map(json.loads, re.split(r"Content-Length: \d+", printed)[1:])
    return published["params"]["diagnostics"], *(answer["result"] for answer in answers)


def test_it_parses_and_navigates_qopt_ops():
    diagnostics, hover, definitions = edit(MODEL, ("hover", 1, 12), ("definition", 2, 10))
    assert diagnostics == []
    assert "#qopt.scheme<i8, symmetric>" in hover["contents"]["value"]
    assert [place["range"]["start"] for place in definitions] == [{"line": 1, "character": 2}]


def test_it_runs_the_verifiers():
    [[diagnostic]] = edit(MODEL.replace("<i8, symmetric>", "<u8, affine>"))
    assert diagnostic["range"]["start"]["line"] == 1
    assert "zero point" in diagnostic["message"]


def test_it_completes_op_names():
    _, completions = edit("func.func @main() {\n  qopt.\n}\n", ("completion", 1, 7))
    assert {"quantize", "dequantize", "observe"} <= {item["label"] for item in completions["items"]}
