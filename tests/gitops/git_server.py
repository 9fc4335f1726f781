"""Serves the Git repository in the current folder over smart HTTP, read-only, on loopback."""

import gzip
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class UploadPack(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer("advertisement", b"001e# service=git-upload-pack\n0000", b"", "--advertise-refs")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        is_packed = self.headers["Content-Encoding"] == "gzip"
        self.answer("result", b"", gzip.decompress(body) if is_packed else body)

    def answer(self, kind, start, request, *flags):
        command = ["git", "upload-pack", "--stateless-rpc", *flags, "."]
        reply = subprocess.run(command, input=request, capture_output=True, check=False).stdout
        self.send_response(200)
        self.send_header("Content-Type", f"application/x-git-upload-pack-{kind}")
        self.end_headers()
        self.wfile.write(start + reply)


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), UploadPack).serve_forever()
