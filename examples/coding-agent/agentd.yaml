# A coding agent. It may edit only project/, a person approves each edit and command, and it has succeeded only
# once the tests pass. It changes project/prices.py, so work on a copy of this folder.
#
#   npm install --global @modelcontextprotocol/server-filesystem
#   agentd -c agentd.yaml --intelligence https://HOST/v1 --model NAME
agent:
  instruction: |
    The tests of this project fail. Find the cause and fix it, without changing the tests.
    Run them with `python3 -B -m unittest`, in the mode foreground-raw. Then say what was wrong.
  tools:
    allow: [fs.read_text_file, fs.list_*, fs.search_files, fs.edit_file, fs.write_file, dev.run]
  approve: destructive
  verify:
    server: dev
    tool: run
    args: { raw: true, command: python3, args: [-B, -m, unittest], mode: foreground-raw, timeout: 240 }
    expect: result.exit_code == 0

mcp:
  servers:
    - name: fs
      command: mcp-server-filesystem
      args: [project]
    - name: dev
      command: agentd
      args: [dev, --allow, python3, --root, project]
      timeout: 5m

limits:
  run:
    tokens: 200000
