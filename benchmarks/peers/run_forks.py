"""`run_forks.py URL COUNT`: forks that many times in a row. Each child asks the model, and pipes back its answer."""

import json
import os
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

url, count = urlsplit(sys.argv[1]), int(sys.argv[2])
"".encode("idna")  # Or each child would load the codec.

for _ in range(count):
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        connection = HTTPConnection(url.netloc)
        body = {"model": "m", "messages": [{"role": "user", "content": "Answer."}]}
        connection.request("POST", f"{url.path}/chat/completions", json.dumps(body).encode())
        os.write(writer, json.load(connection.getresponse())["choices"][0]["message"]["content"].encode())
        os._exit(0)
    os.close(writer)
    answer = os.read(reader, 4096)
    os.close(reader)
    os.waitpid(pid, 0)
print(answer.decode())
